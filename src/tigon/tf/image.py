"""`tf.image`. An image is `(height, width, channels)`, after any batch axes."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.nn.resampling import METHODS, resize_axis
from tigon.ops.base.checks import raise_if
from tigon.staging.control.branches import if_
from tigon.tf._compat.namespaces import lazy_names
from tigon.tf._ops import arrays, random
from tigon.tf._ops.conversion import Op, convert_to_tensor, give_names, op, operands, sizes
from tigon.tf._ops.seeds import key_from, split_seed
from tigon.tf._ops.windows import depthwise_conv2d
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic, networks
from tigon.tf_semantics.arrays import checked_indices

if TYPE_CHECKING:
    from tigon.tf._io.images import (
        decode_bmp,
        decode_gif,
        decode_image,
        decode_jpeg,
        decode_png,
        encode_jpeg,
        encode_png,
        extract_jpeg_shape,
        is_jpeg,
    )


class ResizeMethod:
    """The names of the ways to `resize`."""

    AREA, BICUBIC, BILINEAR, GAUSSIAN = "area", "bicubic", "bilinear", "gaussian"
    LANCZOS3, LANCZOS5 = "lanczos3", "lanczos5"
    MITCHELLCUBIC, NEAREST_NEIGHBOR = "mitchellcubic", "nearest"


def _images(image: Any, channels: int | None = None) -> Tensor:
    x = convert_to_tensor(image)
    if x.ndim < (3 if channels is None else 1) or channels not in (None, x._shape[-1]):
        raise ValueError(f"expected images of {channels or 'some'} channels, got {x.type}")
    return x


@op
def convert_image_dtype(
    image: ArrayLike, dtype: DTypeLike, saturate: bool = False, *, name: str | None = None
) -> Tensor:
    """Convert between floats from 0 to 1 and integers over their whole positive range."""
    x, dtype = convert_to_tensor(image), np.dtype(dtype)
    if dtype == x.dtype or dtype.kind == x.dtype.kind == "f":
        return tg.astype(x, dtype)
    if dtype.kind == "f":
        return tg.astype(x, dtype) * (1 / np.iinfo(x.dtype).max)
    if x.dtype.kind == "f":
        return tg.astype(x * (np.iinfo(dtype).max + 0.5), dtype)
    old, new = np.iinfo(x.dtype).max + 1, np.iinfo(dtype).max + 1
    narrow = arrays.saturate_cast if saturate else tg.astype
    return tg.asarray(
        narrow(x // (old // new), dtype) if old > new else narrow(x, dtype) * (new // old)
    )


def _as_floats(x: Tensor, change: Op) -> Tensor:
    floats = x if x.dtype.kind == "f" else convert_image_dtype(x, tg.float32)
    return convert_image_dtype(change(floats), x.dtype, saturate=True)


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
    x, lengths = _images(images), list(map(operator.index, sizes(size)))
    if method not in METHODS or len(lengths) != 2 or min(lengths) < 1:
        raise ValueError(f"resize: needs two positive sizes and one of {METHODS}: {size}, {method}")
    if preserve_aspect_ratio:
        old = np.array(list(map(operator.index, x._shape[-3:-1])), np.float32)
        lengths = np.round(old * (np.array(lengths, np.float32) / old).min()).astype(int).tolist()
    for axis, length in zip((-3, -2), lengths, strict=True):
        x = resize_axis(x, axis, length, method, antialias, tg.float32)
    return x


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
    x = _images(image)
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
    x = _images(image)
    begin = [0] * (x.ndim - 3) + [offset_height, offset_width, 0]
    return arrays.slice(x, begin, [-1] * (x.ndim - 3) + [target_height, target_width, -1])


@op
def resize_with_crop_or_pad(
    image: ArrayLike, target_height: SizeLike, target_width: SizeLike, *, name: str | None = None
) -> Tensor:
    """Cut or pad with zeros, evenly on both sides."""
    x, wanted = _images(image), list(map(operator.index, sizes([target_height, target_width])))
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
    x, wanted = _images(image), np.array(sizes([target_height, target_width]), np.float32)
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
    x = _images(image)
    height, width = map(operator.index, x._shape[-3:-1])
    top, left = (int((side - side * central_fraction) / 2) for side in (height, width))
    return x[..., top : height - top, left : width - left, :]


@op
def flip_left_right(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Reverse the width."""
    return tg.flip(_images(image), -2)


@op
def flip_up_down(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Reverse the height."""
    return tg.flip(_images(image), -3)


@op
def transpose(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Swap the height and the width."""
    return tg.moveaxis(_images(image), -2, -3)


@op
def rot90(image: ArrayLike, k: SizeLike = 1, *, name: str | None = None) -> Tensor:
    """Turn anticlockwise by `k` right angles."""
    x = _images(image)
    turns = sizes(k) % 4
    x = if_(turns >= 2, lambda: tg.flip(x, (-3, -2)), lambda: x)
    return if_(turns % 2 == 1, lambda: transpose(flip_left_right(x)), lambda: x)  # type: ignore[no-any-return]


@op
def rgb_to_grayscale(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """The brightness, as one channel."""

    def brightness(x: Tensor) -> Tensor:
        return tg.sum(x * tg.asarray([0.2989, 0.587, 0.114], x.dtype), -1, keepdims=True)

    return _as_floats(_images(images, 3), brightness)


@op
def grayscale_to_rgb(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """Three equal channels from one."""
    return tg.concat([_images(images, 1)] * 3, -1)


def _fraction(x: Tensor) -> Tensor:
    """`x % 1`, in a form that compiles to vector code."""
    return x - tg.floor(x)


def _value_and_spread(channels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """At a tie, the gradient goes to the first of the largest and the last of the smallest."""
    value = functools.reduce(arithmetic.maximum, channels)
    return value, value - functools.reduce(arithmetic.minimum, reversed(channels))


def _constant_unless(condition: Tensor, x: Tensor) -> Tensor:
    return tg.where(condition, x, tg.stop_gradient(x))


def _hue(channels: Sequence[Tensor], value: Tensor, spread: Tensor) -> Tensor:
    (red, green, blue), unit = channels, tg.where(spread > 0, spread, 1)
    sixths = tg.where(value == green, (blue - red) / unit + 2, (red - green) / unit + 4)
    sixths = tg.where(value == red, (green - blue) / unit, sixths)
    return tg.where(spread > 0, _fraction(sixths / 6), 0)


def _from_hue(hue: Tensor, value: Tensor, spread: Tensor) -> Tensor:
    phases = [_fraction(hue + sixths / 6) * 6 for sixths in (5, 3, 1)]
    drops = [tg.clip(tg.minimum(phase, 4 - phase), 0, 1) for phase in phases]
    return tg.stack([value - spread * drop for drop in drops], -1)


@op
def rgb_to_hsv(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1."""
    value, spread = _value_and_spread(channels := tg.unstack(_images(images, 3), -1))
    hue = _constant_unless(value > 0, _hue(channels, value, spread))
    # TensorFlow gives a channel that is not positive no gradient from the saturation.
    top, spread = _value_and_spread([_constant_unless(x > 0, x) for x in channels])
    return tg.stack([hue, tg.where(top > 0, spread / tg.where(top > 0, top, 1), 0), value], -1)


@op
def hsv_to_rgb(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`. As in TensorFlow, it ends the gradient."""
    hue, saturation, value = tg.unstack(tg.stop_gradient(_images(images, 3)), -1)
    return _from_hue(hue, value, value * saturation)


@op
def adjust_brightness(image: ArrayLike, delta: ArrayLike, *, name: str | None = None) -> Tensor:
    """Add `delta`, on the scale from 0 to 1."""
    return _as_floats(convert_to_tensor(image), lambda x: x + tg.asarray(delta, x.dtype))


@op
def adjust_contrast(
    images: ArrayLike, contrast_factor: ArrayLike, *, name: str | None = None
) -> Tensor:
    """Scale each channel about its mean."""

    def adjust(x: Tensor) -> Tensor:
        mean = tg.mean(x, (-3, -2), keepdims=True)
        return (x - mean) * tg.asarray(contrast_factor, x.dtype) + mean

    return _as_floats(_images(images), adjust)


@op
def adjust_gamma(
    image: ArrayLike, gamma: float | Tensor = 1, gain: ArrayLike = 1, *, name: str | None = None
) -> Tensor:
    """`gain * image ** gamma`, on the scale from 0 to 1."""
    raise_if(gamma < 0, InvalidArgumentError("adjust_gamma: `gamma` must not be negative"))
    return _as_floats(convert_to_tensor(image), lambda x: gain * x**gamma)


@op
def adjust_hue(image: ArrayLike, delta: ArrayLike, *, name: str | None = None) -> Tensor:
    """Rotate the hue by this part of a turn."""

    def adjust(x: Tensor) -> Tensor:
        value, spread = _value_and_spread(channels := tg.unstack(x, -1))
        return _from_hue(_hue(channels, value, spread) + tg.asarray(delta, x.dtype), value, spread)

    return _as_floats(_images(image, 3), adjust)


@op
def adjust_saturation(
    image: ArrayLike, saturation_factor: ArrayLike, *, name: str | None = None
) -> Tensor:
    """Scale the saturation."""

    def adjust(x: Tensor) -> Tensor:
        # The hue stays, so each channel's distance from the largest is scaled alike.
        value, spread = _value_and_spread(channels := tg.unstack(x, -1))
        wanted = tg.clip(spread * tg.asarray(saturation_factor, x.dtype), 0, tg.maximum(value, 0))
        scale = wanted / tg.where(spread > 0, spread, 1)
        return tg.stack([value - (value - channel) * scale for channel in channels], -1)

    return _as_floats(_images(image, 3), adjust)


@op
def per_image_standardization(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Give each image mean 0 and variance 1."""
    x, axes = tg.astype(_images(image), tg.float32), (-3, -2, -1)
    least = 1 / tg.sqrt(tg.asarray(math.prod(x._shape[-3:]), x.dtype))
    return (x - tg.mean(x, axes, keepdims=True)) / tg.maximum(tg.std(x, axes, keepdims=True), least)


def _random_flip(flip: Op) -> Op:
    def flipped(image: ArrayLike, seed: int | None = None, *, name: str | None = None) -> Tensor:
        x = _images(image)
        return tg.where(random.uniform([*x._shape[:-3], 1, 1, 1], seed=seed) < 0.5, flip(x), x)

    flipped.__doc__ = f"`{flip.__name__}` on each image, or not, with even odds."
    return op(flipped)


def _random_shift(adjust: Op) -> Op:
    def adjusted(
        image: ArrayLike, max_delta: float, seed: int | None = None, *, name: str | None = None
    ) -> Tensor:
        if max_delta < 0:
            raise ValueError(f"max_delta must not be negative, got {max_delta}")
        return adjust(image, random.uniform([], -max_delta, max_delta, seed=seed))

    adjusted.__doc__ = f"`{adjust.__name__}` by one random amount."
    return op(adjusted)


def _random_scale(adjust: Op) -> Op:
    def adjusted(
        image: ArrayLike,
        lower: float,
        upper: float,
        seed: int | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        if not 0 <= lower < upper:
            raise ValueError(f"expected 0 <= lower < upper, got {lower} and {upper}")
        return adjust(image, random.uniform([], lower, upper, seed=seed))

    adjusted.__doc__ = f"`{adjust.__name__}` by one random factor."
    return op(adjusted)


random_flip_left_right = _random_flip(flip_left_right)
random_flip_up_down = _random_flip(flip_up_down)
random_brightness = _random_shift(adjust_brightness)
random_hue = _random_shift(adjust_hue)
random_contrast = _random_scale(adjust_contrast)
random_saturation = _random_scale(adjust_saturation)


@op
def random_crop(
    value: ArrayLike, size: ShapeLike, seed: int | None = None, *, name: str | None = None
) -> Tensor:
    """A block of this size, from a random place."""
    x = convert_to_tensor(value)
    seeds = split_seed(seed, x.ndim)
    for axis, (dim, length) in enumerate(zip(x._shape, sizes(size), strict=True)):
        raise_if(length > dim, InvalidArgumentError(f"random_crop: {x.type} is too small"))
        if not (isinstance(dim - length, int) and dim == length):
            start = random.uniform([], 0, dim - length + 1, tg.int64, seed=seeds[axis])
            x = tg.take(x, start + tg.arange(length), axis)
    return x


def _stateless(function: Op) -> Op:
    """The op, with a seed of two integers that it must be given."""
    signature = inspect.signature(function)

    def stateless(*args: Any, **kwargs: Any) -> Tensor:
        arguments = signature.bind(*args, **kwargs).arguments
        if arguments.get("seed") is None:
            raise TypeError("a stateless op needs a `seed` of two integers")
        return function(**arguments | {"seed": key_from(arguments["seed"])})

    vars(stateless)["__signature__"] = signature
    stateless.__doc__ = "The random op of this name, as a pure function of a seed of two integers."
    return op(stateless)


def adjust_jpeg_quality(
    image: ArrayLike, jpeg_quality: SizeLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image after it has been through a JPEG of this quality, from 0 to 100."""
    from tigon.tf._io.images import decode_jpeg, encode_jpeg

    x = _images(image)
    encoded = encode_jpeg(convert_image_dtype(x, tg.uint8, saturate=True), quality=jpeg_quality)
    pixels = decode_jpeg(encoded, x._shape[-1], dct_method=dct_method)
    return convert_image_dtype(pixels, x.dtype, saturate=True)


@op
def random_jpeg_quality(
    image: ArrayLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` with one random quality."""
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError("expected 0 <= min_jpeg_quality < max_jpeg_quality <= 100")
    quality = random.uniform([], min_jpeg_quality, max_jpeg_quality, tg.int32, seed=seed)
    return adjust_jpeg_quality(image, quality)


stateless_random_brightness = _stateless(random_brightness)
stateless_random_contrast = _stateless(random_contrast)
stateless_random_crop = _stateless(random_crop)
stateless_random_flip_left_right = _stateless(random_flip_left_right)
stateless_random_flip_up_down = _stateless(random_flip_up_down)
stateless_random_hue = _stateless(random_hue)
stateless_random_jpeg_quality = _stateless(random_jpeg_quality)
stateless_random_saturation = _stateless(random_saturation)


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
    x, corners = tg.astype(_images(image), tg.float32), convert_to_tensor(boxes, tg.float32)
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
def image_gradients(image: ArrayLike, *, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The differences to the next row and to the next column, with zeros at the far edge."""
    x = _images(image)
    down, across = tg.diff(x, axis=-3), tg.diff(x, axis=-2)
    batch = [(0, 0)] * (x.ndim - 3)
    below, beside = [*batch, (0, 1), (0, 0), (0, 0)], [*batch, (0, 0), (0, 1), (0, 0)]
    return tg.pad(down, below), tg.pad(across, beside)


@op
def total_variation(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """The sum of the absolute differences between neighbours, for each image."""
    down, across = image_gradients(images)
    steps = abs(down) + abs(across)
    return tg.sum(steps, (-3, -2, -1), dtype=steps.dtype)


def _filtered(x: Tensor, kernels: Any) -> Tensor:
    """Each channel of a batch of images, correlated with each of `(height, width, count)`."""
    taps = tg.asarray(kernels, x.dtype)[:, :, None]
    filters = tg.broadcast_to(taps, (*taps._shape[:2], x._shape[-1], taps._shape[-1]))
    return tg.asarray(depthwise_conv2d(x, filters, 1, "VALID"))


@op
def sobel_edges(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """The vertical and the horizontal Sobel filter, along a new last axis."""
    x, down = _images(image), np.outer([-1, 0, 1], [1, 2, 1])
    padded = tg.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    return tg.reshape(_filtered(padded, np.stack([down, down.T], -1)), (*x._shape, 2))


def _unit_scale(a: Any, b: Any, max_val: Any) -> list[Any]:
    first, second = operands(a, b)
    return [
        convert_image_dtype(x, tg.float32)
        for x in (first, second, tg.asarray(max_val, first.dtype))
    ]


@op
def psnr(a: ArrayLike, b: ArrayLike, max_val: ArrayLike, *, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    x, y, peak = _unit_scale(a, b, max_val)
    return 20 * tg.log10(peak) - 10 * tg.log10(tg.mean(tg.square(x - y), (-3, -2, -1)))


@op
def ssim(
    img1: ArrayLike,
    img2: ArrayLike,
    max_val: ArrayLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    *,
    name: str | None = None,
) -> Tensor:
    """The structural similarity of each pair of images."""
    x, y, peak = _unit_scale(img1, img2, max_val)
    bell = np.exp(-0.5 * ((np.arange(filter_size) - (filter_size - 1) / 2) / filter_sigma) ** 2)
    window = np.outer(bell, bell)[..., None] / bell.sum() ** 2
    mean_x, mean_y, product, squares = (_filtered(z, window) for z in (x, y, x * y, x * x + y * y))
    cross, own = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    luminance = (cross + (k1 * peak) ** 2) / (own + (k1 * peak) ** 2)
    structure = (2 * product - cross + (k2 * peak) ** 2) / (squares - own + (k2 * peak) ** 2)
    return tg.mean(luminance * structure, (-3, -2, -1))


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
    x = _images(images)
    if any((len(given), given[0], given[-1]) != (4, 1, 1) for given in (sizes, strides, rates)):
        raise ValueError("extract_patches: sizes, strides and rates must be [1, rows, columns, 1]")
    if padding not in ("SAME", "VALID"):
        raise ValueError(f'padding must be "SAME" or "VALID", got {padding!r}')
    return networks.patches(x, sizes[1:3], strides[1:3], rates[1:3], padding.lower())


__all__ = [
    "ResizeMethod",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_jpeg_quality",
    "adjust_saturation",
    "central_crop",
    "convert_image_dtype",
    "crop_and_resize",
    "crop_to_bounding_box",
    "decode_bmp",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "extract_jpeg_shape",
    "extract_patches",
    "flip_left_right",
    "flip_up_down",
    "grayscale_to_rgb",
    "hsv_to_rgb",
    "image_gradients",
    "is_jpeg",
    "pad_to_bounding_box",
    "per_image_standardization",
    "psnr",
    "random_brightness",
    "random_contrast",
    "random_crop",
    "random_flip_left_right",
    "random_flip_up_down",
    "random_hue",
    "random_jpeg_quality",
    "random_saturation",
    "resize",
    "resize_with_crop_or_pad",
    "resize_with_pad",
    "rgb_to_grayscale",
    "rgb_to_hsv",
    "rot90",
    "sobel_edges",
    "ssim",
    "stateless_random_brightness",
    "stateless_random_contrast",
    "stateless_random_crop",
    "stateless_random_flip_left_right",
    "stateless_random_flip_up_down",
    "stateless_random_hue",
    "stateless_random_jpeg_quality",
    "stateless_random_saturation",
    "total_variation",
    "transpose",
]
give_names(globals())
__getattr__, __dir__ = lazy_names(
    globals(), **{name: f"tigon.tf._io.images:{name}" for name in {*__all__} - {*globals()}}
)
