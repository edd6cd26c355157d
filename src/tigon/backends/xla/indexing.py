"""Gather and scatter. XLA clamps a bad index in silence, and orders repeated writes as it likes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tigon.backends.xla.lowerings import JaxValue
from tigon.ops.array.gather_scatter import Axes


class PickedElements:
    """The elements of an array that a mask and some indices pick, as `gather` defines them.

    The trailing axes that are taken whole are *windows*, which XLA moves as rows. The axes before
    them are *picked*, and are flattened so that one address selects a row.
    """

    def __init__(
        self,
        shape: Sequence[int],
        selectors: Sequence[JaxValue],
        axes: Axes,
        rank: int,
        updates: Sequence[int] = (),
    ) -> None:
        selectors = [x.reshape((1,) * (rank - x.ndim) + x.shape) for x in selectors]
        self._shape, self._axes, (self._mask, *indices) = tuple(shape), axes, selectors
        self._indices = dict(
            zip([n for n, a in enumerate(axes) if a is None], indices, strict=True)
        )
        kept = [shape[axes.index(a)] if a in axes else 1 for a in range(rank)]
        self._space = np.broadcast_shapes(kept, updates, *[x.shape for x in selectors])
        # XLA moves whole rows: the last axes, if they are in order and nothing else varies on them.
        self._windows: list[int] = []
        for size, axis in zip(shape[::-1], axes[::-1], strict=True):
            if axis is None or axis > min(self._windows, default=rank):
                break
            if size != self._space[axis] or any(x.shape[axis] != 1 for x in selectors):
                break
            self._windows.insert(0, axis)
        self._picked = range(len(shape) - len(self._windows))
        self._count = math.prod(shape[: len(self._picked)])
        self._starts = [1 if a in self._windows else n for a, n in enumerate(self._space)]

    def violations(self) -> Iterator[tuple[JaxValue, JaxValue, int]]:
        """For each index that may be out of bounds: whether it is, its value, and the size."""
        for number, index in self._indices.items():
            size = self._shape[number]
            if isinstance(index, np.ndarray) and ((index >= -size) & (index < size)).all():
                continue
            index = index.astype(np.int64)
            outside = jnp.ravel(self._mask & ((index < -size) | (index >= size)))
            if outside.size:
                values = jnp.broadcast_arrays(index, self._mask)[0].ravel()
                yield outside.any(), values[jnp.argmax(outside) if outside.size > 1 else 0], size

    def _rows(self, x: JaxValue) -> JaxValue:
        """`x`, with the picked axes made into its first. One index is cheaper than several."""
        return jnp.reshape(x, (self._count, *x.shape[len(self._picked) :]))

    def _addresses(self) -> JaxValue:
        """The row at each position, with the axes of the index space that are not windows."""
        dtype = np.int32 if self._count < 2**31 else np.int64
        address = jnp.zeros(self._starts, dtype)
        for number in self._picked:
            size, axis = self._shape[number], self._axes[number]
            if axis is None:
                index = jnp.asarray(self._indices[number]).astype(dtype)
                address = address * size + jnp.where(index < 0, index + size, index)
            elif size > 1:
                address = address * size + lax.broadcasted_iota(dtype, self._starts, axis)
        return jnp.squeeze(address, self._windows)

    def gather(self, x: JaxValue) -> JaxValue:
        if not x.size or not math.prod(self._space):
            return jnp.zeros(self._space, x.dtype)
        rows = self._rows(x)
        numbers = lax.GatherDimensionNumbers(tuple(self._windows), (0,), (0,))
        starts, sizes = self._addresses()[..., None], (1, *rows.shape[1:])
        values = lax.gather(rows, starts, numbers, sizes, mode="clip")
        is_unmasked = isinstance(self._mask, np.ndarray) and self._mask.all()
        return values if is_unmasked else jnp.where(self._mask, values, x.dtype.type(0))

    def scatter(self, x: JaxValue, updates: JaxValue, add: bool, is_stack: bool) -> JaxValue:
        """Write or add the updates. The last write to an element wins. A stack has only one."""
        if not x.size or not math.prod(self._space):
            return x
        mask = jnp.squeeze(jnp.broadcast_to(self._mask, self._starts), self._windows)
        # A masked write goes past the end, where XLA drops it. That takes a branch, which costs
        # more than the write, so a stack's goes to its spare row instead.
        nowhere = self._count - 1 if is_stack else self._count
        address = jnp.where(mask, self._addresses(), nowhere)
        if not (add or is_stack) and self._may_repeat():
            address = jnp.where(self._overwritten(address), self._count, address)
        numbers = lax.ScatterDimensionNumbers(tuple(self._windows), (0,), (0,))
        write = lax.scatter_add if add else lax.scatter
        updates = jnp.broadcast_to(updates, self._space)
        rows = write(self._rows(x), address[..., None], updates, numbers, mode="drop")
        return rows.reshape(x.shape)

    def _may_repeat(self) -> bool:
        own = {axis for size, axis in zip(self._shape, self._axes, strict=True) if size > 1}
        return any(size > 1 and axis not in own for axis, size in enumerate(self._starts))

    def _overwritten(self, address: JaxValue) -> JaxValue:
        """Whether a later position has the same address."""
        flat, order = address.ravel(), jnp.arange(address.size)
        if flat.size**2 <= self._count:  # A few writes must not take time for the whole array.
            found = ((flat[:, None] == flat) & (order[:, None] < order)).any(1)
        else:
            latest = jnp.full(self._count, -1).at[flat].max(order, mode="drop")
            found = latest.at[flat].get(mode="clip") != order
        return found.reshape(address.shape)
