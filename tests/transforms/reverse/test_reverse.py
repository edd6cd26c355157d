import math

import numpy as np
import pytest
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
rng = np.random.default_rng(0)


def power(x, n):
    if n == 0:
        return tg.ones_like(x)
    half = power(x, n // 2)
    return half * half * x if n % 2 == 1 else half * half


def test_third_derivative_of_a_recursion(backend):
    third = tg.function(tg.grad(tg.grad(tg.grad(power))), backend=backend)
    assert_close(third(tg.asarray(1.5), tg.asarray(7)), 7 * 6 * 5 * 1.5**4)


def test_a_loop_needs_no_bound_on_its_trips(backend):
    def repeated(x, trips):
        y = x
        for _ in range(trips):
            y = y + tg.sin(y) * 1e-4
        return y

    gradient = tg.function(tg.grad(repeated), backend=backend)
    y, slope = 0.3, 1.0
    for _ in range(5000):
        y, slope = y + np.sin(y) * 1e-4, slope * (1 + np.cos(y) * 1e-4)
    assert_close(gradient(tg.asarray(0.3), tg.asarray(5000)), slope)
    assert_close(gradient(tg.asarray(0.3), tg.asarray(0)), 1.0)


@pytest.mark.parametrize("size", [3, 41])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shared_matrix_in_a_divergent_loop(backend, size, dtype):
    def settle(h, trips, matrix):
        for _ in range(trips):
            h = tg.tanh(matrix @ h)
        return tg.sum(h * h)

    matrix = (rng.normal(size=(size, size)) / size**0.5).astype(dtype)
    hs, trips = rng.normal(size=(11, size)).astype(dtype), rng.integers(0, 5, 11)
    batched = tg.batch(settle, (0, 0, None), backend=backend)
    got = tg.grad(lambda hs, m: tg.sum(batched(hs, trips, m)), (0, 1))(hs, matrix)
    each = one_by_one(lambda h, n: tg.grad(settle, (0, 2))(h, n, matrix), hs, trips)
    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    assert_close(got, (each[0], each[1].sum(0)), rtol=tolerance, atol=tolerance)
    assert got[1].dtype == dtype


@pytest.mark.parametrize("spec", [None, [tg.TensorSpec([None])]])
def test_a_large_array_that_is_read_a_little_at_a_time(backend, spec):
    def span(x, again, low, high):
        if high - low == 1:
            return x[low] * again[high % len(x)] if x[low] > 0 else tg.sin(x[low])
        middle = (low + high) // 2
        return span(x, again, low, middle) * tg.cos(span(again, x, middle, high))

    def f(x):
        total = tg.sum(x * x)
        for i in range(int(x[0] * 0) + 5):
            if x[i] < 1:
                total = total + x[i] * x[-i] + span(x, x, i, tg.asarray(3 * i + 2))
        return total

    x = rng.normal(size=40)
    assert_close(tg.function(tg.grad(f), spec, backend=backend)(x), tg.grad(f)(x))
    rows = rng.normal(size=(5, 40))
    assert_close(tg.batch(tg.grad(f), backend=backend)(rows), one_by_one(tg.grad(f), rows))


def test_values_whose_size_changes_in_a_loop(backend):
    def grow(x, limit):
        while tg.sum(x) < limit:
            x = tg.concat([x * 1.1, x[-1:] ** 2])
        return tg.sum(tg.sin(x))

    x, limit = np.array([0.5, 1.1]), tg.asarray(9.0)
    got = tg.function(tg.grad(grow), backend=backend)(x, limit)
    assert_close(got, finite_difference(lambda x: grow(x, limit), x), rtol=1e-6)


def test_run_time_dimensions_that_broadcast(backend):
    def f(a, b):
        total = a * b
        while tg.sum(total) < 30:
            total = total * 2 + b
        return tg.sum(total * total)

    specs = [tg.TensorSpec([None, None]), tg.TensorSpec([None])]
    gradient = tg.function(tg.grad(f, (0, 1)), specs, backend=backend)
    for shape_a, shape_b in [((2, 3), (3,)), ((2, 1), (5,)), ((4, 2), (1,))]:
        a, b = rng.uniform(0.1, 1, shape_a), rng.uniform(0.1, 1, shape_b)
        assert_close(gradient(a, b), tg.grad(f, (0, 1))(a, b))
    assert gradient.trace_count == 1


def test_a_path_that_is_not_taken_gives_no_nan(backend):
    def entropy(p):
        log_p = tg.log(p)
        return -p * log_p if p > 0 else 2 * p

    def from_zero(x):
        s = tg.asarray(0.0)
        while s < 1:
            s = tg.sqrt(s) + x
        return s

    assert_close(
        tg.batch(tg.grad(entropy), backend=backend)([1.0, 0.0, -1.0]), [-1.0, 2, 2] * np.ones(3)
    )
    slope = tg.function(lambda x: tg.jvp(from_zero, (x,), (1.0,))[1], backend=backend)
    assert_close(slope(tg.asarray(0.5)), 1 + 0.5 / np.sqrt(0.5))


def test_zero_times_infinity_in_a_wide_gang(backend):
    xs = np.arange(500.0) % 7
    slopes = tg.batch(tg.grad(lambda x: tg.where(x > 0, tg.sqrt(x), x)), backend=backend)(xs)
    assert_close(slopes, np.where(xs > 0, 0.5 / np.sqrt(np.maximum(xs, 1)), 1))


def test_stop_gradient_inside_a_loop_at_second_order(backend):
    def f(x):
        y = x
        while y < 5:
            y = y * y + tg.stop_gradient(y) * x
        return y

    second = tg.grad(tg.grad(f))
    assert_close(tg.function(second, backend=backend)(tg.asarray(1.1)), second(tg.asarray(1.1)))


def test_gradient_of_an_empty_batch(backend):
    def loss(xs, w):
        return tg.sum(tg.batch(lambda x: tg.sum(w * x) if x > 0 else x)(xs))

    specs = [tg.TensorSpec([None]), tg.TensorSpec([None])]
    gradient = tg.function(tg.grad(loss, (0, 1)), specs, backend=backend)
    assert_close(gradient(np.zeros(0), np.ones(3)), (np.zeros(0), np.zeros(3)))
    assert_close(gradient([2.0, -1.0], np.ones(3)), (np.array([3.0, 1]), np.full(3, 2.0)))


def test_a_recursion_through_its_own_derivative_is_refused(backend):
    def f(x):
        return x * x if x < 1 else tg.grad(f)(x - 1)

    def g(x):
        return x * x if x < 1 else tg.jvp(g, (x - 1,), (1.0,))[1]

    for function in (f, g):
        with pytest.raises(tg.StagingError, match="derivative of a call to itself"):
            tg.function(function, backend=backend)(tg.asarray(2.5))


def test_the_example_of_the_readme(backend):
    def area(k, a, b, tol):
        m = (a + b) / 2
        whole = (b - a) * tg.sin(k * m * m)
        halves = (b - a) / 2 * (tg.sin(k * ((a + m) / 2) ** 2) + tg.sin(k * ((m + b) / 2) ** 2))
        if abs(whole - halves) < tol:
            return halves
        return area(k, a, m, tol / 2) + area(k, m, b, tol / 2)

    def slope(k, a, b, tol):
        """The same quadrature in plain floats, differentiated by hand."""
        m = (a + b) / 2
        squares = [((a + m) / 2) ** 2, ((m + b) / 2) ** 2]
        halves = (b - a) / 2 * sum(math.sin(k * s) for s in squares)
        if abs((b - a) * math.sin(k * m * m) - halves) < tol:
            return (b - a) / 2 * sum(s * math.cos(k * s) for s in squares)
        return slope(k, a, m, tol / 2) + slope(k, m, b, tol / 2)

    ks, tol = tg.linspace(1, 9, 4096), 1e-6 if backend == "native" else 1e-3
    slopes = tg.batch(tg.grad(area), (0, None, None, None), backend=backend)(ks, 0.0, 2.0, tol)
    for member in np.linspace(0, 4095, 9).astype(int):
        assert_close(slopes[member], slope(float(ks[member]), 0.0, 2.0, tol), rtol=0, atol=1e-9)
    assert_close(tg.grad(area)(5.0, 0.0, 2.0, 1e-3), slope(5.0, 0.0, 2.0, 1e-3))
