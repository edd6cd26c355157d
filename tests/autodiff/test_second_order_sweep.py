"""Every differentiable function, alone and squared, to second order at its special points.

Away from kinks, no derivative is finite and wrong. The reference is mpmath, by differences that
are taken with hundreds of digits.
"""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
from ops.test_table import ROWS, is_differentiable

import tigon as tg

DIGITS, STEP = 150, mp.mpf(10) ** -45
FAR = 1000  # Beyond this, a function is taken to change on the scale of its argument.
EPS = np.finfo(float).eps
linalg, nn, special = tg.linalg, tg.nn, tg.special


def both_signs(*sizes):
    return [sign * size for size in sizes for sign in (1, -1)]


SMALL = [0, *both_signs(1e-9, 0.5)]
MODERATE = [*SMALL, *both_signs(1, 20)]
EXPONENTS = [*MODERATE, *both_signs(300, 800)]
EVERYWHERE = [*MODERATE, *both_signs(1e9, 1e90)]
POSITIVE = [0, 1e-12, 1, 2, 30, 1e9, 1e90]
UNIT = [*SMALL, *both_signs(1 - 1e-9, 1)]
PROBABILITIES = [0, 1e-20, 0.07, 0.25, 0.5, 0.75, 1 - 1e-9, 1]


def off_zero(points):
    return [x for x in points if x]


def pairs(first, second):
    return list(itertools.product(first, second))


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def logsumexp(*xs):
    return mp.log(mp.fsum(map(mp.exp, xs)))


def length(*xs):
    return mp.sqrt(mp.fsum(x * x for x in xs))


def variance(*xs):
    return mp.fsum((x - mp.fsum(xs) / len(xs)) ** 2 for x in xs) / len(xs)


def of_vector(f):
    return lambda *xs: f(tg.stack(xs))


def of_matrix(f):
    """Of a symmetric matrix, given by its lower triangle."""
    return lambda a, b, c: f(tg.stack([a, b, b, c]).reshape((2, 2)))


def determinant(a, b, c):
    return a * c - b * b


def eigenvalues(a, b, c):
    return [(a + c) / 2 + sign * length((a - c) / 2, b) for sign in (-1, 1)]


def matrix_function(f):
    """The element below the diagonal is a divided difference."""

    def element(a, b, c):
        low, high = eigenvalues(a, b, c)
        return b and b * (f(high) - f(low)) / (high - low)

    return element


def trace_function(f):
    return lambda *entries: sum(map(f, eigenvalues(*entries)))


def spectral(decompose):
    """The same as `matrix_function(exp)`, by way of the vectors."""

    def element(a):
        values, vectors = decompose(a)
        return tg.real(((vectors * tg.exp(values)) @ linalg.inv(vectors))[1, 0])

    return element


VECTORS = [(0, 0, 0), (1, 1, 1), (0, 2, 0), (1, 0, 3), (2, 2, -1)]
LOGITS = [*VECTORS, (700, 700, 0), (-800, -800, -801), (30, 0, -30)]
CONDITION = 1e6
ILL_CONDITIONED = (1, 0, 1 / CONDITION)
DEFINITE = [(1, 0, 1), (2, 1e-17, 2), (2, 0, 3), (2, 1, 2), ILL_CONDITIONED]
SYMMETRIC = [*DEFINITE, (0, 0, 0), (1, 1, 1), (1, 0, -1)]
SIDES = [0, 1, -1, 2]

SWEEP = {
    "negative": (tg.negative, lambda x: -x, MODERATE),
    "square": (tg.square, lambda x: x * x, MODERATE),
    "reciprocal": (tg.reciprocal, lambda x: 1 / x, off_zero(EVERYWHERE)),
    "abs": (tg.abs, abs, off_zero(EVERYWHERE)),
    "sqrt": (tg.sqrt, mp.sqrt, POSITIVE),
    "exp": (tg.exp, mp.exp, EXPONENTS),
    "expm1": (tg.expm1, mp.expm1, EXPONENTS),
    "log": (tg.log, mp.log, POSITIVE),
    "log2": (tg.log2, lambda x: mp.log(x, 2), POSITIVE),
    "log10": (tg.log10, mp.log10, POSITIVE),
    "log1p": (tg.log1p, mp.log1p, [-1, -1 + 1e-9, *POSITIVE]),
    **{f: (getattr(tg, f), getattr(mp, f), [*MODERATE, np.pi / 2]) for f in ("sin", "cos", "tan")},
    **{f: (getattr(tg, f), getattr(mp, f), EXPONENTS) for f in ("sinh", "cosh", "tanh")},
    **{f: (getattr(tg, f), getattr(mp, f), UNIT) for f in ("asin", "acos", "atanh")},
    **{f: (getattr(tg, f), getattr(mp, f), EVERYWHERE) for f in ("atan", "asinh")},
    "acosh": (tg.acosh, mp.acosh, [1, 1 + 1e-9, 2, 1e9, 1e90]),
    "add": (tg.add, lambda a, b: a + b, pairs(SIDES, SIDES)),
    "subtract": (tg.subtract, lambda a, b: a - b, pairs(SIDES, SIDES)),
    "multiply": (tg.multiply, lambda a, b: a * b, pairs(SIDES, SIDES)),
    "divide": (tg.divide, lambda a, b: a / b, pairs(SIDES, [1, -2, 1e-12, 1e90])),
    "remainder": (tg.remainder, lambda a, b: a % b, [(0.5, 2), (-7, 3), (7, -3)]),
    "copysign": (tg.copysign, lambda a, b: abs(a) * mp.sign(b), [(1, -1), (-2, -2)]),
    "maximum": (tg.maximum, max, [(0, -1), (0, 1), (1e90, 1)]),
    "minimum": (tg.minimum, min, [(0, -1), (0, 1), (1e90, 1)]),
    "clip": (lambda x: tg.clip(x, -1, 1), lambda x: max(-1, min(x, 1)), [0, 2, -2]),
    "pow": (tg.pow, mp.power, [*pairs([1e-9, 1, 2], [0, 0.5, 1, 2, -1]), (0, 2.5), (0, 3)]),
    **{
        f"pow {n}": (lambda x, n=n: x ** tg.asarray(n), lambda x, n=n: x**n, POSITIVE[:-1])
        for n in (0.0, 1 / 3, 0.5, 1.0, 1.5, 2.0, 3.0)
    },
    "hypot": (tg.hypot, length, [*pairs(SIDES, SIDES), (1e90, 1e90), (1e-12, 0)]),
    "atan2": (tg.atan2, mp.atan2, [(0, 1), (1, 0), (1, 1), (1e90, 1), (1e-9, -1)]),
    "logaddexp": (tg.logaddexp, logsumexp, [(0, 0), (800, 800), (-800, -801), (0, 40)]),
    "special.erf": (special.erf, mp.erf, MODERATE),
    "special.erfc": (special.erfc, mp.erfc, MODERATE),
    "special.erfinv": (special.erfinv, mp.erfinv, UNIT),
    "special.ndtr": (special.ndtr, mp.ncdf, MODERATE),
    "special.log_ndtr": (
        special.log_ndtr,
        lambda x: mp.log(mp.ncdf(x)),
        [*MODERATE, -12, -40, -1e9],
    ),
    "special.ndtri": (special.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), PROBABILITIES),
    "special.expit": (special.expit, sigmoid, EXPONENTS),
    "special.logit": (special.logit, lambda p: mp.log(p / (1 - p)), PROBABILITIES),
    "special.lgamma": (special.lgamma, lambda x: mp.loggamma(x).real, [*POSITIVE, -0.5, -2 + 1e-9]),
    "special.digamma": (special.digamma, mp.digamma, [*POSITIVE[1:], -0.5, -2 + 1e-9]),
    "special.i0e": (
        special.i0e,
        lambda x: mp.besseli(0, x) * mp.exp(-abs(x)),
        [1e-9, -1, 25, 26, -1e9],
    ),
    "special.i1e": (
        special.i1e,
        lambda x: mp.besseli(1, x) * mp.exp(-abs(x)),
        [1e-9, -1, 25, 26, -1e9],
    ),
    "special.betaln": (
        special.betaln,
        lambda a, b: mp.log(mp.beta(a, b)),
        [(1, 1), (1e-9, 2), (10, 10), (2, 1e9), (1e9, 1e9)],
    ),
    "special.gammainc": (
        special.gammainc,
        lambda a, x: 1 - mp.gammainc(a, x, regularized=True),
        [(1, 0), (3, 0), (0.5, 1e-9), (2, 2), (3, 3), (1e-6, 1), (1.5, 40), (40, 9)],
    ),
    "special.xlogy": (special.xlogy, lambda a, b: a * mp.log(b), pairs(SIDES, [1e-12, 1, 1e90])),
    "special.logsumexp": (of_vector(special.logsumexp), logsumexp, LOGITS),
    "nn.relu": (nn.relu, lambda x: max(x, 0), off_zero(MODERATE)),
    "nn.leaky_relu": (nn.leaky_relu, lambda x: max(x, x / 100), off_zero(MODERATE)),
    "nn.elu": (nn.elu, lambda x: x if x > 0 else mp.expm1(x), off_zero(EXPONENTS)),
    "nn.sigmoid": (nn.sigmoid, sigmoid, EXPONENTS),
    "nn.softplus": (nn.softplus, softplus, EXPONENTS),
    "nn.log_sigmoid": (nn.log_sigmoid, lambda x: -softplus(-x), EXPONENTS),
    "nn.silu": (nn.silu, lambda x: x * sigmoid(x), EXPONENTS),
    "nn.gelu": (nn.gelu, lambda x: x * mp.ncdf(x), EXPONENTS),
    "nn.softmax": (
        of_vector(lambda x: nn.softmax(x)[0]),
        lambda *xs: mp.exp(xs[0] - logsumexp(*xs)),
        LOGITS,
    ),
    "nn.log_softmax": (
        of_vector(lambda x: nn.log_softmax(x)[1]),
        lambda *xs: xs[1] - logsumexp(*xs),
        LOGITS,
    ),
    "nn.softmax_cross_entropy": (
        lambda a, b, p: nn.softmax_cross_entropy(tg.stack([a, b]), tg.stack([p, 1 - p])),
        lambda a, b, p: logsumexp(a, b) - p * a - (1 - p) * b,
        [(0, 0, 0), (0, 0, 1), (-800, 800, 1), (3, 3, 0.5)],
    ),
    "nn.sparse_softmax_cross_entropy": (
        of_vector(lambda x: nn.sparse_softmax_cross_entropy(x, 2)),
        lambda *xs: logsumexp(*xs) - xs[2],
        LOGITS,
    ),
    "nn.sigmoid_cross_entropy": (
        nn.sigmoid_cross_entropy,
        lambda z, p: softplus(z) - p * z,
        pairs([0, 3, -800], [0, 0.5, 1]),
    ),
    "nn.layer_norm": (
        of_vector(lambda x: nn.layer_norm(x, epsilon=0.25)[0]),
        lambda *xs: (xs[0] - sum(xs) / 3) / mp.sqrt(variance(*xs) + 0.25),
        VECTORS,
    ),
    "nn.rms_norm": (
        of_vector(lambda x: nn.rms_norm(x, epsilon=0.25)[0]),
        lambda *xs: xs[0] / mp.sqrt(length(*xs) ** 2 / 3 + 0.25),
        VECTORS,
    ),
    "prod": (of_vector(tg.prod), lambda *xs: mp.fprod(xs), VECTORS),
    "cumulative_prod": (
        of_vector(lambda x: tg.cumulative_prod(x).sum()),
        lambda a, b, c: a + a * b + a * b * c,
        VECTORS,
    ),
    "max": (of_vector(tg.max), max, [(0, 2, 0), (0, -1, -1)]),
    "min": (of_vector(tg.min), min, [(0, -2, 0), (0, 1, 1)]),
    "sort": (
        of_vector(lambda x: tg.sort(x) @ tg.asarray([1.0, 1, 3])),
        lambda *xs: sum(xs) + 2 * max(xs),
        [(0, 2, 0), (1, 0, 3)],
    ),
    "var": (of_vector(tg.var), variance, VECTORS),
    "std": (of_vector(tg.std), lambda *xs: mp.sqrt(variance(*xs)), VECTORS),
    "abs of complex": (lambda a, b: abs(a + 1j * b), length, pairs(SIDES, SIDES)),
    "linalg.vector_norm": (of_vector(linalg.vector_norm), length, [*VECTORS, (1e90, 1e90, 0)]),
    "linalg.vector_norm 4": (
        of_vector(lambda x: linalg.vector_norm(x, ord=4)),
        lambda *xs: mp.root(sum(x**4 for x in xs), 4),
        VECTORS[1:],
    ),
    "linalg.matrix_norm": (
        of_matrix(linalg.matrix_norm),
        lambda a, b, c: length(a, b, b, c),
        SYMMETRIC,
    ),
    "linalg.matrix_norm nuc": (
        of_matrix(lambda a: linalg.matrix_norm(a, ord="nuc")),
        lambda a, b, c: a + c,
        DEFINITE,
    ),
    "linalg.det": (of_matrix(linalg.det), determinant, SYMMETRIC),
    "linalg.slogdet": (
        of_matrix(lambda a: linalg.slogdet(a)[1]),
        lambda *a: mp.log(determinant(*a)),
        DEFINITE,
    ),
    **{
        f"linalg.{name}": (of_matrix(lambda a, f=f: f(a)[1, 0]), matrix_function(exact), points)
        for name, f, exact, points in [
            ("inv", linalg.inv, lambda x: 1 / x, DEFINITE),
            ("pinv", linalg.pinv, lambda x: 1 / x, DEFINITE[:-1]),
            ("solve", lambda a: linalg.solve(a + tg.eye(2), a), lambda x: x / (x + 1), DEFINITE),
            (
                "cholesky_solve",
                lambda a: linalg.cholesky_solve(linalg.cholesky(a), a @ a),
                abs,
                DEFINITE[:-1],
            ),
            ("matrix_power", lambda a: linalg.matrix_power(a, 3), lambda x: x**3, SYMMETRIC),
            ("expm", linalg.expm, mp.exp, SYMMETRIC),
            ("sqrtm", linalg.sqrtm, mp.sqrt, DEFINITE),
            ("polar", lambda a: linalg.polar(a)[1], abs, DEFINITE),
        ]
    },
    "linalg.cholesky": (
        of_matrix(lambda a: linalg.cholesky(a)[1, 1]),
        lambda a, b, c: mp.sqrt(c - b * b / a),
        DEFINITE,
    ),
    "linalg.solve_triangular": (
        of_matrix(lambda a: linalg.solve_triangular(a, tg.ones(2))[1]),
        lambda a, b, c: (1 - b / a) / c,
        DEFINITE,
    ),
    "nn.batch_norm": (
        of_vector(lambda x: nn.batch_norm(x[:, None], epsilon=0.25)[0, 0]),
        lambda *xs: (xs[0] - sum(xs) / 3) / mp.sqrt(variance(*xs) + 0.25),
        VECTORS,
    ),
    "linalg.qr": (
        of_matrix(lambda a: abs(linalg.qr(a)[1][1, 1])),
        lambda a, b, c: determinant(a, b, c) / length(a, b),
        DEFINITE,
    ),
    "linalg.eigvalsh": (
        of_matrix(lambda a: tg.exp(linalg.eigvalsh(a)).sum()),
        trace_function(mp.exp),
        SYMMETRIC,
    ),
    "linalg.eigvals": (
        of_matrix(lambda a: tg.real(tg.exp(linalg.eigvals(a)).sum())),
        trace_function(mp.exp),
        SYMMETRIC,
    ),
    "linalg.svdvals": (
        of_matrix(lambda a: (linalg.svdvals(a) ** 4).sum()),
        trace_function(lambda x: x**4),
        SYMMETRIC,
    ),
    "linalg.eigh": (of_matrix(spectral(linalg.eigh)), matrix_function(mp.exp), SYMMETRIC),
    "linalg.eig": (of_matrix(spectral(linalg.eig)), matrix_function(mp.exp), SYMMETRIC),
    "linalg.svd": (
        of_matrix(spectral(lambda a: linalg.svd(a)[1::-1])),
        matrix_function(mp.exp),
        DEFINITE,
    ),
}

KINKS = {"hypot", "std", "abs of complex", "linalg.vector_norm", "linalg.matrix_norm"}
"""Where these are zero they have a kink, but their squares are smooth."""


DIRECTION = np.array([1.0, 0.625, -0.375])
BOUNDED_ABOVE = [f for _, f, points in SWEEP.values() if points in (UNIT, PROBABILITIES)]


def exact_derivatives(f, point):
    """For `f` and its square: the value, the gradient, and the Hessian times `DIRECTION`.

    The differences are one-sided, so that they hold at the edge of a domain.
    """
    side = -1 if point == [1] and f in BOUNDED_ABOVE else 1
    steps = [side * STEP * max(1, abs(x)) for x in point]
    along = min(steps, key=abs)

    @functools.cache
    def at(axis, is_ahead):
        moved = [x + is_ahead * along * u for x, u in zip(point, DIRECTION.tolist(), strict=False)]
        try:
            return mp.re(f(*[x + (n == axis) * steps[n] for n, x in enumerate(moved)]))
        except (ZeroDivisionError, ValueError):
            return mp.inf

    for power in (1, 2):
        here, ahead = (
            np.array(
                [(at(n, flag) ** power - at(None, flag) ** power) / h for n, h in enumerate(steps)]
            )
            for flag in (0, 1)
        )
        yield (
            float(at(None, 0) ** power),
            here.astype(float),
            ((ahead - here) / along).astype(float),
        )


def derivatives(f, x, u):
    """Each order in both modes: as vectors from reverse mode, and along `u` from forward mode."""

    def forward(f):
        return lambda x: tg.jvp(f, [x], [u])[1]

    gradient, forward_over_reverse = tg.jvp(tg.grad(f), [x], [u])
    slope, curvature = tg.jvp(forward(f), [x], [u])
    reverse_over_reverse = tg.grad(lambda x: tg.grad(f)(x) @ u)(x)
    return [gradient, slope], [forward_over_reverse, reverse_over_reverse, curvature]


@pytest.mark.parametrize("name", SWEEP)
@np.errstate(all="ignore")
def test_no_derivative_is_finite_and_wrong(name):
    ours, reference, points = SWEEP[name]
    wrong, finite = [], 0
    for point in points:
        x = np.atleast_1d(point).astype(float)
        u = DIRECTION[: len(x)]
        rounding = EPS * (CONDITION if point is ILL_CONDITIONED else 1)
        with mp.workdps(DIGITS):
            exact = list(exact_derivatives(reference, list(map(mp.mpf, x.tolist()))))
        for power, (value, *expected) in enumerate(exact, 1):
            if name in KINKS and power == 1 and value == 0:
                continue
            try:
                found = derivatives(lambda x, n=power: ours(*x) ** n, tg.asarray(x), tg.asarray(u))
            except np.linalg.LinAlgError:
                continue
            for order, (results, right) in enumerate(zip(found, expected, strict=True), 1):
                # What the rounding of the value, or of the largest entry, would hide.
                sizes = np.array(
                    [value / (abs(x).min() if abs(x).min() > FAR else 1) ** order, *right]
                )
                noise = 1000 * EPS * abs(sizes[np.isfinite(sizes)]).max(initial=0) + rounding
                for got in map(np.asarray, results):
                    goal = right if got.ndim else right @ u
                    is_right = np.isfinite(goal) & (abs(got - goal) <= 1e-6 * abs(goal) + noise)
                    finite += np.isfinite(got).all()
                    if (np.isfinite(got) & ~is_right).any():
                        wrong.append((point, power, order, got.tolist(), goal.tolist()))
    assert wrong == []
    assert finite >= 3 * len(points)


# Linear in each operand, piece by piece. So are the Fourier transforms and the draws.
LINEAR = """
    .at [] arange asarray astype broadcast_arrays broadcast_to ceil concat conj cumulative_sum diff
    einsum empty equal expand_dims eye flip floor floor_divide from_dlpack full full_like imag
    isfinite isinf isnan linalg.cross linalg.diagonal linalg.matmul linalg.matrix_rank
    linalg.matrix_transpose linalg.outer linalg.tensordot linalg.trace linalg.vecdot linspace matmul
    mean meshgrid moveaxis nextafter nn.avg_pool nn.conv nn.conv_transpose nn.dropout nn.embedding
    nn.max_pool ones outer pad permute_dims positive real repeat reshape roll round sign signbit
    squeeze stack sum take take_along_axis tensordot tile tril trunc unique_inverse unstack vecdot
    where zeros
"""


def test_the_sweep_has_every_function_that_is_not_linear():
    names = {row.name.split()[0] for row in ROWS if is_differentiable(row)}
    names = {name for name in names if not name.startswith(("fft.", "random."))}
    assert sorted(names - set(SWEEP) - set(LINEAR.split())) == []
