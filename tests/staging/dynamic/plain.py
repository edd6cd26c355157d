"""Compares a function under `jit` with the plain one, down to which results are one object."""

import enum
from collections import deque

import numpy as np
from support import EXHAUSTIVE

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache


def integers(count, high=9, seed=0):
    return np.random.default_rng([count, seed]).integers(0, high, count)


def reals(*shape, seed=0):
    return np.random.default_rng([*shape, seed]).integers(-64, 65, shape) / 16


SOME = [(integers(count),) for count in (7, 0, 1, 40, 13)]


def described(value, seen):
    """As data that `==` can compare. A number may have widened, so its type is left out."""
    if isinstance(value, np.ndarray):
        return value.dtype.kind, value.shape, repr(np.round(value * 1.0, 9).tolist())
    if isinstance(value, np.number | np.bool_ | int | float | complex):
        return repr(np.round(complex(value), 9) + 0) if not abs(value) > 2**50 else value
    if isinstance(value, str | enum.Enum | type(None)) or callable(value):
        return getattr(value, "__name__", value)
    if not isinstance(value, tuple):
        if id(value) in seen:
            return "object", seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, set):
        return sorted(repr(described(item, seen)) for item in value)
    if isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, tuple | list | deque):
        parts = value
    else:
        names = getattr(value, "__slots__", None) or vars(value)
        parts = [(name, getattr(value, name)) for name in names]
    return type(value).__name__, [described(part, seen) for part in parts]


def outcome(f, args):
    try:
        result = f(*args)
    except tg.StagingError:
        raise
    except Exception as error:
        result = type(error).__name__, repr(error)
    return described((result, args), {})


def like_plain(calls=SOME, plain_calls=0, backends=("numpy",), traces=None):
    """Makes a test of a function. So many of its calls may run as plain Python."""

    def decorator(f):
        def test(monkeypatch):
            reasons = []
            monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
            for backend in backends:
                reasons.clear()
                staged = tg.jit(f, backend=backend)
                # Each size may cost a compilation. The long one is kept, as it makes columns grow.
                is_sampled = backend != backends[0] and calls is SOME and not plain_calls
                for args in calls[::3] if is_sampled and not EXHAUSTIVE else calls:
                    assert outcome(staged, args) == outcome(f, args), args
                assert len(reasons) == plain_calls, reasons
                assert traces is None or staged.trace_count <= traces, staged.explain()

        return test

    return decorator


BOTH = ("numpy", "native")
