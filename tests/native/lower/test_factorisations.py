"""Factorisations in native code give LAPACK's values, signs and errors, and call no Python."""

import itertools

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import before_fusion, compiled_for
from tigon.backends.native.lower.expansion.stacks import stack_last
from tigon.backends.native.lower.kernels import small_eigh, small_matrices
from tigon.graph.ir import all_nodes
from tigon.ops.linalg import screening

OPS = {
    "solve": lambda la, a: la.solve(a, a[..., ::-1] + 1),
    "inv": lambda la, a: la.inv(a),
    "det": lambda la, a: la.det(a),
    "slogdet": lambda la, a: la.slogdet(a),
    "cholesky": lambda la, a: la.cholesky(a),
    "qr": lambda la, a: la.qr(a),
    "eigh": lambda la, a: la.eigh(a),
    "eigvalsh": lambda la, a: la.eigvalsh(a),
    "svd": lambda la, a: la.svd(a, full_matrices=False),
    "complete_qr": lambda la, a: la.qr(a, "complete"),
    "svdvals": lambda la, a: la.svdvals(a),
    "pinv": lambda la, a: la.pinv(a),
    "eig": lambda la, a: [x + 0j for x in la.eig(a)],
}
ACROSS_LANES = ["solve", "inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh"]


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def matrices(name, shape, dtype="float64"):
    rng = np.random.default_rng(0)
    a = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        a = a + 1j * rng.standard_normal(shape)
    if name == "cholesky":
        a = a @ a.conj().mT + np.eye(shape[-1]) + np.triu(a, 1)  # The upper triangle is not read.
    return a.astype(dtype)


def native(name, a, open_axes=()):
    run = compiled_for(lambda x: listed(OPS[name](tg.linalg, x)), a, open_axes=open_axes)
    assert not run.host_calls
    return lambda x: run([x])


def assert_as_numpy(name, run, a, tolerance=1e-9):
    try:
        with np.errstate(all="ignore"):
            expected = listed(OPS[name](np.linalg, a))
    except np.linalg.LinAlgError as error:
        with pytest.raises(np.linalg.LinAlgError, match=str(error)):
            run(a)
        return
    for got, wanted in zip(run(a), expected, strict=True):
        assert got.dtype == wanted.dtype and got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=str(a))


@pytest.mark.parametrize("name", ACROSS_LANES)
@pytest.mark.parametrize("shape", [(2, 3, 2, 2), (2001, 4, 4)])
def test_small_matrices(name, shape):
    a = matrices(name, shape)
    assert_as_numpy(name, native(name, a), a)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("solve", (5, 12, 12)), ("det", (7, 7)), ("cholesky", (3, 8, 8)), ("eigh", (2000, 6, 6))]
    + [("complete_qr", (2, 20, 7))]
    + [("qr", shape) for shape in [(6, 2), (9, 3, 5), (12, 7), (2, 7, 13)]],
)
def test_other_shapes(name, shape):
    a = matrices(name, shape)
    assert_as_numpy(name, native(name, a), a)


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_run_time_sizes_go_to_lapack(name, dtype):
    run = native(name, matrices(name, (1, 1, 1), dtype), open_axes=(0, 1, 2))
    for shape in [(3, 1, 1), (200, 3, 3), (2, 20, 20), (0, 2, 2), (2, 0, 0)]:
        assert_as_numpy(name, run, matrices(name, shape, dtype), 1e-4)


def special_matrices(size):
    """Singular ones, ties and zeros of every kind; and then extreme numbers in each place."""
    rng = np.random.default_rng(1)
    yield from rng.integers(-2, 3, (300, size, size)).astype(float)
    for factor in rng.integers(-3, 4, (100, size, size - 1)) / 7:
        yield factor @ factor.T
        yield (factor @ factor.T + np.eye(size))[rng.integers(0, size, size)]
    for diagonal in rng.integers(-1, 3, (20, size)):
        yield np.diag(diagonal.astype(float))
    regular = matrices("cholesky", (size, size))
    yield from (regular * scale for scale in (1e-300, 1e-160, 1e160, 1e300))
    for place, value in itertools.product(np.ndindex(size, size), (np.nan, np.inf, -np.inf)):
        changed = regular.copy()
        changed[place] = value
        yield changed


@pytest.mark.parametrize("name", ACROSS_LANES)
@pytest.mark.parametrize("size", [2, 3])
def test_errors_signs_and_special_values_are_lapacks(name, size):
    run = native(name, np.eye(size))
    for a in special_matrices(size):
        assert_as_numpy(name, run, a)


@pytest.mark.parametrize("name", ["slogdet", "qr", "eigh"])
def test_a_stack_in_which_some_are_in_doubt(name):
    a = np.array([x for x in special_matrices(3) if np.isfinite(x).all()][:-4])
    assert_as_numpy(name, native(name, a, open_axes=(0,)), a)


@pytest.mark.parametrize(
    "op", [small_matrices.lu_p, small_matrices.cholesky_p, small_matrices.qr_p, small_eigh.eigh_p]
)
def test_ordinary_matrices_and_the_identity_are_seldom_in_doubt(op):
    a = np.concatenate([np.eye(4)[None], matrices("cholesky", (1000, 4, 4))])
    (doubt,) = compiled_for(lambda x: op(stack_last(x, 2))[-1:], a)([a])
    assert not doubt[0] and doubt.mean() < 0.05


def test_members_that_do_not_solve_may_hold_singular_matrices():
    def member(a, b):
        return tg.linalg.solve(a, b) if a[0, 0] > 0 else b

    a, b = matrices("solve", (50, 3, 3)), np.random.default_rng(1).standard_normal((50, 3))
    a[a[:, 0, 0] <= 0] = 0
    expected = [np.linalg.solve(x, y) if x[0, 0] > 0 else y for x, y in zip(a, b, strict=True)]
    np.testing.assert_allclose(tg.batch(member)(a, b), expected, rtol=1e-9)
    a[7] = 1
    with pytest.raises(np.linalg.LinAlgError, match="Singular matrix"):
        tg.batch(member)(a, b)


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize("size", [3, 12])
def test_members_that_share_a_matrix(backend, size):
    a, b = matrices("solve", (size, size)), matrices("solve", (37, size, 2))
    solved = tg.batch(lambda columns: tg.linalg.solve(a, columns), backend=backend)(b)
    np.testing.assert_allclose(solved, np.linalg.solve(a, b), rtol=1e-9)


def test_solves_with_one_matrix_share_its_factors():
    def twice(a):
        return [tg.linalg.solve(a, tg.linalg.solve(a, a[0] + 1))]

    planned = before_fusion(compiled_for(twice, np.eye(3))._function)
    assert [node.primitive for node in all_nodes(planned)].count(small_matrices.lu_p) == 1


@pytest.mark.parametrize("name", ["cholesky", "inv"])
def test_screening_asks_python_only_about_doubtful_matrices(name, monkeypatch):
    def factor(a):
        with screening.failing_as_nan():
            return OPS[name](tg.linalg, a)

    asked, test = [], screening.can_factorise_p._kernel
    monkeypatch.setattr(
        screening.can_factorise_p, "_kernel", lambda a, name: asked.append(a) or test(a, name=name)
    )
    a = matrices(name, (20, 3, 3))
    expected, each, alone = OPS[name](np.linalg, a), tg.batch(factor), tg.function(factor)
    np.testing.assert_allclose(each(a), expected, 1e-9)
    np.testing.assert_allclose(alone(a[3]), expected[3], 1e-9)
    assert not asked
    a[3], expected[3] = 0, np.nan
    np.testing.assert_allclose(each(a), expected, 1e-9)
    assert np.isnan(alone(a[3]).numpy()).all()
