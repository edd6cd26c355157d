"""NumPy's names among the rest of a program: with loops, lists, mutable arrays and `grad`."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
from scipy.linalg import solve_triangular
from support import assert_close, finite_difference

import tigon as tg


def by_index(a, n):
    for i, j in np.ndindex(a.shape):
        a[i, j] += i * j
    return a, sum(i - j + k for i, j, k in np.ndindex(2, 1, 2)), list(np.ndindex())


def by_a_staged_shape(a, n):
    total = 0
    for i, j, k in np.ndindex(n, 3, n):
        total = 2 * total % 1009 + i * j - k
    return total


def enumerates(a, n):
    total = 0.0
    for (i, j), value in np.ndenumerate(a.T):
        total = total / 2 + (i - j) * value
    return total


def iterates(a, n):
    total = 0.0
    for value in np.nditer(a):
        total = total / 2 + value.item()
    for first, second in np.nditer((a, a[0])):
        total += first * second
    return total


def collects(a, n):
    found = [a[i, 0] for i in range(n) if a[i, 0] > -9]
    array = np.array(found)
    array[:1] = 5
    return array, np.sum(found), np.append(a[0], found), np.interp(found, [-1, 1], [0, 2])


def collects_integers(a, n):
    return np.array([i for i in range(n)]), np.array([i * i for i in range(n)], np.int32)  # noqa: C416


def collects_rows(a, n):
    rows = [a[i] * i for i in range(n + 1)]
    return np.array(rows), np.concatenate(rows), np.vstack(rows), np.mean(rows, axis=0)


def shuffles(a, n):
    order = np.arange(5)
    np.random.shuffle(order)
    for _ in range(n):
        np.random.shuffle(a)
        np.random.shuffle(a[0])
    return a, order


def writes_to_draws(a, n):
    for i in range(n):
        noise = np.random.normal(size=a.shape[1])
        noise[0] = np.random.choice(a[0])
        a[i] += noise
    return a, np.random.rand(), np.random.randint(4), np.random.permutation(4)


def writes_to_pieces(a, n):
    for number, piece in enumerate(np.array_split(a, 3)):
        piece += number * n
    left, nothing, right = np.hsplit(a, [4, 4])
    right[:, :4] -= left
    return a, nothing.shape, np.diff(a), np.diag(a[0]), np.round(a)


def applies_along_many_rows(a, n):
    return np.apply_along_axis(lambda row: row.max() - row[:2], 1, a)


@pytest.mark.parametrize(
    "f",
    [
        *(by_index, by_a_staged_shape, enumerates, iterates, collects, collects_integers),
        *(collects_rows, shuffles, writes_to_draws, writes_to_pieces, applies_along_many_rows),
    ],
)
def test_it_is_compiled_and_gives_the_plain_answer(f):
    def series(f):
        np.random.seed(0)
        return [f(np.random.default_rng(n).normal(size=(20, 9)), n) for n in (3, 0, 4)]

    compiled = tg.jit(f, backend="numpy")
    got, expected = series(compiled), series(f)
    assert_close(got, expected)
    for a, b in zip(tg.tree_leaves(got), tg.tree_leaves(expected), strict=True):
        assert (type(a), np.result_type(a)) == (type(b), np.result_type(b))
    assert compiled.explain().count("trace of") == 1
    assert len(compiled.explain().splitlines()) < 300, "a loop was unrolled"


def _rotated(x):
    rotation = np.array([[np.cos(x[0, 0]), -x[0, 1]], [x[1, 0], 1.0]])
    return (rotation @ x[:2]).sum()


@pytest.mark.parametrize(
    "f",
    [
        _rotated,
        lambda x: np.array([row @ row for row in x]).prod(),
        lambda x: scipy.special.logsumexp(scipy.linalg.expm(x)),
        lambda x: solve_triangular(x, x[0]).sum(),
        lambda x: abs(scipy.fft.rfft(x)).sum(),
    ],
)
def test_an_eager_gradient_passes_through_functions_that_hand_no_call_over(f):
    x = np.random.default_rng(0).uniform(1, 2, (3, 3))
    assert_close(tg.grad(f)(x), finite_difference(lambda x: f(x.numpy()), x), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("limits", [(0.1, 0.7), (-1e6, 3), (1000, 1000.02)])
def test_equal_bins_take_the_numbers_at_and_beside_their_edges(limits, dtype):
    edges = np.linspace(*limits, 98).astype(dtype)
    special = np.array([np.nan, np.inf, -np.inf], dtype)
    x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf), special])
    counts, found = tg.jit(lambda x: np.histogram(x, 97, limits))(x)
    assert found.tolist() == edges.tolist()
    assert counts.tolist() == np.histogram(x, edges)[0].tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("start", "ulps"), [(0.1, 10**6), (1000.3, 37), (-7.7, 45), (3.0, 90)])
def test_a_histogram_of_numbers_on_its_edges(dtype, start, ulps):
    steps = np.arange(ulps + 1)[:: max(ulps // 37_000, 1)]
    x = (dtype(start) + steps * abs(np.spacing(dtype(start)))).astype(dtype)
    counts, edges = tg.jit(lambda x: np.histogram(x, 37), backend="numpy")(x)
    np.testing.assert_array_equal(counts, np.histogram(x, edges)[0])
    np.testing.assert_array_equal(counts, np.histogram(x, 37)[0])
