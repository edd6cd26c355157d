"""Compares each call of a staged program, and the state after it, with the plain program's.

They may differ in these ways alone:

- Floats are rounded, in text too.
- In the result of a `function`, a tensor stands where the plain program has NumPy's value.
- A value named `mixed`, which is a number on some paths and a tensor on others, has widened.
- The variables have kept none of a call's assignments, if an op's error ended it.
- An error that tracing finds to be certain takes the place of an op's.
"""

import re

import numpy as np

import tigon as tg

from ..verdicts import Grade, Verdict, summary
from .running import Run
from .state import Text

_RELATIVE, _ABSOLUTE = 1e-8, 1e-10  # Programs use float64, and are short.
_FLOAT = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?)")
_NUMPY_TYPES = ("ndarray", "float64", "int64", "bool")
# No program raises these on purpose.
_MISTAKES = (AttributeError, NameError, SyntaxError, TypeError, tg.StagingError)


def judge(source, backends):
    """The verdict on a program's first call that differs, for each back end."""
    plain = Run(source)
    mistakes = [x.error for x in plain.outcomes if isinstance(x.error, _MISTAKES)]
    if error := next(iter(mistakes), plain.error):
        return dict.fromkeys(backends, Verdict(Grade.INVALID, summary(error)))
    runs = {name: Run(source, name, plain.outcomes) for name in backends}
    return {name: _compare(run, plain, "@jit" in source) for name, run in runs.items()}


def symptom(detail):
    """Its first words, less names that a cut may change and numbers."""
    return re.findall("[A-Za-z]+", re.sub(r"`.*?`|\.\S+| is .*, not .*", "", detail))[:8]


def _compare(staged, plain, is_jit):
    for number, (got, expected) in enumerate(zip(staged.outcomes, plain.outcomes, strict=False)):
        if verdict := _difference(got, expected, is_jit):
            return Verdict(verdict.grade, f"call {number}: {verdict.detail}")
    if staged.error:
        return Verdict(Grade.CRASH, f"between calls: {summary(staged.error)}")
    if reasons := [outcome.fallback for outcome in staged.outcomes if outcome.fallback]:
        share = f"{len(reasons)} of {len(staged.outcomes)} calls"
        return Verdict(Grade.FELL_BACK, f"{share}: {summary(reasons[0])}")
    return Verdict(Grade.EQUAL)


def _difference(got, expected, is_jit):
    if isinstance(got.error, tg.StagingError):
        return Verdict(Grade.REFUSED, summary(got.error))
    is_mistake = isinstance(got.error, _MISTAKES)
    came_early = got.is_from_tracing and expected.is_from_op and not is_mistake
    if _class_name(got.error) != _class_name(expected.error) and not came_early:
        grade = Grade.CRASH if is_mistake else Grade.MISMATCH
        errors = [x.error and summary(x.error) for x in (got, expected)]
        return Verdict(grade, "raises {} where plain Python raises {}".format(*errors))
    states = [expected.state]
    if expected.is_from_op:
        states.append(expected.state | expected.variables_before)
    mismatches = [_mismatch(got.state, state, is_jit) for state in states]
    return Verdict(Grade.MISMATCH, mismatches[0][:400]) if all(mismatches) else None


def _class_name(error):
    """Each run has its own copy of the program's classes."""
    return type(error).__name__


def _mismatch(got, expected, is_jit):
    for path in expected | got:
        a, b = got.get(path, ("missing", None)), expected.get(path, ("missing", None))
        if a[0] == "Tensor" != b[0] and not _may_be_tensor(path, is_jit):
            return f"{path} is a tensor, not {b[0]}"
        if not _is_same(a, b, may_widen="mixed" in path.split(".")):
            return f"{path} is {a[0]} {a[1]!r}, not {b[0]} {b[1]!r}"
    return None


def _may_be_tensor(path, is_jit):
    return (path.startswith("result") and not is_jit) or "mixed" in path.split(".")


def _is_same(got, expected, may_widen):
    (kind, a), (expected_kind, b) = got, expected
    if may_widen and expected_kind in ("int", "float") and kind in ("float", "Tensor"):
        return _is_close(a, b)
    is_numpy = expected_kind in _NUMPY_TYPES and isinstance(b, np.ndarray | np.generic)
    if kind == "Tensor" and is_numpy:
        b = np.asarray(b)
    elif kind != expected_kind or type(a) is not type(b):
        return False
    if isinstance(b, np.ndarray):
        return a.dtype == b.dtype and _is_close(a, b)
    if isinstance(b, Text):
        return a == b or _is_same_text(a, b)
    return _is_close(a, b) if isinstance(b, float | complex) else a == b


def _is_close(a, b):
    if np.shape(a) != np.shape(b):
        return False
    if np.array_equal(a, b):
        return True
    is_inexact = np.asarray(a).dtype.kind in "fc"
    return is_inexact and np.allclose(a, b, _RELATIVE, _ABSOLUTE, equal_nan=True)


def _is_same_text(a, b):
    a, b = _FLOAT.split(a), _FLOAT.split(b)
    return a[::2] == b[::2] and _is_close(np.array(a[1::2], float), np.array(b[1::2], float))
