"""Compares a series of staged calls, and all that they leave behind, with plain Python's."""

import warnings

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.staging.dispatch.cache import TraceCache


def plain(value):
    """As data that `==` can compare."""

    def leaf(x):
        is_array = isinstance(x, tg.Tensor | tg.Variable | np.ndarray | np.generic | float)
        return np.round(np.asarray(x, float), 9).tolist() if is_array else x

    return tree.map_leaves(leaf, value)


def outcome(f, *args):
    try:
        return f(*args)
    except tg.StagingError:
        raise
    except Exception as error:
        return type(error).__name__


def series(traces=None, eager_calls=0, backend="numpy"):
    """Makes a test of a generator `program(stage, ...)`, whose yields must not depend on `stage`.

    It also pins how many calls fell back to plain Python, and at most how many traces were made.
    """

    def decorator(program):
        def test(tmp_path, monkeypatch, capsys):
            functions, runs, reasons = [], [], []
            note = TraceCache.note_eager_call
            monkeypatch.setattr(
                TraceCache, "note_eager_call", lambda *args: (reasons.append(args[1]), note(*args))
            )

            def stage(f):
                functions.append(tg.function(f, backend=backend))
                return functions[-1]

            for number, how in enumerate([lambda f: f, stage]):
                (folder := tmp_path / str(number)).mkdir()
                monkeypatch.chdir(folder)
                monkeypatch.setenv("TIGON_TEST_SETTING", "1")
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    warnings.simplefilter("ignore", tg.RetracingWarning)
                    seen = [(plain(value), capsys.readouterr()) for value in program(how)]
                runs.append((seen, [str(warning.message) for warning in caught]))
            assert runs[0][0] and runs[1] == runs[0], runs
            assert len(reasons) == eager_calls, reasons
            explained = "\n".join(f.explain() for f in functions)
            assert traces is None or sum(f.trace_count for f in functions) <= traces, explained

        return test

    return decorator
