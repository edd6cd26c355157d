"""`x.at[key].max`, `min` and `multiply`, against `ufunc.at`."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg

UFUNCS = {"max": np.maximum, "min": np.minimum, "multiply": np.multiply}
X = np.random.default_rng(0).normal(size=(4, 3))
ROWS = np.array([2, 0, 2, -2, 3, 0])
KEYS = [
    ROWS,
    (ROWS, ROWS % 3),
    (slice(1, None), [1, 1]),
    (2, 1),
    slice(None, None, 2),
    X > 0,
    ROWS[:0],
]


def values_for(key):
    return np.random.default_rng(1).normal(size=X[key].shape)


def expected(name, x, key, values):
    UFUNCS[name].at(x := np.array(x), key, values)
    return x


@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize("key", KEYS)
def test_every_value_counts(name, key):
    def f(x, values):
        return getattr(tg.asarray(x).at[key], name)(values)

    values = values_for(key)
    assert_close(
        [f(X, values), tg.function(f, backend="numpy")(X, values)],
        [expected(name, X, key, values)] * 2,
    )
    assert_close(f(np.int8(9 * X), 3), expected(name, np.int8(9 * X), key, 3))
    assert_close(f(X, np.nan), expected(name, X, key, np.nan))
    for total, at in (
        (lambda x: (f(x, values) * X).sum(), X),
        (lambda v: (f(X, v) * X).sum(), values),
    ):
        assert_close(tg.grad(total)(at), finite_difference(total, at), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("backend", BACKENDS)
def test_in_a_batch(backend):
    def f(x, index):
        return x.at[index].max(x[0]).at[index].multiply(2.0)

    indices = np.array([[0, 0, 1], [2, 1, 0], [1, 1, 1], [2, 0, 2]])
    assert_close(tg.batch(f, backend=backend)(X, indices), one_by_one(f, X, indices))


def test_bad_input():
    with pytest.raises(IndexError):
        tg.zeros(3).at[[0, 3]].max(1)
    with pytest.raises(TypeError, match="cannot store float64"):
        tg.zeros(3, int).at[[0]].multiply(0.5)
