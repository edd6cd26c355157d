"""Constant powers that the simplifier writes with square roots."""

import numpy as np
import pytest

import tigon as tg

EXPONENTS = [0.25, 1.5, 2.5, 3.5, -0.25, -0.5, -1.5, -2.5, -3.5]


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_are_numpys_over_the_whole_range(dtype, backend):
    limits = np.finfo(dtype)
    special = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    spread = np.exp2(np.random.default_rng(0).uniform(limits.minexp - 20, limits.maxexp - 1, 5000))
    x = np.r_[special, spread].astype(dtype)
    f = tg.jit(lambda x: [x**exponent for exponent in EXPONENTS], backend=backend)
    with np.errstate(all="ignore"):
        for got, exponent in zip(f(x), EXPONENTS, strict=True):
            expected = (x.astype(np.longdouble) ** exponent).astype(dtype)
            np.testing.assert_allclose(got, expected, 3 * limits.eps, 2 * limits.smallest_subnormal)
            assert not np.signbit(got[~np.isnan(got)]).any()
    assert "power" not in f.explain().partition("compiled ops:")[2]


def test_the_derivative_is_that_of_the_power():
    slopes = tg.function(tg.grad(lambda x: (x**2.5).sum()))(np.array([0.0, 4.0]))
    assert slopes.tolist() == [0, 20]
