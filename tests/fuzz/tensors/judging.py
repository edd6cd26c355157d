"""Compares what a program does on a back end with what it does eagerly."""

import functools
import re
import warnings

import numpy as np

import tigon as tg

from ..verdicts import Grade, Verdict, summary
from .rounding import Jitter
from .running import CALLS, Run

_ULPS = 8  # So small a difference needs no explaining.
_JITTERED_RUNS = 24
_SPREADS = 4  # A difference may be this many times the largest that jitter has made.
_STABLE = 1e-3  # Jitter that moves a result by more, relative to its size, leaves little to test.

_PROGRAM_ERRORS = (AssertionError, IndexError, KeyError, ZeroDivisionError)
_PRODUCTS = ("dot", "cumulative_prod")
# Those that the grammar does not avoid.
_REFUSALS = (
    "this back end has no recursion",
    "other than numbers and tensors of static shape",
    "a dimension that is known only at run time",
    "an array whose size is known only at run time",
)
_DERIVATIVES = re.compile(r"tg\.(grad|jvp|jacobian|GradientTape)\b")


def judge(source, backends):
    """The worst verdict over a program's calls, for each back end."""
    eager = Run(source)
    plain = functools.cache(eager)

    @functools.cache
    def jittered(call, seed):
        with Jitter(seed) as jitter:
            return eager(call, math=jitter.math)

    def may_be_spoilt(call, is_infinite):
        ops, derivatives = [], len(_DERIVATIVES.findall(source))
        with tg.op_callback(lambda *op: ops.append(op)):
            eager(call)
        if is_infinite and (derivatives > 1 or any(_overflows(*op) for op in ops)):
            return True
        return derivatives and not all(_are_finite(op[1]) for op in ops if op[0] in _PRODUCTS)

    def on_call(run, call):
        if (error := plain(call).error) and not _is_on_purpose(error):
            return Verdict(Grade.INVALID, summary(error))
        others = (jittered(call, seed) for seed in range(_JITTERED_RUNS))
        spoilt = functools.partial(may_be_spoilt, call)
        grade, detail = _compare(run(call), plain(call), others, spoilt)
        return Verdict(grade, detail and f"call {call}: {detail}")

    def on_backend(backend):
        run, worst = Run(source, backend), Verdict(Grade.EQUAL)
        for call in range(CALLS):
            if (worst := max(worst, on_call(run, call))).grade >= Grade.REFUSED:
                break
        return worst

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tg.RetracingWarning)
        return {backend: on_backend(backend) for backend in backends}


def _are_finite(tensors):
    return all(np.isfinite(x.numpy()).all() for x in tensors)


def _overflows(op, inputs, attrs, outputs):
    """Whether it is a product that would not overflow by itself if it were fused with a sum."""
    return op in ("dot", "multiply") and _are_finite(inputs) and not _are_finite(outputs)


def _is_on_purpose(error):
    """Python 3.14 words the errors of `math` as in "expected a positive input"."""
    is_from_math = re.match(r"math domain error$|expected a.* (input|number|value)", str(error))
    return isinstance(error, _PROGRAM_ERRORS) or bool(is_from_math)


def symptom(detail):
    return "".join(filter(str.isalpha, detail))[:9]


def _form(outcome):
    """All that must be the same exactly, even where values are rounded."""
    types = [(type(x).__name__, str(np.asarray(x).dtype), np.shape(x)) for x in outcome.values]
    # A KeyError may be the program's own, or a crash.
    key = outcome.error.args if isinstance(outcome.error, KeyError) else None
    return (type(outcome.error), key), types, outcome.printed


def _differences(outcome, expected):
    """Its error and types, and which of its printed lines differ: those may be of any number."""
    *rest, printed = _form(outcome)
    return rest, len(printed), [a != b for a, b in zip(printed, expected.printed, strict=False)]


def _distance(a, b):
    """For each element. NaN is no distance from NaN, and unequal integers are infinitely far."""
    a, b = np.asarray(a), np.asarray(b)
    if a.dtype.kind != "f":
        return np.where(a == b, 0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(float) - b)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def _magnitude(x):
    return np.nan_to_num(np.abs(np.asarray(x).astype(float)), nan=0, posinf=0)


def _unit(x):
    dtype = np.asarray(x).dtype
    return np.finfo(dtype).eps * _magnitude(x) + np.finfo(dtype).tiny if dtype.kind == "f" else 0


def _is_unexplained(excess, spread, expected):
    # Near a pole, no sample of runs bounds the spread. It is enough that no digit is left.
    has_no_digit = spread > np.maximum(_STABLE, _magnitude(expected) / 10)
    return (excess / _SPREADS > spread) & ~has_no_digit


def _compare(got, expected, jittered, may_be_spoilt):
    if _form(got) != _form(expected):
        if any(refusal in str(got.error) for refusal in _REFUSALS):
            return Verdict(Grade.REFUSED, summary(got.error))
        if got.error and not _is_on_purpose(got.error):
            return Verdict(Grade.CRASH, summary(got.error))
        differences = _differences(got, expected)
        if any(_differences(other, expected) == differences for other in jittered):
            return Verdict(Grade.UNSTABLE)
        return Verdict(Grade.MISMATCH, f"{_form(got)}, not {_form(expected)}"[:600])
    pairs = zip(got.values, expected.values, strict=True)
    excesses = [_distance(a, b) - _ULPS * _unit(b) for a, b in pairs]
    if all(np.all(excess <= 0) for excess in excesses):
        return Verdict(Grade.EQUAL)
    spreads = [0] * len(excesses)
    for other in jittered:
        if _form(other) == _form(expected):
            spreads = list(map(np.maximum, spreads, map(_distance, other.values, expected.values)))
        wrong = list(map(_is_unexplained, excesses, spreads, expected.values))
        if not any(map(np.any, wrong)):
            sizes = [max(1, _magnitude(x).max(initial=0)) for x in expected.values]
            is_small = all(np.all(e <= _STABLE * n) for e, n in zip(excesses, sizes, strict=True))
            return Verdict(Grade.ROUNDED if is_small else Grade.UNSTABLE)
    both = zip(got.values, expected.values, wrong, strict=True)
    unequal = np.hstack([np.array([a, b], float)[:, flags] for a, b, flags in both])
    if np.isnan(unequal).any(0).all() and may_be_spoilt(not np.isfinite(unequal).any()):
        return Verdict(Grade.SPOILT)
    number = next(n for n, flags in enumerate(wrong) if np.any(flags))
    a, b = (np.asarray(x.values[number])[wrong[number]][:3].tolist() for x in (got, expected))
    return Verdict(Grade.MISMATCH, f"value {number} has {a}, not {b}")
