"""Arithmetic, reductions and neural networks, with TensorFlow's values and gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from tigon import nn, special
from tigon.core.dtypes import DType, float32, int64
from tigon.core.tensor import Tensor
from tigon.export.importing.table import known, op
from tigon.nn import windows
from tigon.ops.array.indexing import take_along_axis
from tigon.ops.array.manipulation import flip
from tigon.ops.base.arguments import as_shape, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.shaping import expand_dims, reshape
from tigon.ops.linalg.einsum import einsum
from tigon.ops.linalg.factorisations import adjoint
from tigon.ops.math import arithmetic, complex_numbers, reductions, transcendental
from tigon.ops.math.cumulative import cumulative_prod, cumulative_sum, previous

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _dividing(function: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    if not a.type.differentiable:
        raise_if(b == 0, ZeroDivisionError("integer division by zero"))
    return function(a, b)


def _truncated_quotient(a: Tensor, b: Tensor) -> Tensor:
    if a.type.differentiable:
        return a / b
    return a // b + astype((a % b != 0) & ((a < 0) != (b < 0)), a.dtype)


def _same_names(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name.lower()) for name in names.split()}


_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Neg": arithmetic.negative,
    "Abs ComplexAbs": arithmetic.absolute,
    "Rsqrt": lambda x: 1 / arithmetic.sqrt(x),
    "Reciprocal Inv": arithmetic.reciprocal,
    "Round Rint": arithmetic.round,
    "LogicalNot Invert": arithmetic.bitwise_invert,
    "StopGradient": stop_gradient_p,
    "Relu": lambda x: where(x <= 0, 0, x),
    "Relu6": lambda x: where(x <= 0, 0, where(x >= 6, 6, x)),
    "Selu": lambda x: _SELU_SCALE * where(x < 0, nn.elu(x, _SELU_ALPHA), x),
    "Softsign": lambda x: x / (1 + abs(x)),
    "LogSoftmax": nn.log_softmax,
    "L2Loss": lambda x: (x * x).sum() / 2,
    **_same_names(arithmetic, "Sign Sqrt Square Log Floor Ceil IsNan IsInf IsFinite"),
    **_same_names(transcendental, "Exp Expm1 Log1p Sin Cos Tan Sinh Cosh Tanh"),
    **_same_names(transcendental, "Asin Acos Atan Asinh Acosh Atanh"),
    **_same_names(complex_numbers, "Real Imag Conj"),
    **_same_names(special, "Erf Erfc Erfinv"),
    **_same_names(nn, "Elu Sigmoid Softplus Softmax"),
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add AddV2": arithmetic.add,
    "Sub": arithmetic.subtract,
    "Mul": arithmetic.multiply,
    "RealDiv Div": partial(_dividing, _truncated_quotient),
    "FloorDiv": partial(_dividing, arithmetic.floor_divide),
    "FloorMod": partial(_dividing, arithmetic.remainder),
    "DivNoNan": lambda a, b: where(b == 0, 0, a / where(b == 0, 1, b)),
    # On a tie, TensorFlow gives the first operand the whole gradient.
    "Maximum": lambda a, b: where((a >= b) | (a != a), a, b),
    "Minimum": lambda a, b: where((a <= b) | (a != a), a, b),
    "SquaredDifference": lambda a, b: (a - b).conj() * (a - b),
    "LessEqual": arithmetic.less_equal,
    "GreaterEqual": arithmetic.greater_equal,
    "LogicalAnd BitwiseAnd": arithmetic.bitwise_and,
    "LogicalOr BitwiseOr": arithmetic.bitwise_or,
    "BitwiseXor": arithmetic.bitwise_xor,
    "Complex": complex_numbers.from_parts,
    "Atan2": transcendental.atan2,
    **_same_names(arithmetic, "Pow Less Greater"),
}


# The reader counts a node's inputs and finds its attributes by the signature.
def _unary(function: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x: function(x)


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: function(a, b)


for _names, _of_one in _UNARY.items():
    op(_names)(_unary(_of_one))
for _names, _of_two in _BINARY.items():
    op(_names)(_binary(_of_two))
op("AddN")(lambda first, *others: sum(others, first))
op("SelectV2")(lambda c, a, b: where(c, a, b))
op("Select")(lambda c, a, b: where(expand_dims(c, range(c.ndim, a.ndim)), a, b))


def _equality(is_equal: bool) -> Callable[..., Tensor]:
    def compare(a: Tensor, b: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
        try:
            return a == b if is_equal else a != b
        except ValueError:
            if incompatible_shape_error:
                raise
            return asarray(not is_equal)

    return compare


op("Equal")(_equality(True))
op("NotEqual")(_equality(False))


@op("Cast", Truncate=[False])
def _cast(x: Tensor, *, DstT: DType) -> Tensor:
    return astype(x, DstT)


@op("LeakyRelu")
def _leaky_relu(x: Tensor, *, alpha: float = float(float32.type(0.2))) -> Tensor:
    return where(x > 0, x, alpha * x)


@op("CheckNumerics")
def _check_numerics(x: Tensor, *, message: str) -> Tensor:
    raise_if(~arithmetic.isfinite(x), FloatingPointError(f"{message}: a value is NaN or infinite"))
    return x


def _mean(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    if x.type.differentiable:
        return reductions.mean(x, axes, keepdims=keepdims)
    total = reductions.sum(x, axes, keepdims=keepdims).astype(int64)
    return _truncated_quotient(total, total * 0 + math.prod(x._shape[a] for a in axes)).astype(
        x.dtype
    )


def _reduction(function: Callable[[Tensor, Any, bool], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        distinct = {one_axis("a reduction", axis, x.ndim) for axis in as_shape(known(axes))}
        return function(x, sorted(distinct), keep_dims)

    return reduce


for _name in ("Sum", "Prod", "Max", "Min", "Any"):
    op(_name)(_reduction(getattr(reductions, f"{_name.lower()}_p")))
op("All")(_reduction(lambda x, axes, keepdims: reductions.all(x, axes, keepdims=keepdims)))
op("Mean")(_reduction(_mean))


@op("ArgMax")
def _argmax(x: Tensor, axis: Tensor, *, output_type: DType = int64) -> Tensor:
    return astype(reductions.argmax(x, known(axis)), output_type)


@op("ArgMin")
def _argmin(x: Tensor, axis: Tensor, *, output_type: DType = int64) -> Tensor:
    return astype(reductions.argmin(x, known(axis)), output_type)


def _running(function: Callable[..., Tensor], identity: int) -> Callable[..., Tensor]:
    def scan(x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
        along = one_axis("a running total", known(axis), x.ndim)
        totals = function(flip(x, along) if reverse else x, along, dtype=x.dtype)
        totals = previous(totals, along, identity) if exclusive else totals
        return flip(totals, along) if reverse else totals

    return scan


op("Cumsum")(_running(cumulative_sum, 0))
op("Cumprod")(_running(cumulative_prod, 1))


# The `grad_` attributes only tell XLA which products belong to a gradient.
@op("MatMul", grad_a=[False, True], grad_b=[False, True])
def _matmul(
    a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    return (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)


@op("BatchMatMul BatchMatMulV2", grad_x=[False, True], grad_y=[False, True])
def _batch_matmul(a: Tensor, b: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Tensor:
    return (adjoint(a) if adj_x else a) @ (adjoint(b) if adj_y else b)


@op("Einsum")
def _einsum(*operands: Tensor, equation: str) -> Tensor:
    return einsum(equation, *operands)


@op("BiasAdd", data_format=["NHWC", "NCHW"])
def _bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return x + (bias if data_format == "NHWC" else expand_dims(bias, range(1, x.ndim - 1)))


def _spatial(name: str, numbers: Sequence[int]) -> tuple[int, ...]:
    if len(numbers) != 4 or numbers[0] != 1 or numbers[3] != 1:
        raise ValueError(f"`{name}` must apply to height and width alone, got {list(numbers)}")
    return tuple(numbers[1:3])


_IMAGES: dict[str, Any] = {"data_format": ["NHWC"], "padding": ["SAME", "VALID"]}


@op("Conv2D", **_IMAGES, explicit_paddings=[[]], use_cudnn_on_gpu=[False, True])
def _conv(
    x: Tensor,
    kernel: Tensor,
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] = (1, 1, 1, 1),
) -> Tensor:
    channels = x.type.shape[-1], kernel.type.shape[2]
    groups = (channels[0] or 1) // (channels[1] or 1) if all(channels) else 1
    stride, dilation = _spatial("strides", strides), _spatial("dilations", dilations)
    return nn.conv(x, kernel, stride, padding.lower(), dilation=dilation, groups=groups)


@op("AvgPool", **_IMAGES)
def _avg_pool(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str) -> Tensor:
    return nn.avg_pool(x, _spatial("ksize", ksize), _spatial("strides", strides), padding.lower())


@op("MaxPool", **_IMAGES, explicit_paddings=[[]])
def _max_pool(x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: str) -> Tensor:
    """The first of the largest elements in a window gets the whole gradient."""
    window, stride = _spatial("ksize", ksize), _spatial("strides", strides)
    axes = windows._pooling_axes("MaxPool", x, window, stride, padding.lower())
    patches = windows._patches("MaxPool", x, axes, reductions.max_p.identity(x.dtype))
    rows = reshape(patches, [*patches._shape[:3], math.prod(window), x._shape[3]])
    return take_along_axis(rows, reductions.argmax(rows, 3, keepdims=True), 3)[:, :, :, 0]


@op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    """TensorFlow's gradient takes the labels to add up to one, whether they do or not."""
    total, missing = special.logsumexp(logits, 1), stop_gradient_p(1 - labels.sum(axis=-1))
    loss = -(labels * nn.log_softmax(logits)).sum(axis=1)
    return [loss + missing * (total - stop_gradient_p(total)), nn.softmax(logits) - labels]


@op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    targets = nn.one_hot(labels, logits._shape[1], dtype=logits.dtype)
    return [nn.sparse_softmax_cross_entropy(logits, labels), nn.softmax(logits) - targets]
