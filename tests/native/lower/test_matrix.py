"""The matrix kernels against NumPy, on shapes that leave ragged edges at every level."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check, compiled_for, plan_for_vectors_of
from tigon.backends.native.lower.matrix import blocking, products
from tigon.ops.linalg.products import dot


def operands(formula, sizes, dtype):
    """Small integers, whose products and sums are exact in any order."""
    rng = np.random.default_rng(0)
    terms = formula.split("->")[0].split(",")
    return [rng.integers(-4, 5, [sizes[c] for c in term]).astype(dtype) for term in terms]


def contraction(formula):
    left, right, out = (tuple(map(ord, term)) for term in formula.replace("->", ",").split(","))
    return lambda a, b: dot(a, b, (left, right, out))


PRODUCTS = [
    ("mk,kn->mn", {"m": 67, "k": 301, "n": 283}, "float32"),
    ("mk,nk->mn", {"m": 13, "k": 259, "n": 37}, "float32"),
    ("km,kn->mn", {"m": 101, "k": 263, "n": 99}, "float64"),
    ("km,nk->nm", {"m": 29, "k": 7, "n": 530}, "float64"),
    ("km,kn->mn", {"m": 25, "k": 20_001, "n": 9}, "float32"),
    ("mk,kn->mn", {"m": 1001, "k": 25, "n": 3}, "float32"),
    ("bmk,bnk->bmn", {"b": 5, "m": 9, "k": 11, "n": 19}, "float32"),
    ("mbk,kbn->bmn", {"b": 3, "m": 15, "k": 6, "n": 17}, "float64"),
    ("amk,kn->man", {"a": 4, "m": 7, "k": 10, "n": 21}, "float32"),
    ("jmk,knj->mn", {"j": 37, "m": 11, "k": 9, "n": 18}, "float32"),
    ("mkb,knb->mnb", {"b": 11, "m": 5, "k": 13, "n": 7}, "float32"),
    ("k,kn->n", {"k": 300, "n": 77}, "float32"),
    ("mk,k->m", {"m": 301, "k": 25}, "float64"),
    ("m,n->mn", {"m": 45, "n": 35}, "float32"),
    ("mk,kn->mn", {"m": 9, "k": 14, "n": 21}, "int32"),
]


@pytest.mark.parametrize(("formula", "sizes", "dtype"), PRODUCTS)
def test_static_shapes(formula, sizes, dtype):
    a, b = operands(formula, sizes, dtype)
    got = tg.function(contraction(formula))(a, b)
    np.testing.assert_array_equal(got, np.einsum(formula, a, b), strict=True)


@pytest.mark.parametrize("formula", ["mk,kn->mn", "km,nk->mn", "bmk,bkn->bmn", "jmk,knj->mn"])
def test_run_time_shapes(formula):
    terms = formula.split("->")[0].split(",")
    staged = tg.function(
        contraction(formula), [tg.TensorSpec([None] * len(term), "float32") for term in terms]
    )
    rng = np.random.default_rng(1)
    for _ in range(25):
        sizes = {c: rng.choice([0, 1, 2, 7, 16, 49, 271]) for c in "mkn"}
        sizes |= {c: rng.integers(4) for c in "bj"}
        a, b = operands(formula, sizes, "float32")
        np.testing.assert_array_equal(staged(a, b), np.einsum(formula, a, b), strict=True)


def test_run_time_depth_that_threads_share():
    specs = [tg.TensorSpec([None, n], "float32") for n in (40, 35)]
    staged = tg.function(contraction("km,kn->mn"), specs)
    for depth in (0, 5, 300, 3001):
        a, b = operands("km,kn->mn", {"m": 40, "k": depth, "n": 35}, "float32")
        np.testing.assert_array_equal(staged(a, b), a.T @ b)


@pytest.mark.parametrize("width", [16, 64])
def test_tiles_of_other_hosts(width, monkeypatch):
    plan_for_vectors_of(monkeypatch, width)
    for formula, sizes, dtype in PRODUCTS[1:3]:
        a, b = operands(formula, sizes, dtype)
        got = tg.function(contraction(formula))(a, b)
        np.testing.assert_array_equal(got, np.einsum(formula, a, b))


def test_padding_of_a_tile_spreads_no_nan():
    a, b = operands("mk,nk->mn", {"m": 13, "k": 9, "n": 11}, "float32")
    a[-1, 0], b[-1, -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = np.einsum("mk,nk->mn", a, b)
    np.testing.assert_array_equal(tg.function(contraction("mk,nk->mn"))(a, b), expected)


@pytest.mark.parametrize(
    "shapes", [((301,), (301, 1003)), ((2, 1000), (1000, 4099)), ((13, 999), (999, 4099))]
)
def test_few_rows_times_a_matrix_that_is_streamed(shapes):
    check(lambda y, a: [y @ a, tg.tanh(y @ a / 1000)], *shapes, tolerance=1e-9)
    check(lambda y, a: y @ a, *shapes, open_axes=(0,), tolerance=1e-9)


def test_a_computed_matrix_times_a_vector_is_one_loop():
    def f(a, x):
        return [(2 * a + 1) @ x]

    check(f, (50, 70), (70,))
    planned = compiled_for(f, np.ones((50, 70)), np.ones(70)).library.entry
    groups = [str(node.attrs["group"]) for node in planned.nodes if "group" in node.attrs]
    assert groups == ["multiply add multiply sum"]


@pytest.mark.parametrize("open_axes", [False, True])
@pytest.mark.parametrize(
    ("f", "is_halved"),
    [
        (lambda x: x @ x.T, True),
        (lambda x: x.T @ x, True),
        (lambda x: (x @ x.T) * 2 - x[:, :1], True),
        (lambda x: x[:, :1] + x.T @ x, True),
        (lambda x: x @ x, False),
        (lambda x: x[:-1] @ x[1:].T, False),
    ],
)
def test_half_of_a_symmetric_product_is_copied(f, is_halved, open_axes, monkeypatch):
    mirrored, mirror = [], products.mirror
    monkeypatch.setattr(products, "mirror", lambda *args: mirrored.append(mirror(*args)))
    monkeypatch.setattr(blocking, "_MAX_COLUMNS", 64)
    signature = [tg.TensorSpec([None, None], tg.float64)] if open_axes else None
    compiled = tg.function(f, signature)
    for size in (301, 70, 1) if open_axes else (301,):
        (x,) = operands("mn->", {"m": size, "n": size}, "float64")
        np.testing.assert_array_equal(compiled(tg.asarray(x)), f(x))
    assert bool(mirrored) == is_halved


@pytest.mark.parametrize(("rows", "columns"), [(400, 430), (430, 400)])
def test_a_product_of_which_a_part_is_symmetric(rows, columns):
    def f(x):
        return x[:, :rows].T @ x[:, :columns]

    (x,) = operands("mn->", {"m": 260, "n": 430}, "float64")
    np.testing.assert_array_equal(tg.function(f)(x), f(x))
