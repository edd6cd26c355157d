"""What every op of this layer does: TensorFlow's default dtypes, and its class of error."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import Array, DType, complex128, float32, float64, int32, int64
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike
from tigon.graph.builder import Symbol
from tigon.graph.ir import Value
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.shaping import broadcast_to, reshape
from tigon.tf._ops.signatures import Activation, Binary, Unary
from tigon.tf._ops.string_tensors import (
    bytes_array,
    holds_text,
    is_string_dtype,
    string,
    string_tensor,
)
from tigon.tf.errors import InvalidArgumentError

Op = Callable[..., Tensor]
F = TypeVar("F", bound=Callable[..., Any])

_DTYPE_PARAMETERS = ("dtype", "out_type", "output_type")

overloads: dict[Callable[..., Any], Callable[..., Any]] = {}
"""What an op does with strings, or ragged or sparse tensors. Each may give NotImplemented.

They are tried once the op has raised TypeError, so ops on numbers pay nothing for them.
"""


def named_dtype(dtype: Any) -> Any:
    """`float` and "float" are float32, as in TensorFlow, and `int` is int32."""
    if dtype is float or (type(dtype) is str and dtype == "float"):
        return float32
    if is_string_dtype(dtype):
        return string
    return int32 if dtype is int else dtype


def op(function: F) -> F:
    """Read dtypes as TensorFlow does, and raise its class of error for a bad argument."""
    parameters = inspect.signature(function).parameters
    dtypes = [pair for pair in enumerate(parameters) if pair[1] in _DTYPE_PARAMETERS]

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        for position, keyword in dtypes:
            if position < len(args):
                args = (*args[:position], named_dtype(args[position]), *args[position + 1 :])
            elif keyword in kwargs:
                kwargs[keyword] = named_dtype(kwargs[keyword])
        try:
            try:
                return function(*args, **kwargs)
            except TypeError:
                overload = overloads.get(wrapper)
                if overload is None or (result := overload(*args, **kwargs)) is NotImplemented:
                    raise
                return result
        except (ValueError, IndexError) as error:
            raise InvalidArgumentError(*error.args) from None

    return cast(F, wrapper)


def give_names(namespace: dict[str, Any]) -> None:
    """Name the ops that factories made for a module. Keras saves an activation by its name."""
    for name in namespace["__all__"]:
        function = namespace.get(name)
        if inspect.isfunction(function) and "<locals>" in function.__qualname__:
            for layer in (function, inspect.unwrap(function)):
                layer.__name__ = layer.__qualname__ = name
                layer.__module__ = namespace["__name__"]


def _is_tensor(leaf: Any) -> bool:
    return isinstance(leaf, ArrayMethods) and not is_weak(leaf)


def _is_float(leaf: Any) -> bool:
    """Not NumPy's floats, which TensorFlow truncates where it expects integers."""
    return (isinstance(leaf, ArrayMethods) and leaf.dtype.kind in "fc") or type(leaf) is float


def _refuse_floats(value: Any, dtype: Any) -> TypeError:
    return TypeError(f"cannot convert {value!r:.40} to a tensor of {np.dtype(dtype)}")


def _packed(value: Any, leaves: list[Any], dtype: Any) -> Tensor:
    """From lists that hold tensors, the first of which gives the default dtype."""
    dtype = next(filter(_is_tensor, leaves)).dtype if dtype is None else dtype
    if np.dtype(dtype).kind in "biu" and any(map(_is_float, leaves)):
        raise _refuse_floats(value, dtype)
    return asarray(value, dtype)


def _default_dtype(natural: Tensor, first: Any) -> DType:
    """For numbers and NumPy values in lists. Only a `first` leaf of float64 keeps its width."""
    if natural.dtype.kind == "f":
        is_wide = isinstance(first, np.ndarray | np.generic) and first.dtype == float64
        return float64 if is_wide else float32
    if natural.dtype.kind not in "iu":
        return complex128 if natural.dtype.kind == "c" else natural.dtype
    known = static_value(natural)
    if known is None or not known.size:
        return int32
    magnitude = max(-int(known.min()) - 1, int(known.max()))
    return int32 if magnitude < 2**31 else int64 if magnitude < 2**63 else natural.dtype


def convert_to_tensor(
    value: ArrayLike,
    dtype: DTypeLike | None = None,
    dtype_hint: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor. Python floats give float32 and Python integers int32, if they fit."""
    dtype = dtype if dtype is None else named_dtype(dtype)
    if isinstance(value, Tensor) and not value.weak and (dtype is None or value.dtype == dtype):
        return value
    if dtype is string or (dtype is None and holds_text(value)):
        return string_tensor(bytes_array(value))
    if isinstance(value, ArrayMethods) and not is_weak(value):
        if dtype is not None and value.dtype != dtype:
            raise ValueError(f"cannot convert {value.type} to {np.dtype(dtype)}; use `cast`")
        return asarray(value, value.dtype)
    if hasattr(value, "__tigon_tensor__"):
        return convert_to_tensor(value.__tigon_tensor__(), dtype)
    if hasattr(value, "__array__") and not isinstance(value, ArrayMethods):
        array = np.asarray(value)  # One of objects may hold rows or numbers, as pandas's do.
        if array.dtype.kind == "O" and array.ndim:
            return convert_to_tensor(array.tolist(), dtype)
        return asarray(array, dtype)
    value = list(value) if isinstance(value, range) else value
    leaves = tree.flatten(value)[0]
    if any(map(_is_tensor, leaves)):
        return _packed(value, leaves, dtype)
    natural = asarray(value)
    if dtype is not None:
        if natural.dtype.kind == "f" and np.dtype(dtype).kind in "biu" and natural.type.size != 0:
            raise _refuse_floats(value, dtype)
        return asarray(value, dtype)
    kind = natural.dtype.kind.replace("b", "?")
    if dtype_hint is not None and np.can_cast(kind, dtype_hint, "same_kind"):
        return asarray(value, dtype_hint)
    # A cast is a kernel, and under `tigon run` it would flush a subnormal constant to zero.
    source = value if natural.dtype.kind == "f" else natural
    return asarray(source, _default_dtype(natural, leaves[0] if leaves else None))


def operands(*values: Any) -> list[Tensor]:
    """Tensors of one dtype. Python values and NumPy arrays take that of the first tensor."""
    model = next(filter(_is_tensor, values), None)
    dtype = (convert_to_tensor(values[0]) if model is None else model).dtype
    return [convert_to_tensor(value, dtype) for value in values]


def constant(
    value: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: ShapeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A tensor with these values. With `shape`, they are reshaped, or one is repeated."""
    tensor, shape = convert_to_tensor(value, dtype), sizes(shape)
    if shape is None:
        return tensor
    if tensor.dtype is string:
        strings = tensor._numpy()
        is_repeated = strings.size == 1
        return string_tensor(np.resize(strings, shape) if is_repeated else strings.reshape(shape))
    return broadcast_to(reshape(tensor, ()), shape) if tensor.size == 1 else reshape(tensor, shape)


def _evaluated(value: Value, depth: int) -> Array | None:
    node = value.producer
    if (
        node is None
        or node.functions
        or node.may_raise
        or not depth
        or (value.type.size or 99) > 64
    ):
        return None
    inputs = [x for x in (_evaluated(x, depth - 1) for x in node.inputs) if x is not None]
    if len(inputs) < len(node.inputs):
        return None
    return node.compute(inputs)[node.outputs.index(value)]


def static_value(tensor: Tensor) -> Array | None:
    """The values of a tensor, if they are known while tracing; as those of `shape(x)` often are."""
    return _evaluated(tensor.value, 8) if isinstance(tensor, Symbol) else tensor._numpy()


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The values of a tensor as an array, or None if they are not known while it is staged."""
    return static_value(tensor) if isinstance(tensor, Tensor) else tensor


def sizes(value: Any) -> Any:
    """An integer or a vector of integers, as Python integers wherever those are known."""
    if isinstance(value, list | tuple):
        return [sizes(item) for item in value]
    if isinstance(value, ArrayMethods):
        known = static_value(tensor := asarray(value))
        if known is None:
            return list(tensor) if tensor.ndim else tensor
        value = known
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def axes(value: Any) -> Any:
    chosen = sizes(value)
    return tuple(chosen) if isinstance(chosen, list) else chosen


def unary(function: Op, summary: str) -> Unary:
    def apply(x: ArrayLike, name: str | None = None) -> Tensor:
        return function(convert_to_tensor(x))

    apply.__doc__ = summary
    return op(apply)


def activation(function: Op, summary: str) -> Activation:
    def apply(features: ArrayLike, *, name: str | None = None) -> Tensor:
        return function(convert_to_tensor(features))

    apply.__doc__ = summary
    return op(apply)


def binary(function: Op, summary: str) -> Binary:
    def apply(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Tensor:
        return function(*operands(x, y))

    apply.__doc__ = summary
    return op(apply)
