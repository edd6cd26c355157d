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


def with_three_scalars(a, z):
    return z[0] * a + z[1] * a[::-1] + z[2]


def sums_with_scalars(a, z):
    return np.sum(z[0] * a + z[1], axis=0) + np.sum(z[1] * a - z[2], axis=1) + np.sum(a * z[2])


def loops_with_scalars(a, z):
    first, second, third = z
    for i in range(len(a)):
        for j in range(len(a)):
            a[i, j] = first * a[i, j] + second * third
    return a


def products_with_scalars(a, z):
    return z[0] * (a @ (z[1] * a + z[2])) + z[1]


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "f", [with_three_scalars, sums_with_scalars, loops_with_scalars, products_with_scalars]
)
def test_threads_are_given_whole_complex_scalars(f, dtype):
    random = np.random.default_rng(0).random
    a, z = ((random(shape) + 1j * random(shape)).astype(dtype) for shape in ((300, 300), 3))
    expected = f(a.copy(), z)
    error = np.abs(tg.jit(f)(a, z) - expected).max()
    assert error < 100 * np.finfo(dtype).eps * np.abs(expected).max()


def test_complex_updates_before_an_error_stay():
    def f(a, at):
        for i in at:
            a[i] += 2 + 3j

    a = np.full(1 << 17, 1 - 1j)
    with pytest.raises(IndexError):
        tg.jit(f)(a, np.array([5, 6, 5, len(a), 7]))
    np.testing.assert_array_equal(a[4:8], [1 - 1j, 5 + 5j, 3 + 2j, 1 - 1j])
