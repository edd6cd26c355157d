"""From Python and NumPy values to tensors, and from one dtype to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.devices import find_device
from tigon.core.dispatch import apply_one, chain, is_staging
from tigon.core.dtypes import (
    PYTHON_NUMBERS,
    Array,
    DType,
    UnsupportedDType,
    as_dtype,
    float64,
    python_type,
)
from tigon.core.quiet import quiet_context
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.type_rules import (
    check_attribute,
)
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.core.variable import Variable
from tigon.ops.base.checks import raise_if
from tigon.ops.base.linear import Linear

stackers: list[Callable[[Sequence[Any]], Tensor]] = []
"""Holds `shaping.stack`, for nested lists of tensors. That module imports this one."""

_PLAIN_DATA = frozenset({*PYTHON_NUMBERS, complex, str, np.ndarray, *np.sctypeDict.values()})
_WEAK_TYPES = frozenset({*PYTHON_NUMBERS, complex})


def _infer_convert(x: TensorType, /, *, dtype: DType) -> TensorType:
    check_attribute("convert", "dtype", isinstance(dtype, np.dtype))
    return x._replace(dtype=dtype)


def _convert(x: Array, *, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.kind in "iuf":
        x = x.real
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    # NumPy leaves NaN and values out of range to the CPU. Every back end saturates instead.
    limits = np.iinfo(dtype)
    too_large = x >= float(limits.max + 1)
    safe = np.where(too_large | np.isnan(x), 0, np.maximum(x, float(limits.min)))
    return np.where(too_large, dtype.type(limits.max), safe.astype(dtype))


convert_p: Linear = Linear(
    "convert",
    infer=_infer_convert,
    numpy=_convert,
    transpose=lambda cotangent, x, *, dtype: astype(cotangent, x.dtype),
    batch=lambda members, batched, x, *, dtype: astype(x, dtype),
)


def is_weak(value: Any) -> bool:
    """Whether this is a Python number, or stands for one."""
    return type(value) in _WEAK_TYPES or (isinstance(value, Tensor) and value.weak)


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensors, value))
    return isinstance(value, ArrayMethods) or hasattr(value, "__tigon_tensor__")


def _has_dtype(x: ArrayMethods, dtype: Any) -> bool:
    return dtype is None or as_dtype(dtype) == x.dtype


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of a number, an array, a variable or nested lists of them.

    An array is copied, so that the tensor never changes. A tensor needs no copy.
    """
    if device is not None:
        find_device("asarray", device)
    if type(obj) is Tensor and dtype is None:
        return obj
    if copy is False and not (isinstance(obj, ArrayMethods) and _has_dtype(obj, dtype)):
        raise ValueError(
            f"asarray: `copy=False` needs a tensor of the dtype asked for, got {obj!r:.60}"
        )
    if hasattr(obj, "__tigon_tensor__"):  # A subclass of Variable may have it too.
        obj = obj.__tigon_tensor__()
    elif isinstance(obj, Variable):
        obj = obj.value()
    elif isinstance(obj, list | tuple) and _holds_tensors(obj):
        rows = chain.get().base.stacked(obj)
        # Python's numbers are checked one by one on their way to an integer dtype.
        if rows is None or not (_has_dtype(rows, dtype) or as_dtype(dtype).kind == "f"):
            rows = stackers[0]([asarray(item, dtype) for item in obj])
        obj = rows
    if type(obj) is float and dtype is not None:  # Overflow gives infinity, without a warning.
        return chain.get().constant(quiet_context().run(np.array, obj, as_dtype(dtype)))
    if type(obj) not in _PLAIN_DATA and not isinstance(obj, Tensor) and is_staging():
        # It may be a library's own array, which staging has to convert again for each call.
        obj = chain.get().base.call(np.array, (obj, None if dtype is None else as_dtype(dtype)), {})
        obj = asarray(obj)  # It may be staged.
    if not isinstance(obj, Tensor):
        array = np.array(obj, None if dtype is None else as_dtype(dtype), order="C")
        if array.dtype.kind in "OSU":
            raise UnsupportedDType(f"cannot make a tensor from {type(obj).__name__}: {obj!r:.60}")
        return chain.get().constant(array.astype(as_dtype(array.dtype), copy=False))
    if obj.weak:
        obj = obj._with_weak(False)
        if dtype is not None and obj.dtype.kind == "i":
            _check_fits(obj, as_dtype(dtype))
    tensor: Tensor = obj
    if dtype is None or (dtype := as_dtype(dtype)) == tensor.dtype:
        return tensor
    return apply_one(convert_p, tensor, dtype=dtype)


def _check_fits(integer: Tensor, dtype: DType) -> None:
    if dtype.kind in "iu" and dtype != integer.dtype:
        limits = np.iinfo(dtype)
        outside = (integer < limits.min) | (integer > min(limits.max, 2**63 - 1))
        raise_if(outside, OverflowError(f"Python integer out of bounds for {dtype}"))


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """Convert to another dtype. A float beyond an integer type saturates, and NaN gives 0.

    A complex number that becomes real keeps its real part. Tensors never change, so `copy` makes
    no difference.
    """
    return asarray(asarray(x), dtype, device=device)


def inexact(x: ArrayLike) -> Tensor:
    """`x`, as float64 if it holds integers or booleans."""
    tensor = asarray(x)
    return tensor if tensor.dtype.kind in "fc" else asarray(tensor, float64)


def as_operand(value: Any) -> Any:
    """A tensor, or a Python number that is still free to take another operand's dtype."""
    return value if isinstance(value, Tensor) or is_weak(value) else asarray(value)


def promotion_key(operand: Any) -> Any:
    """The dtype of an operand, or for a weak one its Python type."""
    if isinstance(operand, Tensor):
        return python_type(operand.dtype) if operand.weak else operand.dtype
    return type(operand)


def common_dtype(keys: Sequence[Any]) -> DType:
    """NumPy 2's promotion, over the results of `promotion_key`."""
    return as_dtype(np.result_type(*[key() if isinstance(key, type) else key for key in keys]))


def promoted(*values: Any) -> list[Tensor]:
    """The values as tensors of their common dtype."""
    operands = [as_operand(value) for value in values]
    dtype = common_dtype([promotion_key(operand) for operand in operands])
    return [asarray(operand, dtype) for operand in operands]


def storable(value: Any, dtype: DType, name: str) -> Tensor:
    """Convert a value that is about to be stored, unless that would change its kind."""
    operand = as_operand(value)
    source = common_dtype([promotion_key(operand), *([dtype] if is_weak(operand) else [])])
    if not np.can_cast(source, dtype, "same_kind"):
        raise TypeError(f"{name}: cannot store {source} in {dtype} without `astype`")
    return asarray(operand, dtype)
