"""The methods of `scipy.stats`'s distributions, against SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.stats import norm

import tigon as tg

METHODS = ["pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"]


@pytest.mark.parametrize("name", METHODS)
def test_the_normal_distribution(name):
    def f(x, loc, scale):
        return getattr(norm, name)(x, loc, scale=scale)

    x = np.array([-np.inf, -30, -1, 0, 0.2, 1, 9, np.inf, np.nan])[:, None]
    args, compiled = (x, np.float64(0.5), np.array([2, 0, -1])), tg.jit(f)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(*args), f(*args), 1e-12)
    assert "calls into Python" not in compiled.explain()
    point, steps = np.array([0.3, -0.4, 1.7]), 1e-6 * np.eye(3)
    expected = [(f(*point + step) - f(*point - step)) / 2e-6 for step in steps]
    slope = tg.grad(lambda p: f(p[0], p[1], p[2]))
    for run in (slope, tg.jit(slope, backend="numpy")):
        np.testing.assert_allclose(run(point), expected, 1e-7)


def test_other_distributions_and_dtypes_are_scipys():
    def f(x):
        return stats.gamma.cdf(x, 2.0), stats.poisson.pmf(3, x), norm.pdf(x.astype(np.float32))

    x = np.array([0.5, 2.0])
    np.testing.assert_equal(tg.jit(f, backend="numpy")(x), f(x))
