"""Norms at the ends of a dtype's range, and long sums, against higher precision."""

import numpy as np
import pytest

import tigon as tg

MODES = pytest.mark.parametrize("stage", [lambda f: f, lambda f: tg.function(f, backend="numpy")])


@MODES
@pytest.mark.parametrize("order", [2, 3, -2, 1.5])
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float64", 1e290)])
def test_norms_and_their_gradients_at_any_scale(stage, order, dtype, size):
    row, scales = np.array([3.0, -4.0]), np.array([size, 1, 1 / size])
    x, norm = (scales[:, None] * row).astype(dtype), np.linalg.norm(row, order)

    def norms(x):
        return tg.linalg.vector_norm(x, axis=1, ord=order)

    np.testing.assert_allclose(stage(norms)(x), scales * norm, 1e-6)
    slope = np.sign(row) * (abs(row) / norm) ** (order - 1)
    np.testing.assert_allclose(stage(tg.grad(lambda x: norms(x).sum()))(x), [slope] * 3, 1e-5)


@MODES
def test_norms_of_special_values(stage):
    x = np.array([[0, 0], [np.inf, 1], [np.nan, 1], [3e30j, 4e30]], np.complex64)
    norms = stage(lambda x: tg.linalg.vector_norm(abs(x), axis=1))(x)
    np.testing.assert_allclose(norms, [0, np.inf, np.nan, 5e30], 1e-6)
    np.testing.assert_allclose(stage(tg.linalg.matrix_norm)(x[3:]), 5e30, 1e-6)
    assert stage(tg.linalg.vector_norm)(np.zeros(0)) == 0


@MODES
@pytest.mark.parametrize(
    ("shape", "axis"), [((1_000_003, 2), 0), ((2, 500_001, 2), 1), ((100, 100, 100, 2), (0, 1, 2))]
)
def test_long_means_in_single_precision(stage, shape, axis):
    x = np.random.default_rng(0).uniform(250, 320, shape).astype(np.float32)
    mean = stage(lambda x: tg.mean(x, axis))(x)
    assert mean.dtype == np.float32
    np.testing.assert_allclose(mean, x.mean(axis, np.float64), 3e-6)
