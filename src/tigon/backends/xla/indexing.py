"""Gather and scatter. XLA clamps a bad index in silence, and orders repeated writes as it likes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from tigon.backends.xla.kernels import Traced
from tigon.ops.gathering import Axes


class Selection:
    """The elements of an array that a mask and some indices pick, as in `ops.gathering`."""

    def __init__(
        self,
        shape: Sequence[int],
        selectors: Sequence[Traced],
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
        # XLA moves whole windows along the axes on which nothing else varies, if they are in order.
        self._windows: list[int] = []
        for size, axis in zip(shape, axes, strict=True):
            if axis is not None and axis > max(self._windows, default=-1):
                is_whole = size == self._space[axis] and all(x.shape[axis] == 1 for x in selectors)
                self._windows += [axis] * is_whole
        self._picked = tuple(n for n, axis in enumerate(axes) if axis not in self._windows)
        self._starts = [1 if a in self._windows else n for a, n in enumerate(self._space)]

    def violations(self) -> Iterator[tuple[Traced, Traced, int]]:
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

    def _coordinates(self) -> list[Traced]:
        """For each axis that is not a window, the coordinate at which each window starts."""
        coordinates = []
        for number in self._picked:
            size, axis = self._shape[number], self._axes[number]
            if axis is None:
                index = jnp.asarray(self._indices[number], np.int64)
                coordinate = jnp.where(index < 0, index + size, index)
            else:
                coordinate = lax.broadcasted_iota(np.int64, self._starts, axis) * (size > 1)
            coordinates.append(jnp.broadcast_to(coordinate, self._starts))
        return coordinates

    def _packed(self, coordinates: Sequence[Traced]) -> Traced:
        return jnp.stack([jnp.squeeze(x, self._windows) for x in coordinates], -1)

    def _in_place(self, x: Traced) -> Traced:
        """`x` as a part of the index space, when nothing is picked."""
        return x.reshape([n if a in self._windows else 1 for a, n in enumerate(self._space)])

    def gather(self, x: Traced) -> Traced:
        if not x.size or not math.prod(self._space):
            return jnp.zeros(self._space, x.dtype)
        if self._picked:
            numbers = lax.GatherDimensionNumbers(tuple(self._windows), self._picked, self._picked)
            sizes = [1 if n in self._picked else size for n, size in enumerate(x.shape)]
            values = lax.gather(x, self._packed(self._coordinates()), numbers, sizes, mode="clip")
        else:
            values = jnp.broadcast_to(self._in_place(x), self._space)
        return values if self._is_unmasked() else jnp.where(self._mask, values, x.dtype.type(0))

    def _is_unmasked(self) -> bool:
        return isinstance(self._mask, np.ndarray) and bool(self._mask.all())

    def scatter(self, x: Traced, updates: Traced, add: bool, distinct: bool) -> Traced:
        """`distinct` promises that no element is picked twice."""
        if not x.size or not math.prod(self._space):
            return x
        mask, coordinates = jnp.broadcast_to(self._mask, self._starts), self._coordinates()
        if not (add or distinct) and self._may_repeat():
            mask = self._last_writes(coordinates, mask)
        picked, shape = self._picked, x.shape
        if not picked:  # A new first axis gives it something to be indexed along.
            x, picked, coordinates = x[None], (0,), [jnp.zeros(self._starts, np.int64)]
        coordinates[0] = jnp.where(mask, coordinates[0], x.shape[picked[0]])  # These are dropped.
        numbers = lax.ScatterDimensionNumbers(tuple(self._windows), picked, picked)
        write = lax.scatter_add if add else lax.scatter
        updates = jnp.broadcast_to(updates, self._space)
        return write(x, self._packed(coordinates), updates, numbers, mode="drop").reshape(shape)

    def _may_repeat(self) -> bool:
        own = {axis for size, axis in zip(self._shape, self._axes, strict=True) if size > 1}
        return any(size > 1 and axis not in own for axis, size in enumerate(self._starts))

    def _last_writes(self, coordinates: Sequence[Traced], mask: Traced) -> Traced:
        """The positions in the mask that no later one overwrites."""
        address, count = jnp.zeros(self._starts, np.int64), 1
        for number, coordinate in zip(self._picked, coordinates, strict=True):
            address, count = address * self._shape[number] + coordinate, count * self._shape[number]
        address, order = jnp.where(mask, address, count).ravel(), jnp.arange(mask.size)
        if mask.size**2 <= count:  # A few writes must not take time for the whole array.
            overwritten = ((address[:, None] == address) & (order[:, None] < order)).any(1)
        else:
            latest = jnp.full(count, -1).at[address].max(order, mode="drop")
            overwritten = latest.at[address].get(mode="clip") != order
        return mask & ~overwritten.reshape(mask.shape)
