"""The last 128 bits of an array, alone in a wide vector, keep both their halves."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg

MASK = np.array([True, False, True])[:, None]


def mixed(z, w):
    real = tg.astype(tg.real(z), z.dtype)
    return tg.where(MASK, real, 0j) + tg.where(~MASK, z + z, 0j), tg.where(MASK, z, w + w) - z


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("columns", [57, 58, 65])
def test_the_last_of_a_row(dtype, columns):
    parts = np.random.default_rng(0).normal(size=(2, 3, columns))
    z, w = (parts[0] + 1j * parts[1]).astype(dtype), np.array(1 + 2j, dtype)
    assert_close(tg.function(mixed)(z, w), mixed(tg.asarray(z), tg.asarray(w)), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "int64", "complex64", "float32"])
@pytest.mark.parametrize("shape", [(33, 2), (17, 2), (41, 4), (3, 34), (146,), (5, 2)], ids=str)
def test_a_choice_that_is_used_twice(dtype, shape):
    def f(x, mask, row):
        chosen, flipped = tg.where(mask ^ (row > 0), 2, x), tg.where(mask, x, tg.flip(x, axis=-1))
        return chosen * chosen, (flipped * flipped)[..., :2]

    x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    args = x, np.zeros(shape, bool), np.zeros(shape[-1])
    assert_close(tg.function(f)(*args), f(*map(tg.asarray, args)))
