"""Ops that the simplifier drops leave every value as it was, the sign of a zero too."""

import numpy as np
import pytest
from support import BACKENDS

import tigon as tg


@pytest.mark.parametrize("backend", BACKENDS)
def test_subtracting_zero_and_masking_with_false(backend):
    def f(x):
        return x - 0.0, x - -0.0, (x > 0) & False

    x = np.array([0.0, -0.0, 1.5, -np.inf])
    for got, expected in zip(tg.function(f, backend=backend)(x), f(x), strict=True):
        assert got.numpy().tobytes() == expected.tobytes()
