"""A Python number that meets a narrow dtype keeps its value."""

import numpy as np
import pytest

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache


def doubled(x):
    w = 200 if x[0] > 100 else x[0]
    return w + w


def negated_later(x):
    best = 0
    for i in range(int(x[0]) % 7):
        if x[i] > 200:
            best = x[i]
    return (best + 1) * 2 - 3


def negative(x):
    return -1 if x[0] > 100 else x[0]


def in_a_tuple(x):
    w, _ = (200, 1) if x[0] > 100 else (x[0], 2)
    return 2 * w


def in_a_list(x):
    kept = [v for v in x if v > 100]
    kept.append(200)
    return kept[-1] + kept[-1]


def in_a_heap(x):
    kept = [200] * 9
    for v in x:
        if v < 100:
            kept.insert(0, v)
    return sum(kept[:1] * 2)


def rounded_in_a_list(x):
    history = [16777217.0]
    for v in x:
        if v > 0:
            history.append(v)
    return int(history[0])


def tiny(x):
    return (1e-50 if x[0] > 100 else x[0]) > 0


def hashed(x):
    h = 7
    for i in range(int(x[0]) % 7):
        h = h * 31 + x[i] * 99991
    return h


def summed(x):
    total = 0.0
    for i in range(int(x[0]) % 7):
        total += x[i]
    return total


@pytest.fixture
def plain_calls(monkeypatch):
    reasons = []
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
    return reasons


@pytest.mark.parametrize("stage", [tg.jit, tg.function])
@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        *[(f, np.uint8) for f in (doubled, negated_later, negative, in_a_tuple, in_a_list)],
        *[(in_a_heap, np.uint8), (rounded_in_a_list, np.float32), (tiny, np.float32)],
    ],
)
def test_values_are_pythons(stage, f, dtype):
    staged = stage(f, backend="numpy")
    for first in (150, 20):
        x = np.array([first, 1, 2, 3, 4, 5], dtype)
        assert int(staged(x)) == int(f(x))


def test_only_the_call_that_would_differ_is_plain_python(plain_calls):
    staged = tg.jit(doubled)
    assert [staged(np.array([n], np.uint8)) for n in (20, 150, 30)] == [40, 400, 60]
    assert len(plain_calls) == 1


@pytest.mark.parametrize(("f", "dtype"), [(hashed, "uint32"), (summed, "float32")])
def test_a_start_that_the_first_trip_replaces_costs_nothing(f, dtype, plain_calls):
    x = tg.asarray([6, 11, 12, 13, 14, 15], dtype)
    result = tg.function(f)(x)
    assert (result.dtype, result.item(), plain_calls) == (dtype, f(x).item(), [])


@pytest.mark.parametrize("one", [1, 1.0])
@pytest.mark.parametrize("zero", [0, 0.0])
def test_division_by_zero_has_pythons_words(one, zero):
    for f in (
        lambda a, b: a / b,
        lambda a, b: a // b,
        lambda a, b: a % b,
        lambda a, b: divmod(a, b),
        lambda a, b: b**-a,
    ):
        with pytest.raises(ZeroDivisionError) as plain:
            f(one, zero)
        with pytest.raises(ZeroDivisionError) as staged:
            tg.jit(f, backend="numpy")(one, zero)
        assert staged.value.args == plain.value.args
