"""Each name of NumPy's and SciPy's that has a counterpart, against the real one."""

import ast
import linecache
import os
import types
import warnings
import zlib

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
from numpy_names.calls import (
    BAD,
    FIXED,
    GOOD,
    METHODS,
    NEED_SIZES,
    NUMBERS,
    RETURN_VIEWS,
    UNSPECIFIED,
)

import tigon as tg
from tigon.core import tree
from tigon.numpy_names import table
from tigon.numpy_names.common import NotCovered
from tigon.numpy_names.lookup import implementation
from tigon.ops.surface.numpy_counterparts import method_counterpart

EXHAUSTIVE = bool(os.environ.get("TIGON_EXHAUSTIVE"))
LIBRARIES = {
    "np": np,
    "linalg": scipy.linalg,
    "fft": scipy.fft,
    "special": scipy.special,
    "polynomial": np.polynomial.polynomial,
    "polyutils": np.polynomial.polyutils,
    "stride_tricks": np.lib.stride_tricks,
}
OPERANDS = NUMBERS | FIXED


def with_nan(x):
    spoilt = x.copy()
    spoilt.flat[min(1, x.size - 1)] = np.nan
    return spoilt


VARIANTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype(np.float32),
    "int64": lambda x: np.asarray(np.ceil(3 * x), np.int64),
    "int16": lambda x: np.asarray(np.ceil(3 * x), np.int16),
    "bool": lambda x: np.asarray(x > 0.5),
    "complex128": lambda x: np.asarray(x + 0.25j * np.sin(7 * x)),
    "nan": with_nan,
    "empty": lambda x: x[..., :0] if x.ndim else x,
}


# Older versions differ at poles, on empty arrays and in narrow dtypes. We follow the newer.
IS_CURRENT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
IS_CURRENT &= np.lib.NumpyVersion(scipy.__version__) >= "1.17.0"
if not IS_CURRENT:
    VARIANTS = {name: VARIANTS[name] for name in ("float64", "float32")}


class Ours:
    """A module or a ufunc whose functions are ours, with no host call to fall back on."""

    def __init__(self, real):
        self._real = real

    def __getattr__(self, name):
        found = getattr(self._real, name)
        return (
            Ours(found) if implementation(found) or isinstance(found, types.ModuleType) else found
        )

    @property
    def dtype(self):
        """So that a scalar type serves as a dtype too."""
        return np.dtype(self._real)

    def __call__(self, *args, **kwargs):
        return implementation(self._real)(*args, **kwargs)

    __getitem__ = __call__


def names_in(call):
    names = {node.id for node in ast.walk(ast.parse(call)) if isinstance(node, ast.Name)}
    return sorted(names & {*OPERANDS})


def define(call, libraries=LIBRARIES):
    """The call as a function of its arrays, with a source that staging can read."""
    source, name = f"def f({', '.join(names_in(call))}):\n    return {call}\n", f"<{call}>.py"
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), namespace := {"__name__": "calls", **libraries})
    return namespace["f"]


def define_ours(call):
    return define(call, {name: Ours(module) for name, module in LIBRARIES.items()})


def operands(call, variant="float64"):
    return [VARIANTS[variant](OPERANDS[n]) if n in NUMBERS else OPERANDS[n] for n in names_in(call)]


def outcome(f, arrays):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return f(*arrays)
        except Exception as error:
            return error


def reference(call, arrays):
    return outcome(define(call), [x[()] for x in arrays])


def assert_alike(got, expected, is_coarse=False):
    if isinstance(expected, Exception):
        kind = next(c for c in type(expected).__mro__ if not c.__name__.startswith(("_", "UFunc")))
        assert isinstance(got, kind), f"expected {expected!r}, got {got!r}"
        return
    if isinstance(got, Exception):
        raise got
    (ours, structure), (theirs, wanted) = tree.flatten(got), tree.flatten(expected)
    assert structure == wanted
    for a, b in zip(map(np.asarray, ours), map(np.asarray, theirs), strict=True):
        assert (a.dtype, a.shape) == (np.dtype("f4") if b.dtype == "f2" else b.dtype, b.shape)
        if b.dtype.kind in "fc":
            is_single = is_coarse or b.dtype.char in "fF"
            tolerance = 2e-3 if b.dtype == "f2" else 2e-4 if is_single else 1e-9
            np.testing.assert_allclose(a, b, tolerance, tolerance / 10)
        else:
            np.testing.assert_array_equal(a, b)


def sample(calls, one_in):
    """All of them in an exhaustive run, and otherwise a fixed few."""
    return [c for c in calls if EXHAUSTIVE or zlib.crc32(c.encode()) % one_in == 0]


def is_available(call):
    """Older versions of NumPy and SciPy lack some names."""
    if not IS_CURRENT and call.startswith("special.") and "z" in names_in(call):
        return False
    return not isinstance(reference(call, operands(call)), AttributeError)


CALLS = list(filter(is_available, GOOD))


def check_each_variant(call, compute):
    for variant in VARIANTS if {*names_in(call)} & {*NUMBERS} else ["float64"]:
        arrays = operands(call, variant)
        expected, got = reference(call, arrays), compute(arrays)
        if variant == "float64":
            assert not isinstance(expected, Exception), expected
        elif isinstance(got, NotCovered) or (call, variant) in UNSPECIFIED:
            continue
        try:
            assert_alike(got, expected, is_coarse=variant in ("float32", "int16"))
        except Exception as error:
            raise AssertionError(f"{variant}: {error}") from error


@pytest.mark.parametrize("call", CALLS)
def test_eagerly_in_each_dtype(call):
    f = define_ours(call)
    check_each_variant(call, lambda arrays: outcome(f, map(tg.asarray, arrays)))


@pytest.mark.parametrize("call", sample(CALLS, 20))
def test_staged_in_each_dtype(call):
    """What a counterpart does not cover is a host call here, so every case has an answer."""
    staged = tg.jit(define(call), backend="numpy")
    check_each_variant(call, lambda arrays: outcome(staged, [x[()] for x in arrays]))


@pytest.mark.parametrize("call", BAD)
def test_bad_input_raises_what_numpy_does(call):
    arrays = operands(call)
    expected = reference(call, arrays)
    assert isinstance(expected, Exception)
    assert_alike(outcome(define_ours(call), map(tg.asarray, arrays)), expected)
    assert_alike(outcome(tg.function(define(call), backend="numpy"), arrays), expected)


@pytest.mark.parametrize(
    "call",
    [
        "np.where(b, 300, np.int8(i))",
        "np.where(b, np.uint8(i), -1)",
        "np.linalg.cond(np.stack([m, m * np.nan]))",
        "np.interp(v[:0], v[:0], v[:0])",
        "linalg.lstsq(m.T * [1, 1, 0], m.T)[1]",
    ],
)
def test_where_releases_differ_the_installed_one_is_followed(call):
    arrays, staged = operands(call), tg.jit(define(call), backend="numpy")
    assert_alike(outcome(staged, arrays), reference(call, arrays))


def assert_is_compiled(staged):
    text = staged.explain()
    assert "def f(" in text and "host_call" not in text


def check_staged(call, **options):
    staged, arrays = tg.function(define(call), **options), operands(call)
    with warnings.catch_warnings(action="error", category=tg.RetracingWarning):
        assert_alike(staged(*map(tg.asarray, arrays)), reference(call, arrays))
    assert_is_compiled(staged)


@pytest.mark.parametrize("call", sample(CALLS, 3))
def test_under_jit_which_also_gives_numpys_own_types(call):
    compiled, arrays = tg.jit(define(call), backend="numpy"), [x[()] for x in operands(call)]
    got, expected = compiled(*arrays), reference(call, operands(call))
    assert_alike(got, expected)
    assert [*map(type, tree.flatten(got)[0])] == [*map(type, tree.flatten(expected)[0])]
    if not call.startswith(RETURN_VIEWS):
        assert_is_compiled(compiled)


@pytest.mark.parametrize("call", sample(CALLS, 30))
def test_in_native_code(call):
    check_staged(call, backend="native")


@pytest.mark.parametrize("call", [call for call in sample(CALLS, 5) if call not in NEED_SIZES])
def test_with_dimensions_that_are_known_only_at_run_time(call):
    signature = [tg.TensorSpec([None] * x.ndim, x.dtype) for x in operands(call)]
    check_staged(call, backend="numpy", input_signature=signature)


VARYING = [call for call in CALLS if {*names_in(call)} & {*NUMBERS} and "z" not in names_in(call)]


def nudged(call, step):
    """The arrays, moved along one fixed direction."""
    pairs = zip(names_in(call), operands(call), strict=True)
    return [x + step * np.cos(3 * x) if name in NUMBERS else x for name, x in pairs]


@pytest.mark.parametrize("call", sample(VARYING, 5))
def test_in_a_batch(call):
    members = [nudged(call, step) for step in (0, 1e-4)]
    axes = tuple(0 if name in NUMBERS else None for name in names_in(call))
    columns = zip(axes, zip(*members, strict=True), strict=True)
    given = [both[0] if axis is None else np.stack(both) for axis, both in columns]
    got = tg.batch(define(call), in_axes=axes, backend="numpy")(*map(tg.asarray, given))
    for n, arrays in enumerate(members):
        assert_alike(tg.tree_map(lambda y, n=n: y[n], got), reference(call, arrays))


def weighed(result):
    leaves = [y for y in map(tg.asarray, tree.flatten(result)[0]) if y.dtype.kind in "fc"]
    leaves = [tg.where(tg.isfinite(y), y, 0) for y in leaves]
    weights = [np.cos(1 + np.arange(np.prod(y.shape, dtype=int))).reshape(y.shape) for y in leaves]
    return sum((w * (y.real + y.imag)).sum() for w, y in zip(weights, leaves, strict=True))


@pytest.mark.parametrize("call", VARYING)
def test_the_gradient_agrees_with_finite_differences(call):
    f, step = define_ours(call), 1e-3 if "32" in call or "complex64" in call else 1e-6

    def along_the_direction(distance):
        pairs = zip(names_in(call), map(tg.asarray, operands(call)), strict=True)
        arrays = [x + distance * tg.cos(3 * x) if name in NUMBERS else x for name, x in pairs]
        return weighed(f(*arrays)) + 0 * distance

    above, below = (weighed(reference(call, nudged(call, s))) for s in (step, -step))
    slope = tg.grad(along_the_direction)(tg.asarray(0.0))
    np.testing.assert_allclose(slope, (above - below) / (2 * step), 1e-6 + step, 1e-6 + step)


class WithOurMethods(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        method = ast.parse(f"ours({node.func.attr!r})", mode="eval").body
        return ast.Call(method, [node.func.value, *node.args], node.keywords)


@pytest.mark.parametrize("call", METHODS)
def test_methods(call):
    ours = ast.unparse(WithOurMethods().visit(ast.parse(call)))
    f, arrays = define(ours, {"np": np, "ours": method_counterpart}), operands(call)
    assert_alike(f(*map(tg.asarray, arrays)), outcome(define(call), arrays))


def test_every_name_has_a_call():
    text = " ".join(GOOD)
    prefixes = {module.__name__: name for name, module in LIBRARIES.items()}
    for row in (row for rows in table.FAMILIES.values() for row in rows):
        prefix = prefixes.get(row.library) or row.library.replace("numpy", "np")
        for name, _ in row.pairs():
            assert f"{prefix}.{name}(" in text or f"{prefix}.{name}[" in text
    for name in (*table.METHODS_LIKE_FUNCTIONS, *table.OTHER_METHODS):
        assert f".{name}(" in " ".join(METHODS)


@pytest.mark.parametrize(
    "f",
    [
        np.poly1d([2, -1, 3]),
        np.polynomial.Polynomial([2, -1, 3], domain=[0, 5]),
        lambda x: np.polynomial.Polynomial(x)(x),
    ],
)
def test_polynomial_objects(f):
    assert_alike(tg.function(lambda x: f(x), backend="numpy")(NUMBERS["v"]), f(NUMBERS["v"]))
