"""The special functions that must be accurate far out, against mpmath, on every back end."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from support import ALL_BACKENDS

import tigon as tg

EDGES = [0, np.inf, -np.inf, np.nan]
SIZES = np.array([1e-200, 1e-5, 0.3, 1, 2.1, 7, 11.9, 12.1, 24.9, 25.1, 37, 1e3, 1e8, 1e150])
SHAPES = [1e-8, 0.1, 1, 2.2, 9.9, 10.1, 150, 3000]
BOTH_SIGNS = np.concatenate([-SIZES, SIZES])


def quantile(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), scipy.special.ndtri(float(p)))


def around(a):
    return [(a, x) for x in (1e-30, 0.5, 2, 2.01, 30, a / 1.3, a, a + 3 * a**0.5, 1e5)]


CASES = {
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)), BOTH_SIGNS),
    "ndtri": (quantile, [1e-300, 1e-30, 1e-3, 0.0699, 0.0701, 0.3, 0.5 + 1e-12, 0.95, 1 - 1e-15]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), BOTH_SIGNS),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), BOTH_SIGNS),
    "betaln": (
        lambda a, b: mp.log(abs(mp.beta(a, b))),
        [*itertools.product([*SHAPES, 1e15], [-2.5, 1e-100, 3, 12, 1e30])],
    ),
    "gammainc": (
        lambda a, x: mp.gammainc(a, 0, x, regularized=True),
        [pair for a in SHAPES for pair in around(a)],
    ),
}


@functools.cache
def exact(name):
    reference, points = CASES[name]
    rows = np.array(points, float).reshape(len(points), -1)
    with mp.workdps(60):
        return rows.T, [float(reference(*map(mp.mpf, row))) for row in rows.tolist()]


@pytest.mark.parametrize("backend", [None, *ALL_BACKENDS])
@pytest.mark.parametrize("name", CASES)
def test_accuracy(name, backend):
    (args, expected), f = exact(name), getattr(tg.special, name)
    edges = np.array([*itertools.product([*EDGES, -1.5, 1], repeat=len(args))]).T
    if name == "betaln":  # At its poles and infinities, the limit depends on the path.
        edges = np.array([[0, 1, np.inf, np.nan], [1, np.inf, 20, 20]])
    run = f if backend is None else tg.function(lambda *xs: f(*xs), backend=backend)
    got = run(*map(tg.asarray, np.hstack([args, edges]))).numpy()
    np.testing.assert_allclose(got[: len(expected)], expected, rtol=5e-13, atol=1e-300)
    np.testing.assert_allclose(got[len(expected) :], getattr(scipy.special, name)(*edges), 1e-13)


@pytest.mark.parametrize("name", CASES)
def test_dtypes(name):
    f, count = getattr(tg.special, name), len(exact(name)[0])
    single = f(*[np.float32([0.25, 0.5])] * count)
    assert single.dtype == np.float32 and f(*[1] * count).dtype == np.float64
    np.testing.assert_allclose(single, f(*[np.array([0.25, 0.5])] * count), 1e-7)
    with pytest.raises(TypeError, match=name):
        f(*[1j] * count)


def test_the_gamma_distribution_of_a_huge_shape_is_normal():
    a, sigmas = 2.0**100, np.array([-8, -1, 0, 2])
    got = tg.special.gammainc(a, a + sigmas * a**0.5)
    np.testing.assert_allclose(got, scipy.special.ndtr(sigmas), 1e-11)


def test_the_slope_of_the_log_of_a_normal_tail():
    value, slope = tg.value_and_grad(tg.special.log_ndtr)(-40.0)
    np.testing.assert_allclose([value, slope], [-804.6084420137538, 40.02496884720726], 1e-14)


def test_betaln_at_the_poles_of_gamma():
    a, b = np.meshgrid([-6.0, -3.0, -1.0, 0.0, -2.5], [-3.0, 0.0, 0.5, 1.0, 2.0, 3.0, 7.0])
    for x, y in ((a, b), (b, a)):
        np.testing.assert_allclose(
            tg.special.betaln(x, y), scipy.special.betaln(x, y), 1e-13, 1e-13
        )
