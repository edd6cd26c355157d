"""Resizing, cropping, padding and turning images."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike, SizeLike
from tigon.nn.resampling import METHODS
from tigon.staging.control.branches import if_
from tigon.tf._image.pixels import as_images
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import Op, convert_to_tensor, op, sizes
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import networks
from tigon.tf_semantics.arrays import checked_indices


class ResizeMethod:
    """The names of the ways to `resize`."""

    AREA, BICUBIC, BILINEAR, GAUSSIAN = "area", "bicubic", "bilinear", "gaussian"
    LANCZOS3, LANCZOS5 = "lanczos3", "lanczos5"
    MITCHELLCUBIC, NEAREST_NEIGHBOR = "mitchellcubic", "nearest"


@op
def resize(
    images: ArrayLike,
    size: ShapeLike,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """Resample to `size`, a height and a width. Only "nearest" keeps the dtype."""
    x, lengths = as_images(images), list(map(operator.index, sizes(size)))
    if method not in METHODS or len(lengths) != 2 or min(lengths) < 1:
        raise ValueError(f"resize: needs two positive sizes and one of {METHODS}: {size}, {method}")
    if preserve_aspect_ratio:
        old = np.array(list(map(operator.index, x._shape[-3:-1])), np.float32)
        lengths = np.round(old * (np.array(lengths, np.float32) / old).min()).astype(int).tolist()
    return networks.resize(x, lengths, method, antialias)


@op
def pad_to_bounding_box(
    image: ArrayLike,
    offset_height: SizeLike,
    offset_width: SizeLike,
    target_height: SizeLike,
    target_width: SizeLike,
    *,
    name: str | None = None,
) -> Tensor:
    """Put the image at an offset among zeros."""
    x = as_images(image)
    top, left, height, width = sizes([offset_height, offset_width, target_height, target_width])
    widths = [(top, height - top - x._shape[-3]), (left, width - left - x._shape[-2]), (0, 0)]
    return tg.pad(x, [(0, 0)] * (x.ndim - 3) + widths)


@op
def crop_to_bounding_box(
    image: ArrayLike,
    offset_height: SizeLike,
    offset_width: SizeLike,
    target_height: SizeLike,
    target_width: SizeLike,
    *,
    name: str | None = None,
) -> Tensor:
    """The part of the image at an offset."""
    x = as_images(image)
    begin = [0] * (x.ndim - 3) + [offset_height, offset_width, 0]
    return arrays.slice(x, begin, [-1] * (x.ndim - 3) + [target_height, target_width, -1])


@op
def resize_with_crop_or_pad(
    image: ArrayLike, target_height: SizeLike, target_width: SizeLike, *, name: str | None = None
) -> Tensor:
    """Cut or pad with zeros, evenly on both sides."""
    x, wanted = as_images(image), list(map(operator.index, sizes([target_height, target_width])))
    growth = [new - operator.index(old) for new, old in zip(wanted, x._shape[-3:], strict=False)]
    kept = [new - max(more, 0) for new, more in zip(wanted, growth, strict=True)]
    x = crop_to_bounding_box(x, *[max(-more // 2, 0) for more in growth], *kept)
    return pad_to_bounding_box(x, *[max(more // 2, 0) for more in growth], *wanted)


@op
def resize_with_pad(
    image: ArrayLike,
    target_height: SizeLike,
    target_width: SizeLike,
    method: str = "bilinear",
    antialias: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """Resize as far as the proportions allow, and pad with zeros."""
    x, wanted = as_images(image), np.array(sizes([target_height, target_width]), np.float32)
    old = np.array(list(map(operator.index, x._shape[-3:-1])), np.float32)
    exact = old / (old / wanted).max()
    x = resize(x, exact.astype(int), method, antialias=antialias)
    top, left = np.maximum((wanted - exact) // 2, 0).astype(int)
    return pad_to_bounding_box(x, top, left, target_height, target_width)


@op
def central_crop(image: ArrayLike, central_fraction: float, *, name: str | None = None) -> Tensor:
    """The middle part, of about this fraction of each side."""
    if not 0 < central_fraction <= 1:
        raise ValueError(f"central_fraction must be above 0 and at most 1, got {central_fraction}")
    x = as_images(image)
    height, width = map(operator.index, x._shape[-3:-1])
    top, left = (int((side - side * central_fraction) / 2) for side in (height, width))
    return x[..., top : height - top, left : width - left, :]


@op
def flip_left_right(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Reverse the width."""
    return tg.flip(as_images(image), -2)


@op
def flip_up_down(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Reverse the height."""
    return tg.flip(as_images(image), -3)


@op
def transpose(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Swap the height and the width."""
    return tg.moveaxis(as_images(image), -2, -3)


@op
def rot90(image: ArrayLike, k: SizeLike = 1, *, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` right angles."""
    x = as_images(image)
    turns = sizes(k) % 4
    x = if_(turns >= 2, lambda: tg.flip(x, (-3, -2)), lambda: x)
    return if_(turns % 2 == 1, lambda: transpose(flip_left_right(x)), lambda: x)  # type: ignore[no-any-return]


@op
def crop_and_resize(
    image: ArrayLike,
    boxes: ArrayLike,
    box_indices: ArrayLike,
    crop_size: ShapeLike,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    *,
    name: str | None = None,
) -> Tensor:
    """For each box `[top, left, bottom, right]`, in fractions of an image, a crop of one size."""
    x, corners = tg.astype(as_images(image), tg.float32), convert_to_tensor(boxes, tg.float32)
    if method not in ("bilinear", "nearest") or x.ndim != 4 or corners._shape[1:] != (4,):
        raise ValueError("crop_and_resize: needs a batch, boxes of 4, and bilinear or nearest")
    which = checked_indices(convert_to_tensor(box_indices), x._shape[0], InvalidArgumentError)
    rows, columns = (
        _sample_places(corners[:, axis], corners[:, axis + 2], x._shape[axis + 1] - 1, length)
        for axis, length in enumerate(sizes(crop_size))
    )
    rows, columns, (bottom, right) = (
        rows[:, :, None],
        columns[:, None],
        [n - 1 for n in x._shape[1:3]],
    )

    def at(row: Tensor, column: Tensor) -> Tensor:
        inside = tg.clip(row, 0, bottom), tg.clip(column, 0, right)
        return x[which[:, None, None], *[tg.astype(place, tg.int64) for place in inside]]

    def blend(places: Tensor, pick: Op) -> Any:
        if method == "nearest":
            return pick(tg.floor(places + 0.5))
        low = pick(tg.floor(places))
        return low + (pick(tg.ceil(places)) - low) * (places % 1)[..., None]

    crops = blend(rows, lambda row: blend(columns, lambda column: at(row, column)))
    is_inside = (rows >= 0) & (rows <= bottom) & (columns >= 0) & (columns <= right)
    return tg.where(is_inside[..., None], crops, extrapolation_value)


def _sample_places(start: Tensor, end: Tensor, last: int, count: int) -> Tensor:
    if count == 1:
        return (0.5 * (start + end) * last)[:, None]
    steps = (end - start) * last / (count - 1)
    return (start * last)[:, None] + tg.arange(count, dtype=tg.float32) * steps[:, None]


@op
def extract_patches(
    images: ArrayLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    *,
    name: str | None = None,
) -> Tensor:
    """What a window covers at each position, flattened into the channels."""
    x = as_images(images)
    if any((len(given), given[0], given[-1]) != (4, 1, 1) for given in (sizes, strides, rates)):
        raise ValueError("extract_patches: sizes, strides and rates must be [1, rows, columns, 1]")
    if padding not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME" or "VALID", got {padding!r}')
    return networks.patches(x, sizes[1:3], strides[1:3], rates[1:3], padding.lower())
