"""A call that is made only while tracing still warns on every call, as the settings then say."""

import warnings

import numpy as np
import pytest
from staging.series import outcome, series

import tigon as tg

SIGNS = [tg.asarray(value) for value in (1.0, -1.0, 2.0, -2.0)]
FOLDED = {
    "ufunc": lambda: np.log(0.0),
    "scalars": lambda: 1 / np.float64(0),
    "integers": lambda: np.int32(2**30) * 4,
    "arrays": lambda: (np.ones(1) / 0)[0],
    "empty": lambda: np.isnan(np.mean([])),
    "own category": lambda: np.polyfit([1, 2], [1, 2], 3)[0],
    "underflow": lambda: np.exp(-1000.0),
}


@pytest.mark.parametrize("compute", FOLDED.values(), ids=FOLDED)
def test_warnings_follow_the_path_and_the_settings(compute, tmp_path, monkeypatch, capsys):
    @series()
    def program(stage):
        f = stage(lambda x: x * compute() if x < 0 else x)
        for action in ("warn", "ignore", "raise", "warn"):
            with np.errstate(all=action):
                yield [outcome(f, x) for x in SIGNS]

    program(tmp_path, monkeypatch, capsys)


@series(traces=1)
def test_the_function_may_silence_them(stage):
    @stage
    def f(x):
        with np.errstate(divide="ignore"):
            return x * np.log(0.0)

    yield from map(f, SIGNS)


def test_the_filters_are_left_as_they_were():
    before = list(warnings.filters)
    tg.function(lambda x: x * np.log(0.0)).get_concrete_function(SIGNS[0])
    assert warnings.filters == before


@series(eager_calls=2)
def test_a_warning_that_is_caught_as_an_error(stage):
    @stage
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                return np.log(x)
            except RuntimeWarning:
                return np.zeros_like(x)

    yield f(np.array([-1.0, 2.0])), f(np.ones(2))
