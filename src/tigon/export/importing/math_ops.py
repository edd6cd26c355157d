"""Arithmetic, reductions and neural networks, with TensorFlow's values and gradients."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from tigon import nn, special
from tigon.core.dtypes import DType, float32, int64
from tigon.core.tensor import Tensor
from tigon.export.importing.table import known, op
from tigon.export.importing.text_ops import Text, select_text
from tigon.ops.base.arguments import as_shape, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.shaping import expand_dims
from tigon.ops.linalg.einsum import einsum
from tigon.ops.linalg.factorisations import adjoint
from tigon.ops.math import arithmetic, c_math, complex_numbers, reductions, transcendental
from tigon.tf_semantics import arithmetic as tf_arithmetic
from tigon.tf_semantics import networks
from tigon.tf_semantics import reductions as tf_reductions


def _same_names(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name.lower()) for name in names.split()}


_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Neg": arithmetic.negative,
    "Abs ComplexAbs": arithmetic.absolute,
    "Rsqrt": tf_arithmetic.rsqrt,
    "Reciprocal Inv": arithmetic.reciprocal,
    "Round Rint": arithmetic.round,
    "LogicalNot Invert": arithmetic.bitwise_invert,
    "StopGradient": stop_gradient_p,
    "Relu": nn.relu,
    "Relu6": networks.relu6,
    "Selu": networks.selu,
    "Softsign": networks.softsign,
    "Softmax": networks.softmax,
    "LogSoftmax": networks.log_softmax,
    "L2Loss": networks.l2_loss,
    "Sigmoid": networks.sigmoid,
    **_same_names(arithmetic, "Sign Sqrt Square Log Floor Ceil IsNan IsInf IsFinite"),
    **_same_names(transcendental, "Exp Expm1 Log1p Sin Cos Tan Sinh Cosh Tanh"),
    **_same_names(transcendental, "Asin Acos Atan Asinh Acosh Atanh"),
    **_same_names(complex_numbers, "Real Imag Conj"),
    **_same_names(special, "Erf Erfc Erfinv Lgamma Digamma"),
    **_same_names(nn, "Elu Softplus"),
}
_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add AddV2": arithmetic.add,
    "Sub": arithmetic.subtract,
    "Mul": arithmetic.multiply,
    "RealDiv Div": partial(tf_arithmetic.truncating_divide, error=ZeroDivisionError),
    "FloorDiv": partial(tf_arithmetic.floor_divide, error=ZeroDivisionError),
    "FloorMod": partial(tf_arithmetic.floor_mod, error=ZeroDivisionError),
    "Mod": c_math.fmod,
    "NextAfter": arithmetic.nextafter,
    "DivNoNan": tf_arithmetic.divide_no_nan,
    "MulNoNan": tf_arithmetic.multiply_no_nan,
    "Xdivy": tf_arithmetic.xdivy,
    "Xlog1py": tf_arithmetic.xlog1py,
    "Xlogy": tf_arithmetic.xlogy,
    "Pow": tf_arithmetic.power,
    "Maximum": tf_arithmetic.maximum,
    "Minimum": tf_arithmetic.minimum,
    "SquaredDifference": tf_arithmetic.squared_difference,
    "LessEqual": arithmetic.less_equal,
    "GreaterEqual": arithmetic.greater_equal,
    "LogicalAnd BitwiseAnd": arithmetic.bitwise_and,
    "LogicalOr BitwiseOr": arithmetic.bitwise_or,
    "BitwiseXor": arithmetic.bitwise_xor,
    "LeftShift": tf_arithmetic.left_shift,
    "RightShift": tf_arithmetic.right_shift,
    "Complex": complex_numbers.from_parts,
    "Atan2": tf_arithmetic.atan2,
    **_same_names(arithmetic, "Less Greater"),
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
op("SelectV2")(lambda c, a, b: (select_text if isinstance(a, str | Text) else where)(c, a, b))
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
    return networks.leaky_relu(x, alpha)


@op("CheckNumerics")
def _check_numerics(x: Tensor, *, message: str) -> Tensor:
    raise_if(~arithmetic.isfinite(x), FloatingPointError(f"{message}: a value is NaN or infinite"))
    return x


def _reduction(function: Callable[[Tensor, Any, bool], Tensor]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        distinct = {one_axis("a reduction", axis, x.ndim) for axis in as_shape(known(axes))}
        return function(x, sorted(distinct), keep_dims)

    return reduce


for _name in ("Sum", "Prod", "Any"):
    op(_name)(_reduction(getattr(reductions, f"{_name.lower()}_p")))
op("All")(_reduction(lambda x, axes, keepdims: reductions.all(x, axes, keepdims=keepdims)))
op("Max")(_reduction(tf_reductions.reduce_max))
op("Min")(_reduction(tf_reductions.reduce_min))
op("Mean")(_reduction(tf_reductions.reduce_mean))


@op("ArgMax")
def _argmax(x: Tensor, axis: Tensor, *, output_type: DType = int64) -> Tensor:
    return tf_reductions.argmax(x, known(axis), output_type)


@op("ArgMin")
def _argmin(x: Tensor, axis: Tensor, *, output_type: DType = int64) -> Tensor:
    return tf_reductions.argmin(x, known(axis), output_type)


def _running(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def scan(x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
        return function(x, known(axis), exclusive, reverse)

    return scan


op("Cumsum")(_running(tf_reductions.cumsum))
op("Cumprod")(_running(tf_reductions.cumprod))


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
    return networks.bias_add(x, bias, data_format == "NCHW")


@op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    return [networks.softmax_cross_entropy(logits, labels, 1), nn.softmax(logits) - labels]


@op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> list[Tensor]:
    targets = nn.one_hot(labels, logits._shape[1], dtype=logits.dtype)
    return [nn.sparse_softmax_cross_entropy(logits, labels), nn.softmax(logits) - targets]
