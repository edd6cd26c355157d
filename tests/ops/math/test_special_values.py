"""Extreme values of every dtype: eager code agrees with NumPy, and compiled code with eager."""

import itertools
import operator

import mpmath
import numpy as np
import pytest
import scipy
from support import BACKENDS

import tigon as tg

DTYPES = list(tg.__array_namespace_info__().dtypes(kind=("bool", "integral", "real floating")))

_ALWAYS = ["add", "multiply", "maximum", "minimum", "equal", "less", "less_equal", "divide"]
_NUMBERS = ["subtract", "floor_divide", "remainder"]
_BITS = ["bitwise_and", "bitwise_or", "bitwise_xor"]
_SHIFTS = ["bitwise_left_shift", "bitwise_right_shift"]
BINARY = {
    "b": _ALWAYS + _BITS,
    "i": _ALWAYS + _NUMBERS + _BITS + _SHIFTS,
    "u": _ALWAYS + _NUMBERS + _BITS + _SHIFTS + ["pow"],
    "f": _ALWAYS + _NUMBERS + ["pow", "copysign", "nextafter", "logaddexp", "hypot", "atan2"],
}
UNARY = ["abs", "negative", "sign", "isnan", "isinf", "isfinite", "signbit", "round", "floor"]
FOLDS = ["max", "min", "argmax", "argmin", "any", "all", "sort"]


def extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype.startswith("float"):
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.5, 1, 2.5, 3, 2.0**31, 2.0**63, info.max, np.inf]
        return np.array([*sizes, *[-float(x) for x in sizes], np.nan], dtype)
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.bits, info.max - 1, info.max]
    return np.array([x for x in values if x >= info.min], dtype)


def everything(xp, a, b):
    results = {name: getattr(xp, name)(a, b) for name in BINARY[a.dtype.kind]}
    results |= {name: getattr(xp, name)(a) for name in UNARY if a.dtype.kind != "b"}
    pairs = xp.stack([a, b], axis=1)
    return results | {name: getattr(xp, name)(pairs, axis=1) for name in FOLDS}


def assert_agree(got, expected):
    for name, b in expected.items():
        a, b = np.asarray(got[name]), np.asarray(b)
        assert a.dtype == b.dtype, name
        if b.dtype.kind == "f" and name not in ("nextafter", "copysign"):
            np.testing.assert_allclose(a, b, rtol=8 * np.finfo(b.dtype).eps, err_msg=name)
        else:
            np.testing.assert_array_equal(a, b, err_msg=name)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pair_of_extremes(dtype):
    a, b = np.array(list(itertools.product(extremes(dtype), repeat=2))).T
    with np.errstate(all="ignore"):
        expected = everything(np, a, b)
    assert_agree(everything(tg, tg.asarray(a), tg.asarray(b)), expected)
    assert_agree(tg.function(lambda a, b: everything(tg, a, b))(a, b), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_conversions_compile_to_what_eager_code_does(dtype):
    def convert(x):
        return {target: tg.astype(x, target) for target in [*DTYPES, "complex64"]}

    assert_agree(tg.function(convert)(extremes(dtype)), convert(extremes(dtype)))


def test_floats_saturate_as_integers():
    assert tg.astype(tg.asarray([np.nan, 1e9, -np.inf, -3.7]), tg.int8).tolist() == [
        0,
        127,
        -128,
        -3,
    ]


@pytest.mark.parametrize("compare", [operator.eq, operator.lt, operator.ge])
def test_integers_are_compared_by_value(compare):
    signed, unsigned = extremes("int64"), np.array([0, 2**63 - 1, 2**63, 2**64 - 1], "uint64")
    expected = [[compare(a, b) for b in unsigned.tolist()] for a in signed.tolist()]
    for run in (compare, tg.function(lambda a, b: compare(a, b))):
        assert run(tg.asarray(signed)[:, None], tg.asarray(unsigned)).tolist() == expected
    for values, number in itertools.product((signed, unsigned), (-1, 2**63, -(2**70))):
        expected = [compare(x, number) for x in values.tolist()]
        assert compare(tg.asarray(values), number).tolist() == expected


_POINTS = np.concatenate(
    [
        np.random.default_rng(0).uniform(-12, 27, 300),
        np.random.default_rng(1).uniform(-1, 1, 100),
        [1e-300, 1e-9, 1 - 1e-15, 1 + 1e-9, 2 - 1e-9, 1e8, 1e200],
    ]
)
_EDGES = np.array([0, 1, 2, -1, -3, 40, -40, np.inf, np.nan])


@pytest.mark.parametrize("backend", [None, "native"])
@pytest.mark.parametrize(
    "name, reference, absolute",
    [
        ("erf", scipy.special.erf, 0),
        ("erfc", np.vectorize(lambda x: float(mpmath.erfc(x)) if not x > 99 else 0.0), 1e-307),
        ("erfinv", scipy.special.erfinv, 0),
        ("lgamma", np.vectorize(lambda x: _lgamma(x)), 0),
        ("digamma", scipy.special.digamma, 1e-14),
    ],
)
def test_special_functions_keep_their_digits(name, reference, absolute, backend):
    f, x = getattr(tg.special, name), np.concatenate([_POINTS, _EDGES])
    got = np.asarray(tg.function(lambda x: f(x))(x) if backend else f(x))
    # Reflection cancels digits near the zeros on the negative axis.
    allowed = 1e-14 * abs(got) + np.where((x < 0) & (name == "lgamma"), 1e-14, absolute)
    with np.errstate(all="ignore"):
        expected = reference(x)
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        wrong = ~(same | (np.isfinite(got) & (abs(got - expected) <= allowed)))
    assert x[wrong].tolist() == []


def _lgamma(x):
    if not np.isfinite(x) or (x <= 0 and x == int(x)):
        return scipy.special.gammaln(x)
    with mpmath.workdps(40):
        return float(mpmath.re(mpmath.loggamma(x)))


def test_higher_derivatives_of_lgamma():
    f = tg.special.lgamma
    for order in range(5):
        f = tg.grad(f)
        for x in (0.01, 1.5, 300.0, -2.3):
            assert float(f(x)) == pytest.approx(float(mpmath.polygamma(order, x)), rel=1e-12)


def test_the_gradient_of_a_product_survives_underflow_and_zeros():
    assert tg.grad(tg.prod)(tg.asarray([1e-200, 1e-200])).tolist() == [1e-200, 1e-200]
    f = lambda t: tg.prod(tg.stack([t] * 5))  # noqa: E731
    for _ in range(5):
        f = tg.grad(f)
    assert float(f(0.0)) == 120


def test_gradients_where_a_naive_formula_gives_nan():
    zeros, eye = tg.zeros(3), tg.eye(3)
    assert tg.grad(tg.linalg.vector_norm)(zeros).tolist() == [0, 0, 0]
    assert tg.grad(lambda x: abs(x * 1j).sum())(zeros).tolist() == [0, 0, 0]
    for values in (lambda a: tg.linalg.eigh(a)[0], lambda a: tg.linalg.svd(a).S):
        np.testing.assert_allclose(tg.grad(lambda a, f=values: f(a).sum())(eye), eye)
    masked = tg.asarray([0.0, -np.inf])
    assert tg.grad(tg.special.logsumexp)(masked).tolist() == [1, 0]
    assert tg.grad(tg.nn.softmax_cross_entropy)(masked, [1, 0]).tolist() == [0, 0]
    assert float(tg.special.logsumexp(tg.full(2, -np.inf))) == -np.inf


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_idle_member_cannot_make_a_host_call_raise(backend):
    def safely(a):
        if a[0, 0] > 0:
            return tg.linalg.inv(a) + tg.linalg.cholesky(a) + tg.random.poisson((), 1e-30 * a[0, 0])
        return a

    scales = np.array([4, 0, -1, np.nan, 1])[:, None, None]
    expected = np.array([2.25, 0, -1, np.nan, 2])[:, None, None] * np.eye(2)
    np.testing.assert_allclose(tg.batch(safely, backend=backend)(scales * np.eye(2)), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_saves_complex_values_for_its_gradient(backend):
    def escape(x):
        z = c = tg.stack([x * (0.3 + 0.4j), x * 0.1j])
        while abs(z[0]) < 2:
            z = z * z + c
        return abs(z).sum()

    xs = np.linspace(1.5, 3, 6)
    expected = [float(tg.grad(escape)(x)) for x in xs]
    np.testing.assert_allclose(tg.batch(tg.grad(escape), backend=backend)(xs), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_nested_batches_of_sorts_and_factorisations(backend):
    def f(table, x):
        return tg.searchsorted(tg.sort(table), x), tg.linalg.det(tg.outer(table, table) + x)

    rng = np.random.default_rng(0)
    tables, xs = rng.normal(size=(5, 2)), rng.normal(size=6)
    got = tg.batch(tg.batch(f, (0, None), backend=backend), (None, 0), backend=backend)(tables, xs)
    expected = np.array([[[float(y) for y in f(table, x)] for table in tables] for x in xs])
    np.testing.assert_allclose(np.stack(got, -1), expected, atol=1e-12)
