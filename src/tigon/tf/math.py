"""`tf.math`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import tigon as tg
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.ops.math.complex_numbers import from_parts
from tigon.tf._ops.conversion import (
    Op,
    activation,
    axes,
    binary,
    convert_to_tensor,
    give_names,
    op,
    operands,
    sizes,
    unary,
)
from tigon.tf._ops.indexed_slices import values_of, with_values
from tigon.tf._ops.segments import (
    bincount,
    confusion_matrix,
    in_top_k,
    segment_max,
    segment_mean,
    segment_min,
    segment_prod,
    segment_sum,
    top_k,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_prod,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from tigon.tf._ops.signatures import ReduceSignature
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic, networks, reductions

abs = unary(tg.abs, "The absolute value.")
acos = unary(tg.acos, "The inverse cosine.")
acosh = unary(tg.acosh, "The inverse hyperbolic cosine.")
asin = unary(tg.asin, "The inverse sine.")
asinh = unary(tg.asinh, "The inverse hyperbolic sine.")
atan = unary(tg.atan, "The inverse tangent.")
atanh = unary(tg.atanh, "The inverse hyperbolic tangent.")
ceil = unary(tg.ceil, "Round up.")
cos = unary(tg.cos, "The cosine.")
cosh = unary(tg.cosh, "The hyperbolic cosine.")
digamma = unary(tg.special.digamma, "The derivative of `lgamma`.")
erf = unary(tg.special.erf, "The error function.")
erfc = unary(tg.special.erfc, "`1 - erf(x)`.")
erfinv = unary(tg.special.erfinv, "The inverse of `erf`.")
exp = unary(tg.exp, "The exponential.")
expm1 = unary(tg.expm1, "`exp(x) - 1`.")
floor = unary(tg.floor, "Round down.")
is_finite = unary(tg.isfinite, "Whether each element is neither NaN nor infinite.")
is_inf = unary(tg.isinf, "Whether each element is infinite.")
is_nan = unary(tg.isnan, "Whether each element is NaN.")
lgamma = unary(tg.special.lgamma, "The logarithm of the gamma function's magnitude.")
log = unary(tg.log, "The natural logarithm.")
log1p = unary(tg.log1p, "`log(1 + x)`.")
log_sigmoid = unary(tg.nn.log_sigmoid, "`log(sigmoid(x))`.")
logical_not = unary(tg.logical_not, "`not x`.")
negative = unary(tg.negative, "`-x`.")
reciprocal = unary(tg.reciprocal, "`1 / x`.")
rint = round = unary(tg.round, "Round to the nearest integer, and a tie to the even one.")
rsqrt = unary(arithmetic.rsqrt, "`1 / sqrt(x)`.")
sigmoid = unary(networks.sigmoid, "`1 / (1 + exp(-x))`.")
sign = unary(tg.sign, "-1, 0 or 1.")
sin = unary(tg.sin, "The sine.")
sinh = unary(tg.sinh, "The hyperbolic sine.")
softplus = activation(tg.nn.softplus, "`log(1 + exp(x))`.")
softsign = activation(networks.softsign, "`x / (1 + abs(x))`.")
sqrt = unary(tg.sqrt, "The square root.")
square = unary(tg.square, "`x * x`.")
tan = unary(tg.tan, "The tangent.")
tanh = unary(tg.tanh, "The hyperbolic tangent.")

add = binary(tg.add, "`x + y`.")
divide = truediv = binary(arithmetic.true_divide, "`x / y`.")
divide_no_nan = binary(arithmetic.divide_no_nan, "`x / y`, or 0 where `y` is 0.")
equal = binary(tg.equal, "`x == y`.")
floordiv = binary(
    functools.partial(arithmetic.floor_divide, error=InvalidArgumentError), "`x // y`."
)
floormod = mod = binary(
    functools.partial(arithmetic.floor_mod, error=InvalidArgumentError), "`x % y`."
)
greater = binary(tg.greater, "`x > y`.")
greater_equal = binary(tg.greater_equal, "`x >= y`.")
less = binary(tg.less, "`x < y`.")
less_equal = binary(tg.less_equal, "`x <= y`.")
logical_and = binary(tg.logical_and, "`x and y`.")
logical_or = binary(tg.logical_or, "`x or y`.")
logical_xor = binary(tg.logical_xor, "Whether exactly one holds.")
maximum = binary(arithmetic.maximum, "The larger of the two.")
minimum = binary(arithmetic.minimum, "The smaller of the two.")
multiply = binary(tg.multiply, "`x * y`.")
multiply_no_nan = binary(arithmetic.multiply_no_nan, "`x * y`, or 0 where `y` is 0.")
not_equal = binary(tg.not_equal, "`x != y`.")
pow = binary(arithmetic.power, "`x ** y`.")
reciprocal_no_nan = unary(lambda x: divide_no_nan(1, x), "`1 / x`, or 0 where `x` is 0.")
squared_difference = binary(arithmetic.squared_difference, "`abs(x - y) ** 2`.")
subtract = binary(tg.subtract, "`x - y`.")
xdivy = binary(arithmetic.xdivy, "`x / y`, or 0 where `x` is 0.")
xlog1py = binary(arithmetic.xlog1py, "`x * log1p(y)`, or 0 at 0.")
xlogy = binary(arithmetic.xlogy, "`x * log(y)`, or 0 where `x` is 0.")


def _reduction(function: Op, summary: str, keeps_dtype: bool = True) -> ReduceSignature:
    def reduce(
        input_tensor: ArrayLike,
        axis: ShapeLike | None = None,
        keepdims: bool = False,
        *,
        name: str | None = None,
    ) -> Tensor:
        x = convert_to_tensor(input_tensor)
        result = function(x, axes(axis), keepdims=keepdims)
        return tg.astype(result, x.dtype) if keeps_dtype or x.dtype.kind != "c" else result

    reduce.__doc__ = summary
    return op(reduce)


reduce_all = _reduction(tg.all, "Whether all elements hold.")
reduce_any = _reduction(tg.any, "Whether any element holds.")
reduce_euclidean_norm = _reduction(
    reductions.reduce_euclidean_norm,
    "The square root of the sum of squares.",
)
reduce_logsumexp = _reduction(reductions.reduce_logsumexp, "`log(sum(exp(x)))`, without overflow.")
reduce_max = _reduction(reductions.reduce_max, "The largest element.")
reduce_mean = _reduction(reductions.reduce_mean, "The mean. That of integers is truncated.")
reduce_min = _reduction(reductions.reduce_min, "The smallest element.")
reduce_prod = _reduction(tg.prod, "The product.")
reduce_std = _reduction(reductions.reduce_std, "The standard deviation.", keeps_dtype=False)
reduce_sum = _reduction(tg.sum, "The sum.")
reduce_variance = _reduction(tg.var, "The variance.", keeps_dtype=False)


@op
def atan2(y: ArrayLike, x: ArrayLike, *, name: str | None = None) -> Tensor:
    """The angle of the point `(x, y)`."""
    return arithmetic.atan2(*operands(y, x))


@op
def scalar_mul(scalar: ArrayLike, x: ArrayLike, *, name: str | None = None) -> Tensor:
    """`scalar * x`."""
    return with_values(x, tg.multiply(*operands(values_of(x), scalar)))


@op
def complex(real: ArrayLike, imag: ArrayLike, *, name: str | None = None) -> Tensor:
    """`real + imag * 1j`."""
    x, y = operands(real, imag)
    return from_parts(x, y)


def _of_complex(function: Op, summary: str) -> Op:
    def part(input: ArrayLike, *, name: str | None = None) -> Tensor:
        return function(convert_to_tensor(input))

    part.__doc__ = summary
    return op(part)


real = _of_complex(tg.real, "The real part.")
imag = _of_complex(tg.imag, "The imaginary part.")
angle = _of_complex(lambda z: tg.atan2(tg.imag(z), tg.real(z)), "The phase.")
conj = unary(tg.conj, "The complex conjugate.")


@op
def polyval(coeffs: Sequence[ArrayLike], x: ArrayLike, *, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, the highest first."""
    x, *terms = operands(x, *coeffs)
    if not terms:
        return tg.zeros_like(x)
    return functools.reduce(lambda total, term: total * x + term, terms)


@op
def lbeta(x: ArrayLike, *, name: str | None = None) -> Tensor:
    """The logarithm of the beta function along the last axis."""
    return tg.sum(lgamma(x), -1) - tg.special.lgamma(tg.sum(convert_to_tensor(x), -1))


@op
def zero_fraction(value: ArrayLike, *, name: str | None = None) -> Tensor:
    """The share of the elements that are zero."""
    return tg.mean(tg.astype(convert_to_tensor(value) == 0, tg.float32))


@op
def add_n(inputs: Sequence[ArrayLike], *, name: str | None = None) -> Tensor:
    """The sum of a list of tensors."""
    return functools.reduce(tg.add, operands(*inputs))


@op
def argmax(
    input: ArrayLike,
    axis: SizeLike | None = None,
    output_type: DTypeLike = tg.int64,
    *,
    name: str | None = None,
) -> Tensor:
    """The index of the largest element along an axis, by default the first."""
    return reductions.argmax(convert_to_tensor(input), sizes(axis) or 0, as_dtype(output_type))


@op
def argmin(
    input: ArrayLike,
    axis: SizeLike | None = None,
    output_type: DTypeLike = tg.int64,
    *,
    name: str | None = None,
) -> Tensor:
    """The index of the smallest element along an axis, by default the first."""
    return reductions.argmin(convert_to_tensor(input), sizes(axis) or 0, as_dtype(output_type))


@op
def count_nonzero(
    input: ArrayLike,
    axis: ShapeLike | None = None,
    keepdims: bool | None = None,
    dtype: DTypeLike = tg.int64,
    *,
    name: str | None = None,
) -> Tensor:
    """How many elements are not zero."""
    return tg.sum(convert_to_tensor(input) != 0, axes(axis), dtype=dtype, keepdims=bool(keepdims))


def _scan(function: Op, summary: str) -> Op:
    def scan(
        x: ArrayLike,
        axis: SizeLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        *,
        name: str | None = None,
    ) -> Tensor:
        return function(convert_to_tensor(x), sizes(axis), exclusive, reverse)

    scan.__doc__ = summary
    return op(scan)


cumsum = _scan(reductions.cumsum, "The running sum along an axis.")
cumprod = _scan(reductions.cumprod, "The running product along an axis.")


@op
def l2_normalize(
    x: ArrayLike, axis: ShapeLike | None = None, epsilon: float = 1e-12, *, name: str | None = None
) -> Tensor:
    """Scale to length one along these axes."""
    x = convert_to_tensor(x)
    squares = tg.real(x * tg.conj(x))
    return tg.divide(x, tg.sqrt(tg.maximum(tg.sum(squares, axes(axis), keepdims=True), epsilon)))


@op
def softmax(logits: ArrayLike, axis: SizeLike | None = None, *, name: str | None = None) -> Tensor:
    """`exp(logits)`, scaled to sum to one along an axis, by default the last."""
    return networks.softmax(convert_to_tensor(logits), -1 if axis is None else sizes(axis))


@op
def log_softmax(
    logits: ArrayLike, axis: SizeLike | None = None, *, name: str | None = None
) -> Tensor:
    """The logarithm of `softmax`."""
    return networks.log_softmax(convert_to_tensor(logits), -1 if axis is None else sizes(axis))


__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "add_n",
    "angle",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bincount",
    "ceil",
    "confusion_matrix",
    "conj",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "digamma",
    "divide",
    "divide_no_nan",
    "equal",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "expm1",
    "floor",
    "floordiv",
    "floormod",
    "greater",
    "greater_equal",
    "imag",
    "in_top_k",
    "is_finite",
    "is_inf",
    "is_nan",
    "l2_normalize",
    "lbeta",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log1p",
    "log_sigmoid",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "mod",
    "multiply",
    "multiply_no_nan",
    "negative",
    "not_equal",
    "polyval",
    "pow",
    "real",
    "reciprocal",
    "reciprocal_no_nan",
    "reduce_all",
    "reduce_any",
    "reduce_euclidean_norm",
    "reduce_logsumexp",
    "reduce_max",
    "reduce_mean",
    "reduce_min",
    "reduce_prod",
    "reduce_std",
    "reduce_sum",
    "reduce_variance",
    "rint",
    "round",
    "rsqrt",
    "scalar_mul",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "softsign",
    "sqrt",
    "square",
    "squared_difference",
    "subtract",
    "tan",
    "tanh",
    "top_k",
    "truediv",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
    "xdivy",
    "xlog1py",
    "xlogy",
    "zero_fraction",
]
give_names(globals())
