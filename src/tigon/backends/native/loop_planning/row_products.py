"""Computes before a loop, as one product, what its trips compute from one row each.

    for j in range(n):                          p = a[:, :n].T @ w
        y[j] = f(a[:, j] @ w[:, j:])    =>      for j in range(n):
                                                    y[j] = f(p[j, j:])

Vectors times a matrix become a matrix product, which reads the matrix far less often. Dot products
with the columns of a matrix become a vector times it, which reads along its rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.loop_planning.first_trip import VIEWS, FirstTrip
from tigon.backends.native.loop_planning.plans import MAX_KNOWN
from tigon.backends.native.lower.kernels.spans import is_inside, spans_of
from tigon.core.dispatch import apply, apply_one
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import build, derived_from
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import InBoundsAttrs, gather_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.linear import join_sizes
from tigon.ops.base.shaping import (
    apply_window,
    conform,
    slice_p,
    squeeze,
    transpose_p,
)
from tigon.ops.linalg.products import dot, dot_p
from tigon.transforms.ranges.integers import Integers
from tigon.transforms.ranges.loops import Counter

_MIN_MATRIX = 1024  # Elements. A smaller one stays in registers or in the first cache.
_MAX_GROWTH = 4  # The product may be so many times as large as its larger operand.
_MAX_WASTE = 3  # It may compute so many times the elements that the trips use.


class _Unsuited(Exception):
    """The product stays in the loop."""


class _Rows(NamedTuple):
    """An operand, for all the trips at once."""

    tensor: Tensor
    axes: Sequence[int]
    """For each axis that a trip sees, that of the tensor."""
    trip_axis: int | None = None
    windows: Sequence[tuple[int, Node]] = ()
    """The slices that differ from trip to trip and have been left out, each with its axis."""


class Split(NamedTuple):
    before: Function
    """Takes the loop's arguments, and gives the product and the counter's first value."""
    inside: Function
    """Takes those two, and then the `operands`. It gives what the old product gave."""
    operands: Sequence[Value]


class RowProducts:
    """Those of one planned loop."""

    def __init__(self, loop: Node, counter: Counter, known: Integers) -> None:
        (body,), args, is_parallel = loop.functions, loop.inputs[1:], loop.notes["plan"].is_parallel
        self._body, self._counter, self._known = body, counter, known
        self._trips = (known[counter.stop_among(body, args)] - known[args[counter.position]]).number
        self._now = body.params[counter.position]
        self._first = FirstTrip(body, counter, is_parallel)

    def split(self, node: Node) -> Split | None:
        """The caller must show that the slices of `before` lie inside their arrays."""
        if node.primitive is not dot_p or node.outputs[0].type.dtype.kind != "f":
            return None
        if sum(x in self._first.fixed for x in node.inputs) == 2:
            return None
        windows: list[tuple[int, Node]] = []

        def before(*args: Tensor) -> Sequence[Tensor]:
            self._first.begin(args)
            return [self._product(node, windows), self._first[self._now]]

        try:
            with derived_from(node):
                function = build("products", self._body.param_types, before)
                operands = [self._now, *[x for _, each in windows for x in each.inputs[1:]]]
                types = [*function.result_types, *[x.type for x in operands]]
                (result,) = node.outputs
                inside = build("row", types, lambda *xs: [_row(windows, result.type, *xs)])
        except _Unsuited:
            return None
        return Split(function, inside, operands)

    def _product(self, node: Node, windows: list[tuple[int, Node]]) -> Tensor:
        """With the trips along axis 0. It adds to `windows` those that the result is to take."""
        operands, (*labels, out) = list(map(self._rows, node.inputs)), node.attrs["labels"]
        moving = [n for n, rows in enumerate(operands) if rows.trip_axis is not None]
        if len(moving) != 1 or not self._pays(node, operands[moving[0]], moving[0]):
            raise _Unsuited
        trip, tensors, own_labels = 1 + max(labels[0] + labels[1]), [], []
        for rows, own, others in zip(operands, labels, labels[::-1], strict=True):
            by_axis = dict(zip(rows.axes, own, strict=True))
            for axis, window in rows.windows:
                if axis not in by_axis or by_axis[axis] in others or self._is_wasteful(window):
                    raise _Unsuited
                windows.append((1 + out.index(by_axis[axis]), window))
            if rows.trip_axis is not None:
                by_axis[rows.trip_axis] = trip
            units = [axis for axis in range(rows.tensor.ndim) if axis not in by_axis]
            tensors.append(squeeze(rows.tensor, units))
            own_labels.append(tuple(by_axis[axis] for axis in sorted(by_axis)))
        return dot(tensors[0], tensors[1], (own_labels[0], own_labels[1], (trip, *out)))

    def _pays(self, node: Node, rows: _Rows, position: int) -> bool:
        if len(rows.axes) != 1 or rows.trip_axis in rows.axes:
            return False
        if not node.outputs[0].type.shape:
            return rows.trip_axis is not None and rows.trip_axis > rows.axes[0]
        own, other = node.attrs["labels"][position], node.attrs["labels"][1 - position]
        is_product = own[0] in other and own[0] not in node.attrs["labels"][2]
        return is_product and _most_elements(node.inputs[1 - position], self._known) >= _MIN_MATRIX

    def _is_wasteful(self, window: Node) -> bool:
        """Only of a length that rises or falls with the counter is the average known."""
        axis = window.attrs["axis"]
        used, whole = (self._known.shape(x)[axis] for x in (*window.outputs, window.inputs[0]))
        is_even = bool(used.terms) and used.latest is self._known[self._now].latest
        return not is_even or (max(used.low, 0) + used.high) * _MAX_WASTE < 2 * whole.high

    def _rows(self, value: Value) -> _Rows:
        if value in self._first.fixed:
            return _Rows(self._first[value], range(len(value.type.shape)))
        if (node := value.producer) is None or node.primitive not in (*VIEWS, gather_p):
            raise _Unsuited
        rows = self._rows(node.inputs[0])
        if node.primitive is slice_p:
            return self._sliced(rows, node)
        if node.primitive is gather_p:
            return self._indexed(rows, node)
        if node.primitive is transpose_p:
            return rows._replace(axes=[rows.axes[n] for n in node.attrs["axes"]])
        old = node.inputs[0]
        kept = [n for n, size in enumerate(old.type.shape) if size != 1]
        if [self._known.shape(old)[n] for n in kept] != [*self._known.shape(value)]:
            raise _Unsuited
        return rows._replace(axes=[rows.axes[n] for n in kept])

    def _sliced(self, rows: _Rows, node: Node) -> _Rows:
        axis, step = rows.axes[node.attrs["axis"]], node.attrs["step"]
        start, count = join_sizes(node.attrs["sizes"], node.inputs[1:])
        if axis == rows.trip_axis or axis in dict(rows.windows):
            raise _Unsuited
        if self._first.fixed.issuperset(node.inputs[1:]):
            low, size = (x if isinstance(x, int) else self._first[x] for x in (start, count))
            return rows._replace(tensor=apply_window(slice_p, rows.tensor, axis, low, size, step))
        if count == 1 and isinstance(start, Value):
            return self._along_trips(rows, axis, start)
        return rows._replace(windows=[*rows.windows, (axis, node)])

    def _indexed(self, rows: _Rows, node: Node) -> _Rows:
        """For `x[i]` and `x[:, i]`."""
        (_, mask, *indices), axes = node.inputs, node.attrs["axes"]
        others = [axis for axis in axes if axis is not None]
        is_row = len(indices) == 1 and others == [*range(node.attrs["rank"])]
        if not (is_row and mask.constant is not None and mask.constant.all()):
            raise _Unsuited
        position = axes.index(None)
        if not is_inside(spans_of(node)[position]) or rows.axes[position] in dict(rows.windows):
            raise _Unsuited
        rows = self._along_trips(rows, rows.axes[position], indices[0])
        return rows._replace(axes=[axis for axis in rows.axes if axis != rows.trip_axis])

    def _along_trips(self, rows: _Rows, axis: int, index: Value) -> _Rows:
        now = self._known[self._now]
        offset = self._known[index] - now
        is_in_step = not offset.terms or offset.latest.number < now.latest.number
        if rows.trip_axis is not None or not (is_in_step and index in self._first.counted):
            raise _Unsuited
        trips: Dim = self._trips or self._first[self._counter.stop] - self._first[self._now]
        tensor = apply_window(slice_p, rows.tensor, axis, self._first[index], trips)
        return rows._replace(tensor=tensor, trip_axis=axis)


def _row(
    windows: Sequence[tuple[int, Node]],
    type: TensorType,
    product: Tensor,
    first: Tensor,
    now: Tensor,
    *bounds: Tensor,
) -> Tensor:
    if not type.shape:
        attrs = InBoundsAttrs(axes=(None,), rank=0)
        return apply(gather_p, [product, asarray(True), now - first], attrs)[0]
    row, remaining = apply_window(slice_p, product, 0, now - first, 1), iter(bounds)
    for axis, window in windows:
        operands = [next(remaining) for _ in window.inputs[1:]]
        row = apply_one(slice_p, row, *operands, **{**window.attrs, "axis": axis})
    return conform(squeeze(row, 0), type.shape)


def _most_elements(value: Value, known: Integers) -> int:
    return math.prod(size.high for size in known.shape(value))


def is_safe(nodes: Sequence[Node], known: Integers) -> bool:
    """For a planned copy of `before`, which runs ahead of the loop's own checks."""
    for node in nodes:
        if node.primitive is slice_p and not is_inside(spans_of(node)[node.attrs["axis"]]):
            return False
        if node.primitive is dot_p:
            (left, right, out), (a, b) = node.attrs["labels"], map(known.shape, node.inputs)
            sizes = dict(zip(left, a, strict=True))
            if any(sizes.get(label, size) != size for label, size in zip(right, b, strict=True)):
                return False
            sizes.update(zip(right, b, strict=True))
            largest = min(max(_most_elements(x, known) for x in node.inputs), MAX_KNOWN)
            if len(out) > 1 and math.prod(sizes[n].high for n in out) > _MAX_GROWTH * largest:
                return False
    return True
