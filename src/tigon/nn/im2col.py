"""im2col and col2im: copying out each window of a convolution, and adding the windows back.

    unfold([a, b, c, d], 3 taps)  is  [[a, b, c], [b, c, d]]

Staged code stacks shifted slices, which the back ends read as a view of the input. Eagerly that
would copy once for each axis, and pad the cotangent of every slice. So eager code has a primitive
for each direction.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tigon.core.dispatch import apply_one, is_staging
from tigon.core.dtypes import Array
from tigon.core.placement import open_placements
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.base.linear import Linear
from tigon.ops.base.shaping import apply_window, expand_dims, pad_p, slice_p, stack
from tigon.ops.base.structural_zeros import has_no_zeros, is_live, restore_live


class Window(NamedTuple):
    """How a window moves along one spatial axis."""

    taps: int
    stride: int = 1
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def starts(self) -> range:
        return range(0, self.span, self.dilation)

    def positions(self, size: Any) -> Any:
        return (size - self.span) // self.stride + 1


Windows = tuple[Window, ...]


def _is_plain_eager() -> bool:
    """Graphs and other devices know only the registered primitives."""
    return not (is_staging() or open_placements)


def unfold(x: Tensor, windows: Windows) -> Tensor:
    """From `(*batch, *spatial, channels)` to `(*batch, *positions, *taps, channels)`."""
    if _is_plain_eager():
        return apply_one(_unfold_p, x, windows=windows)
    for axis, window in enumerate(windows, x.ndim - 1 - len(windows)):
        if window.taps == window.stride == 1:
            x = expand_dims(x, -2)
            continue
        count, step = window.positions(x._shape[axis]), window.stride
        x = stack([apply_window(slice_p, x, axis, n, count, step) for n in window.starts], -2)
    return x


def fold(unfolded: Tensor, windows: Windows, shape: tuple[int, ...]) -> Tensor:
    """The transpose of `unfold` on a tensor of this shape."""
    if _is_plain_eager():
        return apply_one(_fold_p, unfolded, windows=windows, shape=shape)
    for axis, window in zip(range(len(shape) - 2, -1, -1), windows[::-1], strict=False):
        first, *rest = (
            apply_window(pad_p, unfolded[..., tap, :], axis, start, shape[axis], window.stride)
            for tap, start in enumerate(window.starts)
        )
        unfolded = sum(rest, first)
    return unfolded


def _fold_derivative(unfolded: Tensor, *, windows: Windows, shape: tuple[int, ...]) -> Tensor:
    total = fold(unfolded, windows, shape)
    if has_no_zeros(total):
        return total
    return restore_live(fold(is_live(unfolded), windows, shape), total)


def _unfolded_type(x: TensorType, *, windows: Windows) -> TensorType:
    first = len(x.shape) - 1 - len(windows)
    positions = map(Window.positions, windows, x.shape[first:])
    return x.with_shape([*x.shape[:first], *positions, *[w.taps for w in windows], x.shape[-1]])


def _unfolded(x: Array, *, windows: Windows) -> Array:
    rank = len(windows)
    spans = sliding_window_view(x, [w.span for w in windows], tuple(range(-1 - rank, -1)))
    strides = [slice(None, None, w.stride) for w in windows]
    dilations = [slice(None, None, w.dilation) for w in windows]
    view: Any = np.moveaxis(spans, -1 - rank, -1)
    # Copy once here. Given a view, the product and its gradient would each make their own copy.
    return np.ascontiguousarray(view[..., *strides, *dilations, :])


def _places(window: Window, size: int) -> Iterator[tuple[int, slice]]:
    """Each tap, and the elements that it passes over."""
    reach = window.positions(size) * window.stride
    return enumerate(slice(start, start + reach, window.stride) for start in window.starts)


def _folded(unfolded: Array, *, windows: Windows, shape: tuple[int, ...]) -> Array:
    total = np.zeros(shape, unfolded.dtype)
    for pairs in itertools.product(*map(_places, windows, shape[-1 - len(windows) :])):
        taps, places = zip(*pairs, strict=True)
        total[..., *places, :] += unfolded[..., *taps, :]
    return total


class _EagerOnly(Linear):
    registered = False  # No graph holds these ops, and no file may.


_unfold_p = _EagerOnly(
    "unfold",
    infer=_unfolded_type,
    numpy=_unfolded,
    transpose=lambda cotangent, x, *, windows: _fold_derivative(
        cotangent, windows=windows, shape=x._shape
    ),
)
_fold_p = _EagerOnly(
    "fold",
    infer=lambda unfolded, *, windows, shape: unfolded.with_shape(shape),
    numpy=_folded,
    tangent=_fold_derivative,
    transpose=lambda cotangent, unfolded, *, windows, shape: unfold(cotangent, windows),
)
