"""Where NumPy is set to raise for a floating-point error, so does a staged call."""

import contextlib
import warnings

import numpy as np
import pytest

import tigon as tg
from tigon.staging.dispatch.cache import TraceCache


def in_place(x):
    y = x * 1
    y /= x
    return y


BIG = 1e308
CASES = [
    (lambda x: 1 / x, 0.0),
    (lambda x: np.log(x), -1.0),
    (lambda x: np.sqrt(x[0]), -1.0),
    (lambda x: x[0] * x[1], BIG),
    (lambda x: np.ones(2) / x[0], 0.0),
    (lambda x: x @ x, BIG),
    (lambda x: x.sum(), BIG),
    (lambda x: x - x, np.inf),
    (lambda x: x.astype(int), np.nan),
    (lambda x: 6 // x, 0),
    (lambda x: x[0] * x[1], 2**40),
    (in_place, 0.0),
]


@contextlib.contextmanager
def warnings_as_errors():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def call_back(kind, flag):
    raise ArithmeticError(kind)


SETTINGS = {
    RuntimeWarning: warnings_as_errors,
    FloatingPointError: lambda: np.errstate(all="raise", under="ignore"),
    ArithmeticError: lambda: np.errstate(all="call", under="ignore", call=call_back),
}


@pytest.fixture
def plain_calls(monkeypatch):
    reasons = []
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: reasons.append(why))
    return reasons


@pytest.mark.parametrize("stage", [tg.jit, tg.function])
@pytest.mark.parametrize("error", SETTINGS)
def test_only_the_call_that_traps_is_plain_python(stage, error, plain_calls):
    for f, value in CASES:
        staged, bad = stage(f, backend="numpy"), np.full(2, value)
        good = np.full_like(bad, 2)
        staged(good), staged(good)  # The settings change after the fast path is made.
        with SETTINGS[error]():
            np.testing.assert_array_equal(staged(good), f(good))
            assert not plain_calls
            for each in (f, staged):
                with pytest.raises(error):
                    each(bad)
        plain_calls.clear()


def test_what_numpy_lets_pass_stays_compiled(plain_calls):
    def f(x):
        with np.errstate(divide="ignore"):
            logs = np.log(x)
        return np.where(x > 0, logs + 1, -np.inf).max(), x * 2

    x = np.array([0.0, 1.0, np.nan, np.inf])
    with warnings_as_errors():
        assert tg.jit(f)(x)[0] == f(x)[0]
    assert not plain_calls


def test_tensors_never_trap_but_arrays_in_their_place_do():
    f = tg.function(lambda x: 1 / x)
    with warnings_as_errors():
        assert [f(tg.zeros(1, "float64")).item() for _ in range(2)] == [np.inf] * 2
        with pytest.raises(RuntimeWarning):
            f(np.zeros(1))


def test_underflow_can_be_trapped():
    with np.errstate(under="raise"), pytest.raises(FloatingPointError):
        tg.function(lambda x: x * x)(np.array([1e-200]))
