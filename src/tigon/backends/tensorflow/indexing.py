"""Slices, gathers, scatters and stacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tigon.backends.tensorflow.errors import raise_if
from tigon.backends.tensorflow.graph_writer import Edge, GraphBody, Size
from tigon.backends.tensorflow.integers import held_as, wrapped
from tigon.core.dtypes import bool_, int64
from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import OUT_OF_BOUNDS
from tigon.ops.base.linear import join_sizes

_MAX_SLICED_RANK = 6
_MAX_STACK_ELEMENTS = 2**30
_SPARE_ROWS = 16  # So that a short stack does not grow at every other push.


def zeros(scope: GraphBody, dims: Sequence[Size], dtype: Any) -> Edge:
    return scope.constant(0, dtype).broadcast(dims)


def _is_block(node: Node) -> bool:
    """Whether the window is static, not empty and without gaps."""
    (x, *operands), attrs = node.inputs, node.attrs
    is_known = not operands and x.type.shape[attrs["axis"]] and attrs["sizes"][1]
    return bool(is_known) and attrs["step"] == 1 and len(x.type.shape) <= _MAX_SLICED_RANK


def lower_slice(scope: GraphBody, node: Node, x: Edge, *operands: Edge) -> Edge:
    (start, count), axis = join_sizes(node.attrs["sizes"], operands), node.attrs["axis"]
    if not _is_block(node):
        return x.take(scope.iota(count) * node.attrs["step"] + start, axis)
    is_cut = [a == axis for a in range(len(node.inputs[0].type.shape))]
    return x.then(
        "Slice", [start * cut for cut in is_cut], [count if cut else -1 for cut in is_cut]
    )


def lower_pad(scope: GraphBody, node: Node, x: Edge, *operands: Edge) -> Edge:
    (start, total), axis = join_sizes(node.attrs["sizes"], operands), node.attrs["axis"]
    dims, step = x.dims(node.inputs[0].type.shape), node.attrs["step"]
    if _is_block(node):
        ends = start, total - start - dims[axis]
        return x.then("Pad", [ends if a == axis else (0, 0) for a in range(len(dims))])
    # Each element comes from `x`, or from one row of zeros after it.
    distance = scope.iota(total) - start
    source = distance // step
    is_inside = (distance % step).eq(0) & (source >= 0) & (source < dims[axis])
    row = zeros(scope, [*dims[:axis], 1, *dims[axis + 1 :]], x.dtype)
    return scope.concat([x, row], axis).take(is_inside.select(source, dims[axis]), axis)


def _checked(node: Node, index: Edge, size: Size, mask: Edge | None) -> Edge:
    """The index, checked against the size, and with a negative one counted from the start."""
    if not node.may_raise:
        return index
    length = index.scope.scalar(size)
    is_outside = (index < -length) | (index >= length)
    is_outside = is_outside if mask is None else is_outside & mask
    culprit = is_outside.select(index, -(2**63)).reshape(-1).then("Max", 0)
    raise_if(is_outside, IndexError(OUT_OF_BOUNDS), [culprit, length])
    return index.scope.after_effects((index < 0).select(index + length, index))


def _mask_of(node: Node, selectors: Sequence[Edge]) -> Edge | None:
    constant = node.inputs[-len(selectors)].constant
    is_everywhere = constant is not None and constant.size == 1 and constant.all()
    return None if is_everywhere else selectors[0]


def _offsets(scope: GraphBody, node: Node, x: Edge, selectors: Sequence[Edge]) -> Edge:
    """Where in the flattened `x` each position of the index space lies. -1 if it is masked."""
    dims, rank = x.dims(node.inputs[0].type.shape), node.attrs["rank"]
    mask, indices = _mask_of(node, selectors), iter(selectors[1:])
    offsets = zeros(scope, [1] * rank, int64)
    for size, axis in zip(dims, node.attrs["axes"], strict=True):
        if axis is None:
            offsets = offsets * size + _checked(node, next(indices), size, mask)
        else:
            offsets = offsets * size + scope.iota(size).reshape(size, *[1] * (rank - 1 - axis))
    return offsets if mask is None else mask.select(offsets, -1)


def _row_axis(node: Node) -> int | None:
    """The axis of `x` that is indexed, if the selection is `x[:, ..., :, index]`."""
    (x, _, *indices), axes, rank = node.inputs, node.attrs["axes"], node.attrs["rank"]
    if len(indices) != 1:
        return None
    before, shape = axes.index(None), indices[0].type.shape
    end, shape = rank - (len(x.type.shape) - before - 1), (1,) * (rank - len(shape)) + shape
    is_simple = axes == (*range(before), None, *range(end, rank))
    return before if is_simple and {*shape[:before], *shape[end:]} <= {1} else None


def _used(offsets: Edge) -> Edge:
    """The positions in a vector of offsets that are not masked, as a column."""
    return (offsets >= 0).then("Where", result=int64)


def lower_gather(scope: GraphBody, node: Node, x: Edge, *selectors: Edge) -> Edge:
    """`GatherV2` along one axis if that is enough, and otherwise on the flattened array."""
    type, mask = node.inputs[0].type, _mask_of(node, selectors)
    if mask is None and (axis := _row_axis(node)) is not None:
        index = _checked(node, selectors[1], x.dims(type.shape)[axis], None)
        rank = node.attrs["rank"]
        own = index.dims(node.inputs[2].type.shape)
        own = [*[1] * (rank - len(own)), *own][axis : rank - (len(type.shape) - axis - 1)]
        return x.take(index.reshape(*own), axis)
    offsets, elements = _offsets(scope, node, x, selectors), x.reshape(-1)
    if mask is None:
        return elements.take(offsets)
    if type.size:
        return (offsets >= 0).select(elements.take(offsets.then("Maximum", 0)), 0)
    # There may be no element for the masked positions to read.
    flat = offsets.reshape(-1)
    places, blank = _used(flat), zeros(scope, [flat.size()], x.dtype)
    found = elements.take(flat.take(places.reshape(-1)))
    return blank.then("TensorScatterUpdate", places, found).then("Reshape", offsets.shape())


def lower_scatter(scope: GraphBody, node: Node, x: Edge, updates: Edge, *selectors: Edge) -> Edge:
    """A scatter on the flattened array, without masked or overwritten updates."""
    type, adds = node.inputs[0].type, node.attrs["add"]
    offsets = _offsets(scope, node, x, selectors).then("BroadcastTo", updates.shape()).reshape(-1)
    updates = updates.reshape(-1)
    if _mask_of(node, selectors) is not None:
        places = _used(offsets).reshape(-1)
        offsets, updates = offsets.take(places), updates.take(places)
    if not (adds or type.linear) and any(index.type.size != 1 for index in node.inputs[3:]):
        # The last update must win, and TensorFlow promises no order.
        count, results = offsets.size(), {"y": int64, "idx": int64}
        offsets, groups = scope.ops("Unique", offsets, results=results, out_idx=int64)
        updates = updates.take(scope.iota(count).then("UnsortedSegmentMax", groups, offsets.size()))
    dtype = int64 if adds and x.dtype == bool_ else x.dtype
    operands = offsets.reshape(offsets.size(), 1), updates.cast(dtype)
    op = "TensorScatterAdd" if adds else "TensorScatterUpdate"
    result = x.reshape(-1).cast(dtype).then(op, *operands).cast(x.dtype)
    result = result.reshape(*x.dims(type.shape))
    return wrapped(result, type.dtype) if adds else result


def lower_new_stack(scope: GraphBody, node: Node, *operands: Edge) -> Edge:
    return zeros(
        scope, [0, *join_sizes(node.attrs["sizes"], operands)], held_as(node.attrs["dtype"])
    )


def lower_reserve(scope: GraphBody, node: Node, words: Edge, needed: Edge) -> Edge:
    """Grow a stack to over twice the rows that it needs, if it has too few."""
    shape = node.inputs[0].type.shape

    def grown(inner: GraphBody, words: Edge, rows: Edge) -> list[Edge]:
        capacity, *row = words.dims(shape)
        error = RecursionError("the stack of a recursion, or of a loop's gradient, is full")
        raise_if(rows * math.prod(row) > _MAX_STACK_ELEMENTS, error)
        more = inner.after_effects(2 * rows + _SPARE_ROWS - capacity)
        return [inner.concat([words, zeros(inner, [more, *row], words.dtype)], 0)]

    args = [words, needed.reshape(-1).then("Max", 0)]
    bodies = lambda inner, words, rows: [words], grown
    branches = [scope.graph.function([x.dtype for x in args], body, node) for body in bodies]
    return scope.branch(args[1] > words.shape().take(0), branches, args)[0]
