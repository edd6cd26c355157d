"""Complex numbers in registers and in memory give NumPy's results, and call no Python."""

import itertools

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import compiled_for

SPECIAL = [0.0, -0.0, 1.5, -2.0, 1e-30, 88.9, 709.9, -800.0, np.inf, -np.inf, np.nan]


def numbers(shape, dtype="complex128", seed=0):
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)


def check(f, *args, open_axes=()):
    run = compiled_for(lambda *xs: f(tg, *xs), *args, open_axes=open_axes)
    assert not run.host_calls
    with np.errstate(all="ignore"):
        expected = f(np, *args)
    tolerance = 200 * np.finfo(args[0].dtype).eps
    for got, wanted in zip(run(list(map(np.asarray, args))), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got, wanted, tolerance, tolerance)
        for part in (np.real, np.imag):
            np.testing.assert_array_equal(np.isnan(part(got)), np.isnan(part(wanted)))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_functions_at_special_values(dtype):
    z = np.array([complex(x, y) for x, y in itertools.product(SPECIAL, repeat=2)], dtype)
    names = ["exp", "log", "sqrt", "sin", "tanh", "acos", "abs"]
    check(lambda xp, z: [getattr(xp, name)(z) for name in names], z)
    check(lambda xp, a, b: [a / b, a == b, a != b], z[:, None], z)


@pytest.mark.parametrize("shape", [(), (3,), (4, 4), (37, 5)])
def test_arithmetic(shape):
    def f(xp, a, b):
        return [a**2 + b, a**b, xp.exp(a) / b, xp.where(abs(a) > 1, xp.conj(a), b), (a * b).sum()]

    check(f, numbers(shape), numbers(shape, seed=1))


@pytest.mark.parametrize(("m", "k", "n"), [(3, 3, 3), (2, 2, 100), (20, 30, 9), (50, 40, 1)])
def test_products(m, k, n):
    check(lambda xp, a, b: [a @ b, b.T @ a.T], numbers((m, k)), numbers((k, n)))


def test_indexing_and_run_time_sizes():
    def f(xp, z):
        return [z[abs(z) < 1] ** 2, z[::-2], z[1] * z[2], xp.cumulative_sum(z)]

    check(f, numbers(101), open_axes=(0,))


def test_a_batch_of_complex_loops():
    def escape(c):
        z, trips = 0 * c, 0
        while abs(z) < 2 and trips < 20:
            z, trips = z * z + c, trips + 1
        return z, trips

    c = numbers(101) / 2
    expected = [escape(point) for point in c]
    np.testing.assert_allclose(np.transpose(tg.batch(escape)(c)), expected, rtol=1e-8)
