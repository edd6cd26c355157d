"""A complex number that fills a vector alone keeps both its parts."""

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
