"""Compares NumPy code under `jit` with the plain function: results, types, errors and arguments."""

import numpy as np

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache


def grid(*shape, seed=0):
    return np.random.default_rng(seed).integers(-16, 17, shape) / 4


def described(value):
    """As data that `==` can compare."""
    if isinstance(value, np.ndarray | np.generic):
        elements = np.round(value, 9) if value.dtype.kind in "fc" else value
        return type(value).__name__, value.dtype.name, value.shape, repr(elements.tolist())
    if isinstance(value, tuple | list):
        return type(value).__name__, *map(described, value)
    if isinstance(value, dict):
        return described(list(value.items()))
    return type(value).__name__, described(vars(value)) if hasattr(value, "__dict__") else value


def history(case, wrap):
    f, calls = case()
    f, seen = wrap(f), []
    for args in calls:
        try:
            result = f(*args)
        except tg.StagingError:
            raise
        except Exception as error:
            result = type(error).__name__
        seen.append((described(result), described(args), [result is arg for arg in args]))
        for part in result if isinstance(result, tuple) else (result,):  # To show its aliases.
            if isinstance(part, np.ndarray) and part.flags.writeable:
                for numbers in [part[name] for name in part.dtype.names or ()] or [part]:
                    numbers[...] = numbers + numbers
        seen.append((described(result), described(args)))
    return seen


def like_plain(plain_calls=0, backends=("numpy",)):
    """Makes a test of a function that gives `(f, calls)`. So many calls may run as plain Python."""

    def decorator(case):
        def test(monkeypatch):
            reasons = []
            monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
            for backend in backends:
                reasons.clear()
                assert history(case, tg.jit(backend=backend)) == history(case, lambda f: f)
                assert len(reasons) == plain_calls, reasons

        return test

    return decorator


BOTH = ("numpy", "native")
