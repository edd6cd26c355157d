"""Shapes, indexing, variables and lists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import Array, DType, int32, int64
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.export.importing.table import constant_of, known, op, sizes
from tigon.graph.stacks import bitcast_p
from tigon.ops.array import manipulation
from tigon.ops.array.creation import full, ones_like, zeros
from tigon.ops.array.indexing import along
from tigon.ops.array.nonzero import nonzero
from tigon.ops.base import shaping
from tigon.ops.base.arguments import as_shape, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.custom_gradient import without_gradient
from tigon.ops.base.elementwise import stop_gradient_p, where
from tigon.ops.base.shaping import broadcast_to, expand_dims, stack
from tigon.tf_semantics import arrays, groups


@op("Const")
def _const(*, value: Array | str, dtype: DType | None) -> Any:
    return chain.get().constant(value) if isinstance(value, np.ndarray) else value


op("Identity Snapshot")(lambda x: x)
op("IdentityN")(lambda *inputs: list(inputs))
op("NoOp")(lambda: [])
op("ZerosLike")(lambda x: shaping.zeros_like(x))
op("OnesLike")(lambda x: ones_like(x))
op("Rank")(lambda x: asarray(x.ndim, int32))
op("Fill")(lambda dims, value: broadcast_to(value, as_shape(sizes(dims))))
op("BroadcastTo")(lambda x, shape: broadcast_to(x, sizes(shape)))
op("Transpose")(lambda x, order: shaping.permute_dims(x, known(order)))
op("ExpandDims")(lambda x, axis: expand_dims(x, known(axis)))
op("ReverseV2")(lambda x, axes: manipulation.flip(x, tuple(known(axes))))
op("Tile")(lambda x, counts: manipulation.tile(x, sizes(counts)))
op("Pad")(lambda x, widths: manipulation.pad(x, known(widths)))
op("PadV2")(lambda x, widths, value: manipulation.pad(x, known(widths), constant_values=value))
op("ConcatV2")(lambda *inputs: shaping.concat(inputs[:-1], known(inputs[-1])))
op("Where")(lambda mask: stack(nonzero(mask), 1))
op("Roll")(lambda x, shifts, axes: manipulation.roll(x, sizes(shifts), known(axes)))
op("MatrixBandPart")(lambda x, lower, upper: arrays.band_part(x, known(lower), known(upper)))
op("BroadcastArgs")(
    lambda a, b: asarray(list(manipulation.broadcast_shapes(sizes(a), sizes(b))), a.dtype)
)


@op("MirrorPad", mode=["REFLECT", "SYMMETRIC"])
def _mirror_pad(x: Tensor, widths: Tensor, *, mode: str) -> Tensor:
    return manipulation.pad(x, known(widths), mode.lower())


@op("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int = 0) -> Tensor:
    return arrays.reverse_sequence(x, lengths, (batch_dim, seq_dim), ValueError)


@op("TopKV2", sorted=[False, True])
def _top_k(x: Tensor, k: Tensor, *, index_type: DType = int32) -> list[Tensor]:
    values, order = arrays.top_k(x, sizes(k), ValueError)
    return [values, astype(order, index_type)]


@op("Unique")
def _unique(x: Tensor, *, out_idx: DType = int32) -> list[Tensor]:
    return list(groups.unique(x, out_idx)[:2])


def _bound(side: str) -> Callable[..., Tensor]:
    def search(rows: Tensor, wanted: Tensor, *, out_type: DType = int32) -> Tensor:
        return groups.searchsorted(rows, wanted, side, out_type)

    return search


op("LowerBound")(_bound("left"))
op("UpperBound")(_bound("right"))


@op("UnsortedSegmentMax")
def _segment_max(x: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    """A negative id drops its row."""
    length = sizes(count)
    raise_if(ids >= length, IndexError("UnsortedSegmentMax: a segment id is out of range"))
    lowest = full([length + 1, *x._shape[ids.ndim :]], groups.limit(x.dtype, False), x.dtype)
    result: Tensor = lowest.at[where(ids < 0, -1, ids)].max(x)
    return result[:length]


@op("Bitcast")
def _bitcast(x: Tensor, *, type: DType) -> Tensor:
    if x.dtype.itemsize != type.itemsize or {x.dtype.kind, type.kind} - set("iuf"):
        raise TypeError(f"only real numbers of one width can be recast, not {x.type} as {type}")
    return apply_one(bitcast_p, stop_gradient_p(x), dtype=type)


@op("Shape VariableShape")
def _shape(x: Tensor, *, out_type: DType = int32) -> Tensor:
    return asarray(list(x._shape), out_type)


@op("ShapeN")
def _shapes(*inputs: Tensor, out_type: DType = int32) -> list[Tensor]:
    return [_shape(x, out_type=out_type) for x in inputs]


@op("Size")
def _size(x: Tensor, *, out_type: DType = int32) -> Tensor:
    return asarray(x.size, out_type)


@op("PlaceholderWithDefault")
def _default(x: Tensor, *, shape: Sequence[int | None] | None) -> Tensor:
    return x


@op("Reshape")
def _reshape(x: Tensor, shape: Tensor) -> Tensor:
    return arrays.reshape(x, as_shape(sizes(shape)))


@op("EnsureShape")
def _ensure_shape(x: Tensor, *, shape: Sequence[int | None] | None) -> Tensor:
    return x if shape is None else arrays.ensure_shape(x, shape, ValueError)


@op("Squeeze")
def _squeeze(x: Tensor, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    return arrays.squeeze(x, squeeze_dims)


@op("Pack")
def _pack(*parts: Tensor, axis: int = 0) -> Tensor:
    return stack(parts, axis)


@op("Unpack")
def _unpack(x: Tensor, *, num: int, axis: int = 0) -> list[Tensor]:
    axis = one_axis("Unpack", axis, x.ndim)
    raise_if(x._shape[axis] != num, ValueError(f"Unpack: {x.type} does not have {num} parts"))
    return [x[along(axis, number)] for number in range(num)]


@op("Split")
def _split(axis: Tensor, x: Tensor, *, num_split: int) -> list[Tensor]:
    return arrays.split(x, num_split, known(axis), ValueError)


@op("SplitV")
def _split_v(x: Tensor, lengths: Tensor, axis: Tensor, *, num_split: int) -> list[Tensor]:
    return arrays.split(x, sizes(lengths), known(axis), ValueError)


@op("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    raise_if(delta == 0, ValueError("Range: the step is zero"))
    wrong_way = ((delta > 0) & (start > limit)) | ((delta < 0) & (start < limit))
    raise_if(wrong_way, ValueError("Range: the step leads away from the limit"))
    first, end, step = [x if constant_of(x) is None else known(x) for x in (start, limit, delta)]
    return arrays.steps(first, end, step, start.dtype)


@op("Slice")
def _slice(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return arrays.block(x, sizes(begin), sizes(size), IndexError)


@op("StridedSlice")
def _strided_slice(
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    key: list[Any] = []
    parts = zip(sizes(begin), sizes(end), known(strides), strict=True)
    for number, (start, stop, step) in enumerate(parts):
        bit = 1 << number
        if (ellipsis_mask | new_axis_mask) & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(
                slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            )
    return x[tuple(key)]


def _index(name: str, indices: Tensor) -> Tensor:
    """TensorFlow does not count from the end."""
    raise_if(indices < 0, IndexError(f"{name}: an index is negative"))
    return astype(indices, int64)


@op("GatherV2")
def _gather(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int = 0) -> Tensor:
    return arrays.gather(x, indices, known(axis), batch_dims, IndexError)


_ON_BAD_INDICES: dict[str, Any] = {"bad_indices_policy": ["", "DEFAULT", "ERROR"]}

op("GatherNd", **_ON_BAD_INDICES)(lambda x, indices: x[arrays.coordinates(x, indices, IndexError)])
op("TensorScatterUpdate", **_ON_BAD_INDICES)(
    lambda x, indices, updates: x.at[arrays.coordinates(x, indices, IndexError)].set(updates)
)


@op("TensorScatterAdd", **_ON_BAD_INDICES)
def _scatter_add(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    result: Tensor = x.at[arrays.coordinates(x, indices, IndexError)].add(updates)
    return result


@op("ScatterNd", **_ON_BAD_INDICES)
def _scatter(indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    return _scatter_add(zeros(sizes(shape), updates.dtype), indices, updates)


@op("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = -1) -> Tensor:
    return arrays.one_hot(indices, sizes(depth), on, off, axis)


@op("PreventGradient")
def _prevent_gradient(x: Tensor, *, message: str = "") -> Tensor:
    return without_gradient("PreventGradient", [x], [], message or "the graph forbids that")[0]


# A resource is a variable, or a tensor if it is only read.
@op("ReadVariableOp")
def _read(resource: Any, *, dtype: DType) -> Tensor:
    if resource.dtype != dtype:
        raise TypeError(f"expected a variable of {dtype}, got {resource.type}")
    return asarray(resource)


@op("ResourceGather", batch_dims=[0], validate_indices=[False, True])
def _gather_rows(resource: Any, indices: Tensor, *, dtype: DType) -> Tensor:
    return arrays.gather(_read(resource, dtype=dtype), indices, 0, 0, IndexError)


def _assigning(method: str) -> Any:
    def assign(resource: Any, value: Tensor, *, dtype: DType) -> list[Tensor]:
        if not isinstance(resource, Variable) or resource.dtype != dtype:
            raise TypeError(f"the graph assigns to an input, so pass a tigon.Variable of {dtype}")
        getattr(resource, method)(value)
        return []

    return assign


op("AssignVariableOp", validate_shape=[False, True])(_assigning("assign"))
op("AssignAddVariableOp")(_assigning("assign_add"))
op("AssignSubVariableOp")(_assigning("assign_sub"))


SAVED = object()
"""Once TensorFlow has differentiated a graph, its loops and branches also save values for the way
back. They are not computed here, and may only be passed along."""


@op("EmptyTensorList TensorListPushBack TensorListElementShape OptionalFromValue OptionalNone")
def save_for_gradient(*inputs: Any) -> object:
    return SAVED


class EmptyList:
    """A list is a tensor of rows. This is one whose rows' shape is not known until one is set."""

    def __init__(self, length: Any) -> None:
        self.length = length
        self.row: TensorType | None = None

    def filled(self) -> Tensor:
        if self.row is None or self.row.size is None:
            raise TypeError("the shape of a list's elements is unknown; give it an `element_shape`")
        return zeros([self.length, *self.row.static_shape], self.row.dtype)


def _rows(items: Tensor | EmptyList) -> Tensor:
    return items.filled() if isinstance(items, EmptyList) else items


@op("TensorListReserve")
def _reserve(shape: Tensor, length: Tensor, *, element_dtype: DType | None) -> Tensor | EmptyList:
    dims = sizes(shape)
    if not shape.ndim or any(isinstance(dim, int) and dim < 0 for dim in dims):
        return EmptyList(sizes(length))
    return zeros([sizes(length), *dims], element_dtype)


@op("TensorListSetItem", resize_if_index_out_of_bounds=[False])
def _set_item(items: Tensor | EmptyList, index: Tensor, row: Tensor) -> Tensor:
    if isinstance(items, EmptyList):
        items.row = row.type
    rows = _rows(items)
    rows_shape = rows._shape[1:]
    error = ValueError(f"a list of {rows.type} cannot hold {row.type}")
    raise_if(len(rows_shape) != row.ndim, error)
    for have, want in zip(row._shape, rows_shape, strict=True):
        raise_if(have != want, error)
    result: Tensor = rows.at[_index("TensorListSetItem", index)].set(row)
    return result


op("TensorListFromTensor")(lambda rows, shape: rows)
op("TensorListGetItem")(lambda items, index, shape: _rows(items)[_index("a list", index)])
op("TensorListLength")(
    lambda items: asarray(items.length if isinstance(items, EmptyList) else items._shape[0], int32)
)


@op("TensorListStack")
def _stack_list(items: Tensor | EmptyList, shape: Tensor, *, num_elements: int = -1) -> Tensor:
    rows, error = _rows(items), ValueError(f"a list does not have {num_elements} elements")
    raise_if(num_elements != -1 and rows._shape[0] != num_elements, error)
    return rows
