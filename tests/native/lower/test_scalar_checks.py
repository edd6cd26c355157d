"""Checks that have been merged raise what each would alone."""

import math

import numpy as np
import pytest

import tigon as tg

LIMIT = 2.0**63


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rounding", [int, math.floor])
def test_a_float_becomes_pythons_integer_or_raises_pythons_error(rounding, dtype):
    def last(x):
        n = 0
        for value in x:
            n = rounding(value) // 2
        return n

    compiled, below = tg.jit(last), np.nextafter(dtype(LIMIT), dtype(0))
    for value in [-2.5, 2.5, below, -below, LIMIT, -LIMIT, 4 * LIMIT]:
        x = np.full(100, value, dtype)
        assert compiled(x) == last(x)
    for value, error in [(np.nan, ValueError), (np.inf, OverflowError), (-np.inf, OverflowError)]:
        with pytest.raises(error):
            compiled(np.full(100, value, dtype))


def test_a_test_of_the_range_alone_is_exact():
    fits = tg.function(lambda x: abs(x) < LIMIT)
    for value in [0.0, np.nextafter(LIMIT, 0), LIMIT, np.inf, np.nan]:
        for x in (value, -value):
            assert bool(fits(tg.asarray(x, tg.float64))) == (abs(x) < LIMIT)
