"""Which element of an array each position of a gather or a scatter stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import NativeArray, Size, is_number, plus, strides_of, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, View, both, broadcast, broadcast_dims
from tigon.backends.native.lower.kernels.spans import is_inside, spans_of
from tigon.backends.native.toolchain.ir_builder import U64, Val
from tigon.core.errors import Location
from tigon.graph.ir import Node
from tigon.ops.array.gather_scatter import OUT_OF_BOUNDS, Axes

_LEAST_INDEX = -(2**63)


class Index(NamedTuple):
    """The positions along one axis of the array, which has this size and stride."""

    view: View
    size: Size
    stride: Size
    is_checked: bool


class Selection(NamedTuple):
    """The views are from the index space. That of `x` has the axes that are not indexed."""

    x: View
    indices: Sequence[Index]
    mask: View | None
    location: Location | None

    def is_fixed_along(self, axis: int) -> bool:
        """Whether the indices and the mask stay the same along an axis of the space."""
        views = [*[index.view for index in self.indices], *filter(None, [self.mask])]
        return all(is_number(view.strides[axis], 0) for view in views)

    def at(self, tile: Tile) -> tuple[View, Val | None]:
        """Where the tile's elements are, and which lanes to use."""
        mask, offset = None if self.mask is None else tile.read(self.mask), self.x.offset
        for view, size, stride, is_checked in self.indices:
            index = tile.read(view)
            if is_checked:
                index = self._checked(tile.frame, index, size, both(tile.mask, mask))
            offset = plus(offset, times(index, stride))
        return self.x._replace(offset=offset), mask

    def _checked(self, frame: Frame, index: Val, size: Size, mask: Val | None) -> Val:
        """The index, counted from the start. Most are so already, and cost one comparison."""
        code, result = frame.code, frame.code.local(index)

        def is_outside(position: Val) -> Val:
            outside = position.to(U64) >= code.word(size).to(U64)
            return outside if mask is None else outside & mask

        with code.when(is_outside(index).any(), unlikely=True):
            result.set(wrapped := (index < 0).select(index + size, index))
            with code.when(is_outside(wrapped).any(), unlikely=True):
                reported = is_outside(wrapped).select(index, _LEAST_INDEX)
                if reported.lanes > 1:
                    name = f"llvm.vector.reduce.smax.{reported.type.suffix}"
                    reported = code.call(name, reported.type._replace(lanes=1), reported)
                frame.location = self.location
                frame.raise_(IndexError(OUT_OF_BOUNDS), reported, size)
        return result.get()


def select(
    frame: Frame, node: Node, x: NativeArray, selectors: Sequence[NativeArray]
) -> tuple[list[Size], Selection]:
    """The index space of a node, and what it selects. The selectors are its mask and indices."""
    axes: Axes = node.attrs["axes"]
    space = range(node.attrs["rank"])
    kept = [x.dims[axes.index(axis)] if axis in axes else 1 for axis in space]
    dims = broadcast_dims(frame, [kept, *[selector.dims for selector in selectors]])
    for axis in [axis for axis in axes if axis is not None]:
        frame.same_size(kept[axis], dims[axis], "indexing: sizes {} and {} differ")
    strides = strides_of(x.dims)
    if node.inputs[0].type.linear:
        # The members come last, but each one's row of a stack is kept in one piece.
        strides[1:] = reversed(strides_of(x.dims[1:][::-1]))
    mask, *views = (broadcast(selector, len(space)) for selector in selectors)
    indexed = [position for position, axis in enumerate(axes) if axis is None]
    spans = spans_of(node)
    indices = [
        Index(view, x.dims[n], strides[n], node.may_raise and not is_inside(spans[n]))
        for view, n in zip(views, indexed, strict=True)
    ]
    constant = node.inputs[-len(selectors)].constant
    is_unmasked = constant is not None and constant.all()
    source = View(x, [strides[axes.index(axis)] if axis in axes else 0 for axis in space])
    return dims, Selection(source, indices, None if is_unmasked else mask, node.location)
