"""Cotangents for code that reads and writes fixed windows of large arrays, as a stencil does.

By its own rule each slice would pad its cotangent to a whole array, and each write would test its
indices for repeats. Here the terms of an array wait until all are known. One that goes to
several windows is framed once with zeros, so that they add up in one pass:

    y = u[2:] + u[1:-1] + u[:-2]        framed = zeros(n + 2).at[2:-2].set(dy)
                                        du = framed[:-2] + framed[1:-1] + framed[2:]
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import Symbol
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import chain_p, where
from tigon.ops.base.iota import iota, iota_p
from tigon.ops.base.shaping import (
    apply_window,
    broadcast_to,
    concat,
    concat_p,
    expand_dims,
    reshape_p,
    slice_p,
)
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO, structural_zero
from tigon.ops.math.arithmetic import add, multiply
from tigon.transforms.replay import compact
from tigon.transforms.reverse.residuals import SMALL_PART_RATIO
from tigon.transforms.reverse.running_totals import is_large

_INDEX_OPS = (const_p, iota_p, add, multiply, reshape_p)
_MIN_WINDOWS_TO_FRAME = 3


class Window(NamedTuple):
    starts: tuple[int, ...]
    shape: tuple[int, ...]

    def of(self, x: Tensor) -> Tensor:
        for axis, (start, length) in enumerate(zip(self.starts, self.shape, strict=True)):
            if length != x.type.shape[axis]:
                x = apply_window(slice_p, x, axis, start, length)
        return x

    def mask(self, array: TensorType) -> Tensor:
        inside = asarray(True)
        for axis, size in enumerate(array.static_shape):
            if self.shape[axis] != size:
                place = expand_dims(iota(size), range(1, len(self.shape) - axis))
                start = self.starts[axis]
                inside = inside & ((place >= start) & (place < start + self.shape[axis]))
        return inside

    def written(self, x: Tensor, new: Tensor) -> Tensor:
        rank = len(self.shape)
        axes = tuple(a if self.shape[a] == x.type.shape[a] else None for a in range(rank))
        indices = [
            expand_dims(self.starts[a] + iota(self.shape[a]), range(1, rank - a))
            for a in range(rank)
            if axes[a] is None
        ]
        return apply_one(
            scatter_p, x, new, asarray(True), *indices, axes=axes, rank=rank, add=False
        )


def stencil_windows(function: Function) -> dict[Node, tuple[Value, Window]]:
    """The array and the window of each such scatter, and if there is one, of each such slice.

    Slices that are stacked are left out, since the back ends know the pads of a convolution.
    """
    found = {node: _written(node) for node in function.nodes if node.primitive is scatter_p}
    if any(found.values()):
        parts = [x for node in function.nodes if node.primitive is concat_p for x in node.inputs]
        stacked = {node.inputs[0] for x in parts if (node := x.made_by(reshape_p))}
        slices = [node for node in function.nodes if node.primitive is slice_p]
        found |= {node: _read(node) for node in slices if node.outputs[0] not in stacked}
    return {node: place for node, place in found.items() if place is not None}


def _is_large_part(part: TensorType, array: TensorType) -> bool:
    if part.size is None or array.size is None or not array.differentiable:
        return False
    return is_large(part) and SMALL_PART_RATIO * part.size > array.size


def _read(node: Node) -> tuple[Value, Window] | None:
    array = part = node.outputs[0]
    starts = [0] * len(part.type.shape)
    while (inner := array.made_by(slice_p)) and len(inner.inputs) == inner.attrs["step"] == 1:
        starts[inner.attrs["axis"]] += inner.attrs["sizes"][0]
        array = inner.inputs[0]
    if array is part or not _is_large_part(part.type, array.type):
        return None
    return array, Window(tuple(starts), part.type.static_shape)


def _written(node: Node) -> tuple[Value, Window] | None:
    (array, new, mask, *indices), rank = node.inputs, node.attrs["rank"]
    is_whole = mask.constant is not None and mask.constant.all() and rank == len(array.type.shape)
    if not (is_whole and _is_large_part(new.type, array.type)):
        return None
    starts, shape = [], new.type.static_shape
    for axis, kept in enumerate(node.attrs["axes"]):
        if kept is not None:
            if kept != axis or shape[axis] != array.type.shape[axis]:
                return None
            starts.append(0)
            continue
        if (index := _folded(indices.pop(0))) is None or not index.size:
            return None
        start = int(index.flat[0])
        run = np.arange(start, start + shape[axis]).reshape([-1] + [1] * (rank - 1 - axis))
        is_inside = 0 <= start <= array.type.static_shape[axis] - shape[axis]
        if not (is_inside and np.array_equal(index, run)):
            return None
        starts.append(start)
    return array, Window(tuple(starts), shape)


def _folded(index: Value, depth: int = 5) -> Array | None:
    """The value of an index that a slice with constant bounds has made."""
    node = index.producer
    if not depth or node is None or node.primitive not in _INDEX_OPS or index.type.size is None:
        return None
    operands = [known for x in node.inputs if (known := _folded(x, depth - 1)) is not None]
    return node.compute(operands)[0] if len(operands) == len(node.inputs) else None


class Roll(NamedTuple):
    """A concatenation of the end of an array with its start. Its cotangent is rolled back."""

    array: Value
    axis: int
    shift: int

    def undone(self, cotangent: Tensor) -> Tensor:
        rest = self.array.type.static_shape[self.axis] - self.shift
        parts = [(self.shift, rest), (0, self.shift)]
        return concat([apply_window(slice_p, cotangent, self.axis, *p) for p in parts], self.axis)


def as_roll(node: Node) -> Roll | None:
    parts = compact(x.made_by(slice_p) for x in node.inputs) if node.primitive is concat_p else []
    if not len(parts) == len(node.inputs) == 2 or node.outputs[0].type.size is None:
        return None
    array, axis = parts[0].inputs[0], node.attrs["axis"]
    shift, rest = (x.type.static_shape[axis] for x in node.inputs)
    is_roll = array.type == node.outputs[0].type and all(
        list(part.inputs) == [array] and part.attrs == {"axis": axis, "sizes": sizes, "step": 1}
        for part, sizes in zip(parts, [(rest, shift), (0, rest)], strict=True)
    )
    return Roll(array, axis, shift) if is_roll else None


class _Term(NamedTuple):
    """A cotangent for one window: a base, times some scalars by the chain rule."""

    window: Window
    base: Symbol
    slopes: Sequence[Tensor]

    @staticmethod
    def of(window: Window, term: Symbol) -> _Term:
        value, slopes = term.value, list[Tensor]()
        while (product := value.made_by(chain_p)) and not product.inputs[1].type.shape:
            value = product.inputs[0]
            slopes.insert(0, Symbol(product.inputs[1], term.builder))
        return _Term(window, Symbol(value, term.builder), slopes)

    def scaled(self, base: Tensor) -> Tensor:
        return functools.reduce(chain_p, self.slopes, base)


class WindowTerms:
    """The terms of one array's cotangent. Those that span the array fuse into one pass."""

    def __init__(self, type: TensorType) -> None:
        self._type = type
        self._terms: dict[Value, list[_Term]] = defaultdict(list)
        self._wholes: list[Tensor] = []

    def add_inside(self, window: Window, cotangent: Tensor) -> None:
        assert isinstance(cotangent, Symbol)
        term = _Term.of(window, cotangent)
        self._terms[term.base.value].append(term)

    def add_around(self, window: Window, cotangent: Tensor) -> None:
        """A term for the whole array, but for a window that has been overwritten."""
        self._wholes.append(where(window.mask(self._type), STRUCTURAL_ZERO, cotangent))

    def added_to(self, total: Tensor | None) -> Tensor:
        wholes, rest = [*compact([total]), *self._wholes], dict[Window, Tensor]()
        for terms in self._terms.values():
            if (spread := self._spread(terms[0].base, [t.window for t in terms])) is not None:
                wholes += map(_Term.scaled, terms, spread)
                continue
            for term in terms:
                window, scaled = term.window, term.scaled(term.base)
                rest[window] = rest[window] + scaled if window in rest else scaled
        total = sum(wholes[1:], wholes[0]) if wholes else self._zeros(self._type.static_shape)
        for window, scaled in rest.items():
            total = window.written(total, window.of(total) + scaled)
        return total

    def _spread(self, base: Symbol, windows: Sequence[Window]) -> list[Tensor] | None:
        """The base in each of the windows, with zeros around it, if that is cheap."""
        node, shape = base.value.made_by(slice_p), self._type.static_shape
        array, origin = (node and _read(node)) or (base.value, None)
        if array.type == self._type and set(windows) == {origin}:  # It goes back where it was.
            whole = Symbol(array, base.builder)
            return [where(windows[0].mask(self._type), whole, STRUCTURAL_ZERO)] * len(windows)
        if len(set(windows)) < _MIN_WINDOWS_TO_FRAME:
            return None
        starts = np.array([window.starts for window in windows])
        last = starts.max(axis=0)
        frame = self._zeros((last - starts.min(axis=0) + shape).tolist())
        framed = Window(tuple(last.tolist()), windows[0].shape).written(frame, base)
        return [Window(tuple(corner), shape).of(framed) for corner in (last - starts).tolist()]

    def _zeros(self, shape: Sequence[int]) -> Tensor:
        return broadcast_to(structural_zero(self._type.dtype), tuple(shape))
