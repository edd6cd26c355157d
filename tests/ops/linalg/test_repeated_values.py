"""Derivatives where eigenvalues or singular values repeat, against SciPy's functions."""

import numpy as np
import pytest
from scipy import linalg

import tigon as tg

rng = np.random.default_rng(0)
Q, W, D = np.linalg.qr(rng.normal(size=(3, 3)))[0], *rng.normal(size=(2, 3, 3))
REPEATED = Q @ np.diag([1.0, 1, 4]) @ Q.T
FUNCTIONS = {
    "expm": (tg.linalg.expm, linalg.expm),
    "sqrtm": (tg.linalg.sqrtm, linalg.sqrtm),
    "rotation": (lambda a: tg.linalg.polar(a).U, lambda a: linalg.polar(a)[0]),
    "stretch": (lambda a: tg.linalg.polar(a).P, lambda a: linalg.polar(a)[1]),
}
EACH = pytest.mark.parametrize(("ours", "theirs"), FUNCTIONS.values(), ids=FUNCTIONS)


def staged(f):
    return tg.function(f, backend="numpy")


@EACH
def test_values(ours, theirs):
    noise = rng.normal(size=(2, 3, 3))
    stack = np.array([REPEATED, 20 * REPEATED, 1e-6 * REPEATED, 4 * np.eye(3) + noise[0]])
    expected = np.array([theirs(a) for a in stack])
    open_sizes = tg.function(ours, [tg.TensorSpec((None, None, None), float)], backend="numpy")
    for f in (ours, open_sizes, tg.batch(ours, backend="numpy")):
        np.testing.assert_allclose(f(stack), expected, 1e-11, 1e-13)
    np.testing.assert_allclose(ours(REPEATED + 1j * noise[1]), theirs(REPEATED + 1j * noise[1]))
    single = ours(REPEATED.astype("float32"))
    np.testing.assert_allclose(single, theirs(REPEATED).astype("float32"), 1e-4, 1e-5, strict=True)
    assert ours(np.zeros((0, 0))).shape == (0, 0)


@EACH
def test_first_and_second_derivatives(ours, theirs):
    def along(t, a):
        return (ours(a + t * D) * W).sum()

    slope = tg.grad(along)
    ways = [(slope, tg.grad(slope)), (staged(slope), staged(tg.jacfwd(slope)))]
    for a in (REPEATED, np.eye(3)):
        low, middle, high = ((theirs(a + t * D) * W).sum() for t in (-1e-4, 0, 1e-4))
        for first, second in ways:
            zero = tg.asarray(0.0)
            np.testing.assert_allclose(first(zero, a), (high - low) / 2e-4, 1e-6)
            np.testing.assert_allclose(second(zero, a), (high - 2 * middle + low) / 1e-8, 1e-4)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_polar_of_a_rectangle(shape):
    a = rng.normal(size=shape)
    for ours, theirs in zip(tg.linalg.polar(a), linalg.polar(a), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


def test_square_roots_that_are_hard_or_do_not_exist():
    roots = np.array([1e-5, 1e-2, 1])
    found = tg.linalg.sqrtm(Q * roots**2 @ Q.T)
    np.testing.assert_allclose(found, Q * roots @ Q.T, atol=1e-9)
    for a in (np.diag([-2.0, 1, 3]), np.diag([0.0, 1])):
        with pytest.raises(tg.linalg.LinAlgError):
            tg.linalg.sqrtm(a)


def root_by_eigh(a):
    values, vectors = tg.linalg.eigh(a)
    return (vectors * tg.sqrt(values) @ vectors.T * W).sum()


def rotation_by_svd(a):
    u, _, vh = tg.linalg.svd(a)
    return (u @ vh * W).sum()


@pytest.mark.parametrize("stage", [lambda f: f, staged])
def test_vectors_of_values_that_are_equal_up_to_rounding(stage):
    for f in (root_by_eigh, rotation_by_svd):
        assert not np.isfinite(stage(tg.grad(f))(REPEATED).numpy()).all()
    squares = tg.grad(lambda a: (tg.linalg.svd(a).S ** 2).sum())
    np.testing.assert_allclose(stage(squares)(REPEATED), 2 * REPEATED)
    squares = tg.grad(lambda a: (tg.linalg.eigh((a + a.T) / 2).eigenvalues ** 2).sum())
    np.testing.assert_allclose(stage(squares)(REPEATED), 2 * REPEATED)

    def leading(a):  # This vector's value stands apart.
        return tg.linalg.eigh(a).eigenvectors[0, -1] ** 2

    slope = (leading(REPEATED + 1e-6 * D) - leading(REPEATED - 1e-6 * D)) / 2e-6
    np.testing.assert_allclose((stage(tg.grad(leading))(REPEATED) * D).sum(), slope, 1e-6)
