"""The table's rows for elementwise functions, creation, rearranging, reductions and indexing."""

import numpy as np
from ops.cases import case, changed, cplx, expression, flags, index, positive, real, whole

import tigon as tg

SOME = ("small", "large", "single")
ORDINARY = ("small", "large")

_ANALYTIC = "exp expm1 sin cos tan atan sinh cosh tanh asinh negative positive square reciprocal"
_RESTRICTED = {
    **dict.fromkeys(["log", "log1p", "log2", "log10", "sqrt"], positive()),
    **dict.fromkeys(["asin", "acos", "atanh"], real("mn", -0.9, 0.9)),
    "acosh": real("mn", 1.2, 4),
    "tan": real("mn", -1.3, 1.3),
    "reciprocal": positive(),
}
_UNARY = dict.fromkeys(_ANALYTIC.split(), real()) | _RESTRICTED
_PIECEWISE = ["abs", "sign", "round", "real", "imag", "conj", "isnan", "isinf", "isfinite"]
_BINARY = [
    "add",
    "subtract",
    "multiply",
    "atan2",
    "hypot",
    "logaddexp",
    "maximum",
    "minimum",
    "copysign",
    "nextafter",
]
_COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

ELEMENTWISE = [
    *[case(name, arg) for name, arg in _UNARY.items()],
    *[case(f"{name} complex", cplx(), only=["small"]) for name in _UNARY],
    *[case(name, real()) for name in [*_PIECEWISE, "floor", "ceil", "trunc", "signbit"]],
    *[case(f"{name} complex", cplx(), only=ORDINARY) for name in _PIECEWISE],
    *[case(name, real(), real("n")) for name in _BINARY],
    *[case(name, real("m1"), positive("n")) for name in ("divide", "floor_divide", "remainder")],
    case("pow", positive(), real("m1")),
    expression("pow by literals", lambda x: (x**2, x**3, x**4, x**0.5, x**-1, 2**x), positive()),
    *[
        case(f"{name} complex", cplx(), cplx("n"), only=ORDINARY)
        for name in ("add", "subtract", "multiply", "divide", "pow", "equal")
    ],
    case("multiply mixed", cplx(dtype="complex64"), real("n"), order=0),
    *[case(name, whole(low=-1, high=2), whole("n", -1, 2, "int8")) for name in _COMPARISONS],
    *[case(f"logical_{name}", flags(), whole("n", 0, 3)) for name in ("and", "or", "xor")],
    case("logical_not", flags()),
    *[case(f"bitwise_{name}", whole(), whole("n")) for name in ("and", "or", "xor")],
    *[case(f"bitwise_{way}_shift", whole(), whole("n", 0, 9)) for way in ("left", "right")],
    case("bitwise_invert", whole(dtype="uint8")),
    case("clip", real(), real("n", -2, -0.5), real("", 0.5, 1)),
    case("where", flags(), real("n"), real("m1")),
    case("where complex", flags(), cplx("n"), real("m1")),
    case("astype", real(), call=lambda f, x: (f(x, tg.complex128), f(x, tg.int8), f(x, tg.bool))),
    case("astype narrower", cplx(), call=lambda f, x: (f(x, tg.complex64), f(x, tg.bool)), order=0),
    case("stop_gradient", real(), like=lambda x: x, order=0),
]

CREATION = [
    case("asarray", real("n"), call=lambda f, x: f([x, 2 * x])),
    case("from_dlpack", real()),
    *[case(name, real(), call=lambda f, x: f(x.shape)) for name in ("zeros", "ones")],
    case("empty", real(), call=lambda f, x: f(x.shape), like=np.zeros_like),
    case("full", real(), real(""), call=lambda f, x, value: f(x.shape, value)),
    *[case(name, whole()) for name in ("zeros_like", "ones_like")],
    case("empty_like", whole(), like=np.zeros_like),
    case("full_like", real(), real("")),
    case(
        "arange", real(), call=lambda f, x: (f(x.shape[0]), f(x.shape[1], -3, -2), f(0.5, x.size))
    ),
    case("arange by value", whole("", 0, 9), ragged=True),
    case("linspace", real(""), real("k"), real("n"), call=lambda f, a, b, x: f(a, b, x.shape[0])),
    case("eye", real(), call=lambda f, x: f(*x.shape, k=1)),
    case("tril", real("kmn"), k=-1),
    case("triu", flags(), k=1),
    case("meshgrid", real("k"), real("m"), real("n")),
]


def _pad(mode):
    widths = ((0, 2), (6, 1))
    return case(f"pad {mode}", real(), call=lambda f, x: f(x, widths, mode), only=SOME)


REARRANGING = [
    case("reshape", real("kmn"), call=lambda f, x: f(x, (-1, x.shape[0]))),
    case("expand_dims", real(), axis=(0, -1)),
    case("squeeze", real("m1n"), axis=1),
    case("permute_dims", real("kmn"), axes=(2, 0, 1)),
    case("permute_dims complex", cplx("kmn"), axes=(1, 2, 0)),
    case("permute_dims bool", flags("kmn"), axes=(1, 2, 0)),
    case("moveaxis", real("kmn"), call=lambda f, x: f(x, (0, 1), (-1, 0))),
    case("matrix_transpose", whole("kmn", dtype="int16")),
    case("broadcast_to", real("m1"), real("kmn"), call=lambda f, x, y: f(x, y.shape)),
    case("broadcast_arrays", real("m1"), whole("k1n")),
    case("concat", real(), whole("mk"), call=lambda f, x, y: f([x, y, x], axis=1)),
    case("concat flat", cplx(), real("k"), call=lambda f, x, y: f([x, y], axis=None)),
    case("stack", real(), real(), call=lambda f, x, y: f([x, y], axis=1)),
    case("unstack", real("m3n"), axis=1),
    case("flip", real("kmn"), axis=(0, 2)),
    case("roll", real(), call=lambda f, x: (f(x, 5), f(x, (-1, 2), axis=(0, 1)))),
    case("roll by value", real(), whole(""), axis=1),
    case("repeat", real(), call=lambda f, x: (f(x, 2), f(x, 3, axis=0))),
    case("repeat by value", real(), whole("n", 0, 3), axis=1, ragged=True),
    case("tile", real(), call=lambda f, x: f(x, (2, 1, 3))),
    case("diff", real(), real("m2"), call=lambda f, x, y: f(x, n=2, prepend=y, append=1.0)),
    case("diff bool", flags(), axis=0),
    case("pad", real(), call=lambda f, x: f(x, (1, 2), constant_values=3)),
    case("pad one width each", real(), call=lambda f, x: f(x, [[n] for n in range(x.ndim)] or 1)),
    *map(_pad, ["edge", "reflect", "symmetric", "wrap"]),
]


def _each_way(f, x):
    return f(x), f(x, axis=0), f(x, axis=-1, keepdims=True)


_WITH_ZEROS = changed(real("mk"), lambda x: np.where(abs(x) < 1, 0, x))

REDUCTIONS = [
    *[case(name, real(), call=_each_way) for name in ("sum", "max", "min", "mean", "var", "std")],
    *[case(name, whole(), call=_each_way) for name in ("argmax", "argmin", "count_nonzero")],
    *[case(f"{name} int8", whole(dtype="int8"), call=_each_way) for name in ("sum", "prod", "max")],
    *[case(name, flags("mk"), call=_each_way) for name in ("any", "all", "min bool", "sum bool")],
    case("prod", real("mn", 0.7, 1.3), call=_each_way),
    case("prod with zeros", _WITH_ZEROS, axis=1),
    *[case(f"{name} complex", cplx("kmn"), axis=(0, 2)) for name in ("sum", "mean", "var")],
    case("prod complex", cplx(), axis=0),
    case("sum float32", real("kmn", 0, 1, "float32"), axis=(0, 1), order=0),
    case("var unbiased", real("3n"), axis=0, correction=1),
    case("cumulative_sum", real("kmn"), axis=1, include_initial=True),
    case("cumulative_sum last", whole(dtype="uint8"), axis=-1),
    case("cumulative_prod", _WITH_ZEROS, axis=1),
    case("cumulative_prod complex", cplx(), axis=0, include_initial=True),
]


def _descending(x):
    return np.argsort(-x, axis=0, stable=True)


def _unique(*parts):
    def reference(x):
        found = np.unique(x, return_index=True, return_inverse=True, return_counts=True)
        return tuple(found[part] for part in parts)

    return reference


SEARCHING = [
    case("sort", real()),
    case("sort descending", real(), axis=0, descending=True, like=lambda x: -np.sort(-x, 0)),
    case("argsort", whole(), stable=True),
    case("argsort descending", whole(), axis=0, descending=True, like=_descending),
    case("searchsorted", changed(whole("n"), np.sort), whole("km"), side="right"),
    case("nonzero", flags("kmn"), ragged=True),
    case("isin", whole("km"), whole("n")),
    case("unique_values", whole(), like=_unique(0), ragged=True),
    case("unique_counts", whole(), like=_unique(0, 3), ragged=True),
    case("unique_inverse", real(), like=_unique(0, 2), ragged=True),
    case("unique_all", whole(), like=_unique(0, 1, 2, 3), ragged=True),
]

_MASK = np.array([True, False, True])

# Each gives a key from the index arguments that follow it.
_KEYS = {
    "integers": (lambda: (-1, 0),),
    "slices": (lambda: np.s_[::-1, 1:, -3:40:2],),
    "new axes": (lambda: np.s_[None, ..., 0, None, ::-2],),
    "a scalar": (lambda i: np.s_[:, i], index("", "m")),
    "rows": (lambda i: i, index("n2", "k")),
    "columns": (lambda i: (..., i), index("k", "n")),
    "adjoining arrays": (lambda i, j: np.s_[1:, i, j], index("k1", "m"), index("3", "n")),
    "arrays apart": (lambda i, j: np.s_[i, ::2, None, j], index("m", "k"), index("m", "n")),
    "an array and an integer": (lambda j: np.s_[0, :, j], index("2", "n")),
    "a list": (lambda: np.s_[:, [0, -1, 0]],),
    "true": (lambda: np.s_[:, True, 0],),
}
_RAGGED_KEYS = {
    "a mask": (lambda mask: mask, flags("km")),
    "a later mask": (lambda mask: np.s_[::2, :, mask], flags("n")),
    "a scalar mask": (lambda mask: (..., mask), flags("")),
    "bounds": (lambda i, j: np.s_[:, i:, j::-2], whole(""), whole("")),
}


def _updates(x, key):
    return 1 + x[key] * x[key]


def _set(x, key, values):
    result = x.copy()
    result[key] = values
    return result


def _add(x, key, values):
    result = x.copy()
    np.add.at(result, key, np.broadcast_to(values, x[key].shape).copy())
    return result


def _indexing(name, key, *indices):
    def ours(x, *indices):
        chosen = key(*indices)
        return x.at[chosen].set(_updates(x, chosen)), x.at[chosen].add(_updates(x, chosen))

    def reference(x, *indices):
        chosen = key(*indices)
        return _set(x, chosen, _updates(x, chosen)), _add(x, chosen, _updates(x, chosen))

    args, ragged = (real("kmn"), *indices), name in _RAGGED_KEYS
    yield expression(f"[] {name}", lambda x, *i: x[key(*i)], *args, ragged=ragged)
    yield expression(f".at {name}", ours, *args, like=reference)


INDEXING = [
    *[row for name, key in (_KEYS | _RAGGED_KEYS).items() for row in _indexing(name, *key)],
    expression("[] a fixed mask", lambda x: x[:, _MASK], real("m3")),
    expression("[] complex", lambda x, i: x[i, ::-1], cplx(), index("k", "m")),
    expression(
        ".at repeated",
        lambda x, i, y: x.at[i].set(y),
        *(real("kn"), index("m", "k"), real("mn")),
        like=_set,
    ),
    expression(
        ".at complex",
        lambda x, i, y: x.at[i].add(y),
        *(cplx("k"), index("mn", "k"), cplx("n")),
        like=_add,
    ),
    expression(
        ".at one number",
        lambda x, mask, y: x.at[mask].set(y),
        *(real("kmn"), flags("km"), real("")),
        like=_set,
    ),
    case("take", real(), index("k2", "n"), axis=1),
    case("take_along_axis", real("kmn"), index("1k1", "m"), axis=1),
]

ROWS = ELEMENTWISE + CREATION + REARRANGING + REDUCTIONS + SEARCHING + INDEXING
