"""The table's rows for products, linear algebra, Fourier transforms and special functions."""

import numpy as np
import scipy
from ops.array_rows import ORDINARY, SOME
from ops.cases import case, changed, cplx, definite, flags, invertible, positive, real, whole


def _einsum(subscripts, *args):
    return case(f"einsum {subscripts}", *args, call=lambda f, *xs: f(subscripts, *xs))


PRODUCTS = [
    case("matmul", real("km"), real("mn")),
    case("matmul vectors", real("m"), real(), real("n"), call=lambda f, u, a, v: f(u, f(a, v))),
    case("matmul stacks", real("21km"), real("kmn")),
    case("matmul complex", cplx("km"), cplx("mn")),
    case("matmul int8", whole("km", dtype="int8"), whole("mn", dtype="int8")),
    case("matmul bool", flags("mk"), flags("kn")),
    case("outer", real("m"), real("n")),
    case("vecdot", cplx("kmn"), real("m1"), axis=-2),
    case("tensordot", real("kmn"), real("n2k"), axes=([0, 2], [2, 0])),
    _einsum("ij,jk,k->i", real("km"), real("mn"), real("n")),
    _einsum("i...i,j...", real("mkm"), real("n1")),
    _einsum("ijk->ki", real("kmn")),
    case("linalg.matmul", real("km"), real("m")),
    case("linalg.outer", real("m"), whole("n")),
    case("linalg.vecdot", real(), real("n")),
    case("linalg.tensordot", real("kmn"), real("mn")),
    case("linalg.matrix_transpose", real()),
    case("linalg.cross", real("m3n"), real("31"), axis=-2),
    case("linalg.diagonal", real("kmn"), offset=2),
    case("linalg.trace", real("kmn"), offset=-1),
]


def _projectors(columns):
    """What vectors stand for, whatever their signs and phases."""
    return columns[..., None, :] * (columns.real - 1j * columns.imag)[..., None, :, :]


def _eigen(f, a):
    values, vectors = f(a)
    return values + 0j, _projectors(vectors)


def _svd(f, a):
    u, s, vh = f(a, full_matrices=False)
    return s, u[..., None, :] * vh.mT[..., None, :, :]


def _full_svd(f, a):
    u, _, vh = f(a)
    return _projectors(u)[..., a.shape[1] :].sum(-1), _projectors(vh.mT)[..., a.shape[0] :].sum(-1)


def _complete_qr(f, a):
    q, r = f(a, mode="complete")
    return q[:, : a.shape[1]], _projectors(q)[..., a.shape[1] :].sum(-1), r


def _norms(*orders, **options):
    return lambda f, x: [f(x, ord=order, **options) for order in orders]


def _for_kind(make, kind):
    square = invertible(make("2mm"))
    return [
        case(f"linalg.solve {kind}", square, make("mn")),
        case(f"linalg.inv {kind}", square),
        case(f"linalg.det {kind}", make("mkk")),
        case(f"linalg.slogdet {kind}", square),
        case(f"linalg.cholesky {kind}", definite(make("2mm"))),
        case(f"linalg.eigh {kind}", make("mkk"), call=_eigen),
        case(f"linalg.eigvalsh {kind}", make("2mm")),
        case(f"linalg.eig {kind}", make("kk"), call=_eigen),
        case(f"linalg.qr {kind} wide", make("2mn")),
        case(f"linalg.qr {kind} tall", make("nk"), call=_complete_qr, only=ORDINARY),
        case(f"linalg.svd {kind} wide", make("2kn"), call=_svd),
        case(f"linalg.svd {kind} square", make("kk"), call=_svd),
        case(f"linalg.svd {kind} full", make("mk"), call=_full_svd),
        case(f"linalg.svdvals {kind}", make("2mn")),
        case(f"linalg.pinv {kind}", make("2mn"), rtol=1e-9),
        case(f"linalg.vector_norm {kind}", make("mn"), call=_norms(2, 1, 0, 3, np.inf, axis=0)),
    ]


LINEAR_ALGEBRA = [
    *_for_kind(real, "real"),
    *_for_kind(cplx, "complex"),
    case("linalg.solve vector", invertible(real("kmm")), real("m")),
    case("linalg.det singular", changed(real("33"), lambda a: a * [1, 1, 0]), order=1),
    case("linalg.cholesky upper", definite(cplx("mm")), upper=True),
    case("linalg.eigvals", real("kk"), call=lambda f, a: f(a) + 0j),
    case("linalg.expm", real("2kk"), like=scipy.linalg.expm, only=ORDINARY),
    case("linalg.sqrtm", definite(real("kk")), like=scipy.linalg.sqrtm, only=ORDINARY),
    case("linalg.polar", invertible(real("kk")), like=scipy.linalg.polar, only=ORDINARY),
    case("linalg.matrix_power", invertible(real("mm")), call=lambda f, a: (f(a, 0), f(a, -3))),
    case("linalg.matrix_rank", real("2mk"), real("kn"), call=lambda f, a, b: f(a @ b), only=SOME),
    case("linalg.matrix_norm", real("2mn"), call=_norms("fro", "nuc", 1, 2, np.inf)),
    case("linalg.matrix_norm least", real(), call=_norms(-1, -2, -np.inf, keepdims=True)),
]


def _lengths(f, x):
    return f(x), f(x, n=5, axis=0, norm="ortho"), f(x, n=2, norm="forward")


def _several_axes(f, x):
    return f(x), f(x, s=(3, 4), axes=(2, 0), norm="ortho")


FOURIER = [
    *[
        case(f"fft.{f}", cplx(), call=_lengths, only=ORDINARY)
        for f in ("fft", "ifft", "irfft", "hfft")
    ],
    *[case(f"fft.{f}", real(), call=_lengths, only=SOME) for f in ("rfft", "ihfft")],
    *[
        case(f"fft.{f}", cplx("kmn"), call=_several_axes, only=ORDINARY)
        for f in ("fftn", "ifftn", "irfftn")
    ],
    case("fft.rfftn", real("kmn"), call=_several_axes, only=SOME),
    case("fft.fft empty", cplx(), only=["small", "no rows", "no columns"]),
    case("fft.rfft float32", real(dtype="float32"), order=0),
    *[case(f"fft.{f}", real()) for f in ("fftshift", "ifftshift")],
    *[
        case(
            f"fft.{f}", real("m"), positive(""), call=lambda f, x, d: f(x.shape[0], d=d), only=SOME
        )
        for f in ("fftfreq", "rfftfreq")
    ],
]

# Away from the poles at the integers.
_WIDE = changed(real("mn", -6, 30), lambda x: np.floor(x) + 0.2 + 0.6 * (x % 1))

SPECIAL = [
    *[
        case(f"special.{f}", real("mn", -4, 4), like=scipy)
        for f in ("erf", "erfc", "expit", "ndtr")
    ],
    case("special.erfinv", real("mn", -0.95, 0.95), like=scipy),
    case("special.ndtri", real("mn", 0.02, 0.98), like=scipy),
    *[case(f"special.{f}", real("mn", -30, 30), like=scipy) for f in ("log_ndtr", "i0e", "i1e")],
    case("special.betaln", real("mn", 0.3, 20), real("n", 0.3, 20), like=scipy),
    case("special.gammainc", real("mn", 0.3, 12), real("n", 0.3, 6), like=scipy),
    case("special.logit", real("mn", 0.05, 0.95), like=scipy),
    case("special.lgamma", _WIDE, like=scipy.special.gammaln),
    case("special.digamma", _WIDE, like=scipy),
    case("special.xlogy", changed(real(), np.trunc), positive("n"), like=scipy),
    case("special.logsumexp", real("kmn", 700, 720), axis=(0, 2), like=scipy, only=SOME),
]

LINEAR_ALGEBRA += [
    case(
        "linalg.solve_triangular",
        invertible(real("kmm")),
        real("mn"),
        like=lambda a, b: np.linalg.solve(np.tril(a), b),
    ),
    case(
        "linalg.cholesky_solve",
        invertible(real("mm")),
        real("m"),
        upper=True,
        like=lambda a, b: np.linalg.solve(np.triu(a).T @ np.triu(a), b),
    ),
]

ROWS = PRODUCTS + LINEAR_ALGEBRA + FOURIER + SPECIAL
