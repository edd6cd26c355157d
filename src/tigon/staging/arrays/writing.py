"""NumPy's functions that write to their first argument, which here is a staged array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import where as choose
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import expand_dims, flatten, reshape
from tigon.ops.math.arithmetic import clip, minimum
from tigon.ops.math.cumulative import cumulative_sum
from tigon.staging.arrays.computing import as_tensors, assigned, for_output
from tigon.staging.arrays.indexing import set_item
from tigon.staging.arrays.self_assignment import bail_out_if_overwritten
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.viewing import always_reshaped
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region

_UPDATES_AT = {np.add: "add", np.maximum: "max", np.minimum: "min", np.multiply: "multiply"}


def unsupported(what: str) -> Exception:
    return run_eagerly(f"{what} changes an array", "assign to its items instead")


def store_result(
    out: StagedArray, result: Any, where: Any = True, casting: Any = None, ufunc: np.ufunc = np.add
) -> None:
    """What `out=` does."""
    value = for_output(result, out.dtype, casting or "same_kind", ufunc)
    if where is not True:
        value = choose(asarray(where), value, out.read(to_update=True))
    out.write(value)


def ufunc_at(ufunc: np.ufunc, array: StagedArray, key: Any, *values: Any) -> None:
    if ufunc is np.subtract and array.dtype.kind != "b":
        ufunc, values = np.add, (-_at_operand(array, values[0]),)
    if ufunc not in _UPDATES_AT:
        raise unsupported(f"`{ufunc.__name__}.at`")
    if not all(storage.is_writeable for storage in array.storages):
        raise unsupported("a ufunc's `at`, which some versions of NumPy let by,")
    update = array.read(to_update=True).at[as_tensors(key)]
    array.write(getattr(update, _UPDATES_AT[ufunc])(_at_operand(array, values[0])))


def _at_operand(array: StagedArray, value: Any) -> Tensor:
    if not np.can_cast(asarray(value).dtype, array.dtype, "same_kind") and not (
        is_weak(value) and array.dtype.kind == "u" and asarray(value).dtype.kind == "i"
    ):
        raise unsupported("a ufunc's `at` that casts to another kind")
    return asarray(value, array.dtype)


def _copyto(dst: StagedArray, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    sample = np.zeros((), asarray(src).dtype)
    np.copyto(np.empty((), dst.dtype), sample.item() if is_weak(src) else sample, casting)
    if isinstance(src, StagedArray) and active_region() is not None:
        bail_out_if_overwritten(dst, src)
    store_result(dst, assigned(src, dst.dtype, dst.ndim), where)


def _cycled(values: Any, positions: Tensor, array: StagedArray) -> Tensor:
    flat = flatten(asarray(values, array.dtype))
    if flat.type.size == 0:
        raise unsupported("a function that is given no values")
    raise_if(flat.size == 0, ValueError("cannot insert from an empty array"))
    return flat[positions % flat.size]


def _fill_diagonal(a: StagedArray, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2 or wrap:
        raise unsupported("`fill_diagonal` with `wrap`, or without two axes,")
    rows, columns = a._shape
    are_static = isinstance(rows, int) and isinstance(columns, int)
    diagonal = iota(min(rows, columns) if are_static else minimum(rows, columns))
    set_item(a, (diagonal, diagonal), _cycled(val, diagonal, a))


def _put(a: StagedArray, ind: Any, v: Any, mode: str = "raise") -> None:
    indices = flatten(asarray(ind))
    if mode != "raise":
        indices = indices % a.size if mode == "wrap" else clip(indices, 0, a.size - 1)
    set_item(always_reshaped(a, -1), indices, _cycled(v, iota(indices.size), a))


def _putmask(a: StagedArray, /, mask: Any, values: Any) -> None:
    chosen = reshape(asarray(mask, bool), a._shape)
    store_result(a, reshape(_cycled(values, iota(a.size), a), a._shape), chosen)


def _place(arr: StagedArray, mask: Any, vals: Any) -> None:
    chosen = reshape(asarray(mask, bool), arr._shape)
    before = cumulative_sum(asarray(flatten(chosen), int)) - 1
    store_result(arr, reshape(_cycled(vals, before, arr), arr._shape), chosen)


def _put_along_axis(arr: StagedArray, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        arr, axis = always_reshaped(arr, -1), 0
    key = [expand_dims(iota(size), range(1, arr.ndim - a)) for a, size in enumerate(arr._shape)]
    key[axis] = asarray(indices)
    if key[axis].ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    set_item(arr, tuple(key), values)


WRITERS: dict[Any, Callable[..., None]] = {
    np.copyto: _copyto,
    np.fill_diagonal: _fill_diagonal,
    np.put: _put,
    np.putmask: _putmask,
    np.place: _place,
    np.put_along_axis: _put_along_axis,
}
