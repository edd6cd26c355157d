"""Where the stand-in for a structured array comes from: the caller, a constant, or a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import Array, int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import broadcast_to
from tigon.staging.arrays.computing import leaves
from tigon.staging.arrays.constants import as_tensor
from tigon.staging.arrays.inputs import input_array, inputs_of
from tigon.staging.arrays.numpy_calls import call_numpy
from tigon.staging.arrays.staged_array import StagedArray, is_staged
from tigon.staging.arrays.storage import STRUCTURED, CallersArray
from tigon.staging.arrays.structured import (
    Fields,
    StructuredArray,
    has_only_numbers,
    may_be_staged,
    use_real_arrays,
)
from tigon.staging.trace.recipes import Getter
from tigon.staging.trace.regions import current_region

_FILLERS: dict[Any, int] = {np.empty: 0, np.zeros: 0, np.ones: 1}
_FILLERS_LIKE: dict[Any, int] = {np.empty_like: 0, np.zeros_like: 0, np.ones_like: 1}


def can_be_input(value: Any) -> bool:
    """A row must be part of an array, or its fields would have no memory to write to."""
    is_in_array = type(value) is np.void and isinstance(value.base, np.ndarray)
    return (type(value) is np.ndarray or is_in_array) and may_be_staged(value.dtype)


def from_outside(tag: str, callers: CallersArray, has_any_length: bool) -> StructuredArray:
    """Only the fields that the function uses are inputs."""
    trace, (get, value, _) = current_region().trace, callers

    def parameter(type: TensorType, get: Getter, name: str = STRUCTURED) -> Tensor:
        symbol = trace.root.parameter(type)
        inputs_of(trace).parameters.append((symbol, get))
        trace.sources.input_names[symbol.value] = name
        return symbol

    def field(name: str) -> StagedArray:
        array = CallersArray(lambda *x: np.asarray(get(*x))[name], np.asarray(value)[name])
        shape = (None, *array.value.shape[1:]) if has_any_length else array.value.shape
        symbol = parameter(TensorType(array.value.dtype, shape), array.get)
        return input_array(trace, (tag, name), symbol, array)

    shape: list[Dim] = list(value.shape)
    if has_any_length := has_any_length and bool(shape):
        shape[0] = parameter(TensorType(int64), lambda *x: len(get(*x)), tag)
    return StructuredArray(Fields(value.dtype, shape, field, callers), None, type(value) is np.void)


def from_constant(array: Array) -> StructuredArray | None:
    if not (may_be_staged(array.dtype) and has_only_numbers(array.dtype)):
        return None
    return StructuredArray.new(array.dtype, lambda name: as_tensor(array[name].copy()))


def call_with_structured(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A library's function is given a stand-in."""
    if len(args) == 1 and type(like := args[0]) is StructuredArray and not (kwargs or like.is_row):
        if function is np.copy:
            return like.copy()
        for each, number in _FILLERS_LIKE.items():
            if function is each:
                return _filled(number, like.shape, like.dtype)
    use_real_arrays()


def of_staged_shape(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """For the likes of `np.zeros(n, fields)`. Any other call gives None."""
    if not any(function is each for each in _FILLERS):
        return None
    given = dict(zip(("shape", "dtype", "order"), args, strict=False), **kwargs)
    if given.keys() != {"shape", "dtype"} or not any(map(is_staged, leaves(given["shape"]))):
        return None
    dtype = np.dtype(given["dtype"])
    return _filled(_FILLERS[function], given["shape"], dtype) if may_be_staged(dtype) else None


def _filled(number: int, shape: Any, dtype: Any) -> StructuredArray:
    if not has_only_numbers(dtype):
        use_real_arrays()
    dims = call_numpy(np.zeros, (shape, bool), {})._shape  # Which checks them.

    def value(name: str) -> Tensor:
        return broadcast_to(asarray(number, dtype[name].base), (*dims, *dtype[name].shape))

    return StructuredArray.new(dtype, value)
