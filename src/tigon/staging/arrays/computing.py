"""Which results are NumPy's in plain Python, and the casts with which NumPy stores a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import DType, bool_, int64
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.graph.builder import Symbol
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.shaping import reshape
from tigon.ops.math.arithmetic import isnan
from tigon.staging.arrays.staged_array import (
    NumpyScalar,
    StagedArray,
    as_kind,
    is_numpy,
    is_true_tensor,
)
from tigon.staging.trace.regions import active_region

_NESTS = (tuple, list)


def leaves(value: Any) -> Iterator[Any]:
    """What is in nested tuples, lists and slices."""
    if type(value) is slice:
        yield from (value.start, value.stop, value.step)
    elif isinstance(value, _NESTS):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_leaves(change: Callable[[Any], Any], value: Any) -> Any:
    """Nested tuples and lists with their leaves changed. What does not change is not copied."""
    if not isinstance(value, _NESTS):
        return change(value)
    items = [map_leaves(change, item) for item in value]
    if all(new is old for new, old in zip(items, value, strict=True)):
        return value
    return getattr(type(value), "_make", type(value))(items)


def as_tensors(value: Any) -> Any:
    """With the elements that each staged array has now, in its place."""
    return map_leaves(lambda leaf: leaf.read() if isinstance(leaf, StagedArray) else leaf, value)


def is_ordered(operands: Any) -> bool:
    """Whether a result that follows the layout of these operands is in row-major order."""
    return all(
        x.is_ordered if isinstance(x, StagedArray) else x.flags.c_contiguous
        for x in leaves(operands)
        if isinstance(x, StagedArray | np.ndarray)
    )


def as_numpy(result: Any, is_row_major: bool = False, has_scalars: bool = True) -> Any:
    """With a new array, or a scalar, in place of each tensor in what NumPy would have computed."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor) or leaf.weak:
            return leaf
        if has_scalars and not leaf.ndim:
            return as_kind(NumpyScalar, leaf)
        return StagedArray.of(as_kind(Symbol, leaf), is_row_major)

    return map_leaves(convert, result)


def _takes_priority(operand: Any) -> bool:
    """Whether NumPy leaves the operator to this object, whose result then stays as it is."""
    is_ours = isinstance(operand, ArrayMethods | np.ndarray | np.generic)
    return not is_ours and hasattr(type(operand), "__array_priority__")


def operator_result(result: Any, operands: Sequence[Any]) -> Any:
    """That of an operator or a ufunc. It is a tensor if any operand is one."""
    if not isinstance(result, Tensor | tuple):
        return result
    given = [*leaves(operands)]
    if active_region() is None:  # An element of an array is a plain tensor here.
        is_numpys = any(isinstance(x, StagedArray | np.ndarray) for x in given)
    elif any(is_true_tensor(x) or _takes_priority(x) for x in given):
        return as_kind(Symbol, result) if type(result) is NumpyScalar else result
    else:
        is_numpys = any(map(is_numpy, given))
    return as_numpy(result, is_ordered(given)) if is_numpys else result


def assigned(value: Any, dtype: DType, rank: int, is_basic: bool = True) -> Tensor:
    """A value as item assignment casts it, for a target of this rank. A basic key checks more."""
    if is_weak(value) and asarray(value).dtype.kind == "c":
        np.zeros(1, dtype)[0] = 0j  # For NumPy's own error.
    if isinstance(value, Tensor) and not value.ndim and dtype.kind in "iu":
        if is_basic or value.weak:
            _check_integer(value, dtype)
    elif is_basic and isinstance(value, np.generic):
        cell = np.zeros(1, dtype)
        cell[0] = value
        value = cell[0]
    tensor = asarray(before_cast(value, dtype), dtype)
    extra = tensor.ndim - rank
    if extra > 0 and all(size in (1, None) for size in tensor.type.shape[:extra]):
        return reshape(tensor, tensor._shape[extra:])
    return tensor


def before_cast(value: Any, dtype: Any) -> Any:
    """NumPy wraps a float that a narrow integer cannot hold, where a tensor's cast saturates."""
    is_float = isinstance(value, ArrayMethods) and value.dtype.kind == "f"
    is_narrow = is_float and np.dtype(dtype).kind in "iu" and np.dtype(dtype).itemsize < 4
    return asarray(value, int64) if is_narrow or (is_float and dtype == np.uint32) else value


def _check_integer(scalar: Tensor, dtype: DType) -> None:
    """NumPy stores a scalar as the Python number that it holds, and checks that."""
    if scalar.dtype in (dtype, bool_) or scalar.dtype.kind == "c":
        return
    x, limits = asarray(scalar), np.iinfo(dtype)
    overflow = OverflowError(f"Python integer out of bounds for {dtype}")
    if scalar.dtype.kind == "f":
        if dtype.kind == "i" or scalar.weak:
            raise_if(isnan(x), ValueError("cannot convert float NaN to integer"))
            raise_if((x <= limits.min - 1.0) | (x >= limits.max + 1.0), overflow)
    elif dtype.kind == "i" and not np.can_cast(scalar.dtype, dtype):
        wide = asarray(x, int64)
        raise_if((wide < limits.min) | (wide > limits.max), overflow)


def for_output(
    result: Any, dtype: DType, casting: Any = "same_kind", ufunc: np.ufunc = np.add
) -> Tensor:
    """A result as a ufunc casts it to its `out`."""
    tensor = asarray(result)
    if not np.can_cast(tensor.dtype, dtype, casting):
        empty = np.empty(0, tensor.dtype)
        try:
            np.add(empty, empty, out=np.empty(0, dtype), casting=casting)  # For NumPy's own error.
        except TypeError as error:
            error.ufunc = ufunc  # type: ignore[attr-defined]
            raise
    return asarray(tensor, dtype)
