"""Work on what a mask selects is done in place, and gives NumPy's results and errors."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.backends import compile_function
from tigon.graph.ir import all_nodes

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 9, 40))
X[0, :4] = 0.0, -np.inf, np.nan, -0.0


def packs(staged, *args):
    function = staged.get_concrete_function(*args)._traced.callee.function
    entry = compile_function(function, "numpy").library.entry
    return any(node.primitive.name == "nonzero" for node in all_nodes(entry))


def inverts(x, y):
    x[x > 0] = 1 / x[x > 0]
    return x


def iterates(x, y):
    z = x + 0j
    for _ in range(30):
        inside = abs(z) < 2
        z[inside] = z[inside] ** 2 + y[inside] / 4
    return z


def adds(x, y):
    x[y > 0] += 2
    x[y < -1] *= y[y < -1]
    return x


def writes_a_view(x, y):
    part, mask = x.T[::2], y.T[1::2] > 0
    part[mask] = np.sqrt(y.T[1::2][mask])
    return x


def reduces(x, y):
    kept = y[x > 0]
    return kept.sum(), kept.mean(), kept.std(), len(kept), (kept > 2).any(), (kept < 3).all()


def selects_nothing(x, y):
    kept = x[y > 100]
    return kept.sum(), kept.size, (kept > 0).any(), (kept > 0).all()


def has_errors_outside(x, y):
    n = (y * 3).astype(np.int64)
    n[n > 0] = 2 ** n[n > 0] + 7 // n[n > 0]
    return n


def returns_them(x, y):
    kept = x[y > 0]
    return kept.sum(), kept * 2


def pairs_two_masks(x, y):
    x[y > 0] = y[::-1][y[::-1] > 0]
    return x


def indexes_a_longer_array(x, y):
    return y.ravel()[np.nonzero(x[1] > 0)].sum()


def selects_rows(x, y):
    x[y[:, 0] > 0] += y[y[:, 0] > 0]
    return x


def accumulates(x, y):
    x[y > 0] = np.cumsum(y[y > 0])
    return x


IN_PLACE = [inverts, iterates, adds, writes_a_view, reduces, selects_nothing, has_errors_outside]
PACKED = [returns_them, pairs_two_masks, indexes_a_longer_array, selects_rows, accumulates]


@pytest.mark.parametrize("f", IN_PLACE + PACKED)
def test_it_gives_numpys_result(f):
    for backend in BACKENDS:
        assert_close(tg.jit(f, backend=backend)(X.copy(), Y), f(X.copy(), Y))
    assert packs(tg.function(f), X.copy(), Y) == (f in PACKED)


@pytest.mark.parametrize("rank", [1, 2])
def test_run_time_sizes(rank):
    def f(x, y):
        return x.at[y > 0].set(x[y > 0] * y[y > 0]), y[x > 0].mean()

    staged = tg.function(f, [tg.TensorSpec([None] * rank)] * 2)
    x, y = (X, Y) if rank == 2 else (X[0], Y[0])
    assert_close(staged(x, y), (np.where(y > 0, x * y, x), y[x > 0].mean()))
    assert not packs(staged)
    with pytest.raises(IndexError):
        staged(x, y[:1])


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_in_a_selected_element_is_raised(backend):
    staged = tg.function(lambda n: (2 ** n[n != 0]).sum(), backend=backend)
    assert staged(np.array([1, 0, 3])) == 10
    with pytest.raises(ValueError, match="negative"):
        staged(np.array([1, 0, -3]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_derivatives_and_batches(backend):
    def f(x):
        return x.at[x > 0].set(tg.log(x[x > 0])).sum() + tg.sqrt(x[x > 1]).sum()

    x = np.array([[-1.0, 0.0, 0.5, 4.0], [9.0, -2.0, 1.0, 0.0]])
    slopes = [[1, 1, 2, 0.5], [1 / 9 + 1 / 6, 1, 1, 1]]
    assert_close(tg.batch(tg.grad(f), backend=backend)(x), np.array(slopes))
    assert_close(tg.batch(f, backend=backend)(x), one_by_one(f, x))
