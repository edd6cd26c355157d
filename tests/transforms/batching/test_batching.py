import dataclasses

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
rng = np.random.default_rng(1)


def collatz(n):
    steps = 0
    while n != 1:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


def fib(n):
    return n if n <= 1 else fib(n - 1) + fib(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def euclid(a, b):
    if b == 0:
        return a, (1, 0)
    divisor, (x, y) = euclid(b, a % b)
    return divisor, (y, x - a // b * y)


@pytest.mark.parametrize("size", [1, 2, 7, 33, 257, 1031])
def test_sizes_that_do_not_fill_the_last_gang(backend, size):
    ns = rng.integers(1, 30, size)
    expected = np.array([collatz(n) for n in ns.tolist()])
    assert_close(tg.batch(collatz, backend=backend)(ns), expected)


def test_empty_batch(backend):
    steps, pairs = tg.batch(lambda n: (collatz(n), tg.ones(2) * n), backend=backend)(
        np.zeros(0, int)
    )
    assert (steps.shape, steps.dtype, pairs.shape) == ((0,), tg.int64, (0, 2))


def test_size_known_only_at_run_time(backend):
    f = tg.function(tg.batch(collatz), [tg.TensorSpec([None], tg.int64)], backend=backend)
    for size in (0, 1, 45):
        assert f(np.arange(1, size + 1)).tolist() == [collatz(n) for n in range(1, size + 1)]
    assert f.trace_count == 1


@pytest.mark.parametrize(
    ("f", "limits"), [(fib, [11]), (is_even, [20]), (ackermann, [3, 4]), (euclid, [500, 500])]
)
def test_recursions(backend, f, limits):
    columns = [rng.integers(0, limit, 37) for limit in limits]
    assert_close(tg.batch(f, backend=backend)(*columns), one_by_one(f, *columns))


def test_idle_members_never_raise(backend):
    table = tg.asarray([10, 20, 30])

    def look_up(i):
        if 0 <= i < 3:
            assert i != 7
            return table[i] // (i + 1) + 2**i
        return -1

    indices = np.array([0, 7, 2, -9, 1, 10**12, 3, -1])
    assert_close(tg.batch(look_up, backend=backend)(indices), one_by_one(look_up, indices))


def test_an_error_in_one_member_is_raised(backend):
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        tg.batch(lambda i: tg.arange(3)[i], backend=backend)([0, 1, 5, 2, 1])


def test_members_update_their_own_arrays(backend):
    def insertion_sort(x):
        for i in range(1, len(x)):
            j = i
            while j > 0 and x[j - 1] > x[j]:
                x = x.at[j - 1].set(x[j]).at[j].set(x[j - 1])
                j -= 1
        return x

    for length in (5, 40):
        rows = rng.normal(size=(19, length))
        assert_close(tg.batch(insertion_sort, backend=backend)(rows), np.sort(rows))


def test_dimensions_that_differ_by_member(backend):
    def prefix_mean(x, n):
        return tg.mean(x[:n]), tg.max(x[:n])

    rows, lengths = rng.normal(size=(9, 6)), rng.integers(1, 7, 9)
    got = tg.batch(prefix_mean, backend=backend)(rows, lengths)
    assert_close(got, one_by_one(prefix_mean, rows, lengths))


def test_results_whose_shape_differs_by_member(backend):
    ramp = tg.batch(lambda n: tg.arange(n), backend=backend)
    assert ramp([2, 2, 2]).tolist() == [[0, 1]] * 3
    with pytest.raises(ValueError, match="differs between members"):
        ramp([2, 1, 2])


def test_structures_and_axes(backend):
    @dataclasses.dataclass
    class Point:
        x: object
        y: object

    def f(point, options, scale=1.0):
        return {"norm": tg.sum(point.x * point.y) * scale + options["shift"], "name": "n", "one": 1}

    x, y, shifts = rng.normal(size=(4, 3)), rng.normal(size=(3, 4)), rng.normal(size=4)
    batched = tg.batch(f, (Point(0, -1), {"shift": 0}), backend=backend)
    expected = {"norm": (x * y.T).sum(1) * 2 + shifts, "name": "n", "one": np.ones(4)}
    assert_close(batched(Point(x, y), {"shift": shifts}, scale=2.0), expected)


def test_dense_members_with_a_shared_matrix(backend):
    matrix, xs = rng.normal(size=(20, 30)), rng.normal(size=(13, 30))
    layer = tg.batch(lambda m, x: tg.tanh(m @ x), (None, 0), backend=backend)
    assert_close(layer(matrix, xs), np.tanh(xs @ matrix.T))
    gradient = tg.grad(lambda m: tg.sum(layer(m, xs)))(matrix)
    assert_close(gradient, (1 - np.tanh(xs @ matrix.T) ** 2).T @ xs)


def test_each_member_draws_its_own_numbers(backend):
    def trials(p):
        count = 1
        while tg.random.uniform() > p:
            count += 1
        return count

    draws = {}
    for name in (backend, "numpy"):
        tg.random.seed(3)
        batched = tg.batch(trials, backend=name)
        draws[name] = [batched(np.full(4000, 0.25)).numpy() for _ in range(2)]
    first, second = draws[backend]
    assert_close(draws[backend], draws["numpy"])
    assert abs(first.mean() - 4) < 0.25 and abs(first.var() - 12) < 2
    assert (first != second).any()


def test_bad_arguments(backend):
    add = tg.batch(lambda a, b: a + b, backend=backend)
    with pytest.raises(ValueError, match=r"float64\[3\] and float64\[4\] differ"):
        add(np.ones(3), np.ones(4))
    with pytest.raises(ValueError, match="has no axis 0; give it in_axes=None"):
        add(np.ones(3), 1.0)
    with pytest.raises(ValueError, match="does not match the arguments"):
        tg.batch(lambda a, b: a, (0,), backend=backend)(np.ones(3), np.ones(3))
    with pytest.raises(ValueError, match="no argument is mapped"):
        tg.batch(lambda a: a, None, backend=backend)(np.ones(3))


def test_members_cannot_write_to_a_shared_variable(backend):
    total = tg.Variable(0.0, name="total")
    with pytest.raises(tg.StagingError, match="all assign to total"):
        tg.batch(lambda x: total.assign_add(x).value(), backend=backend)(np.ones(3))
    assert total.numpy() == 0


def test_recursion_through_batch_is_refused(backend):
    def f(x):
        return x if x < 1 else tg.sum(tg.batch(f)(tg.stack([x - 1, x - 2])))

    with pytest.raises(tg.StagingError, match="calls itself through `batch`"):
        tg.function(f, backend=backend)(tg.asarray(3.0))
