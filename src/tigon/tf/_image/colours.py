"""Colour spaces, and adjustments of an image's pixels."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, SizeLike
from tigon.ops.base.checks import raise_if
from tigon.tf._image.pixels import as_images, convert_image_dtype, through_floats
from tigon.tf._ops.conversion import convert_to_tensor, op
from tigon.tf.errors import InvalidArgumentError
from tigon.tf_semantics import arithmetic


@op
def rgb_to_grayscale(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """The brightness, as one channel."""

    def brightness(x: Tensor) -> Tensor:
        return tg.sum(x * tg.asarray([0.2989, 0.587, 0.114], x.dtype), -1, keepdims=True)

    return through_floats(as_images(images, 3), brightness)


@op
def grayscale_to_rgb(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """Three equal channels from one."""
    return tg.concat([as_images(images, 1)] * 3, -1)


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
    value, spread = _value_and_spread(channels := tg.unstack(as_images(images, 3), -1))
    hue = _constant_unless(value > 0, _hue(channels, value, spread))
    # TensorFlow gives a channel that is not positive no gradient from the saturation.
    top, spread = _value_and_spread([_constant_unless(x > 0, x) for x in channels])
    return tg.stack([hue, tg.where(top > 0, spread / tg.where(top > 0, top, 1), 0), value], -1)


@op
def hsv_to_rgb(images: ArrayLike, *, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`. As in TensorFlow, it ends the gradient."""
    hue, saturation, value = tg.unstack(tg.stop_gradient(as_images(images, 3)), -1)
    sixths = hue * 6  # A hue outside 0 to 1 is red.
    levels = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    shares = [1 - saturation + saturation * tg.clip(level, 0, 1) for level in levels]
    return tg.stack([share * value for share in shares], -1)


@op
def adjust_brightness(image: ArrayLike, delta: ArrayLike, *, name: str | None = None) -> Tensor:
    """Add `delta`, on the scale from 0 to 1."""
    return through_floats(convert_to_tensor(image), lambda x: x + tg.asarray(delta, x.dtype))


@op
def adjust_contrast(
    images: ArrayLike, contrast_factor: ArrayLike, *, name: str | None = None
) -> Tensor:
    """Scale each channel about its mean."""

    def adjust(x: Tensor) -> Tensor:
        mean = tg.mean(x, (-3, -2), keepdims=True)
        return (x - mean) * tg.asarray(contrast_factor, x.dtype) + mean

    return through_floats(as_images(images), adjust)


@op
def adjust_gamma(
    image: ArrayLike, gamma: float | Tensor = 1, gain: ArrayLike = 1, *, name: str | None = None
) -> Tensor:
    """`gain * image ** gamma`, on the scale from 0 to 1."""
    raise_if(gamma < 0, InvalidArgumentError("adjust_gamma: `gamma` must not be negative"))
    return through_floats(convert_to_tensor(image), lambda x: gain * x**gamma)


@op
def adjust_hue(image: ArrayLike, delta: ArrayLike, *, name: str | None = None) -> Tensor:
    """Rotate the hue by this part of a turn."""

    def adjust(x: Tensor) -> Tensor:
        value, spread = _value_and_spread(channels := tg.unstack(x, -1))
        return _from_hue(_hue(channels, value, spread) + tg.asarray(delta, x.dtype), value, spread)

    return through_floats(as_images(image, 3), adjust)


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

    return through_floats(as_images(image, 3), adjust)


@op
def per_image_standardization(image: ArrayLike, *, name: str | None = None) -> Tensor:
    """Give each image mean 0 and variance 1."""
    x, axes = tg.astype(as_images(image), tg.float32), (-3, -2, -1)
    least = 1 / tg.sqrt(tg.asarray(math.prod(x._shape[-3:]), x.dtype))
    return (x - tg.mean(x, axes, keepdims=True)) / tg.maximum(tg.std(x, axes, keepdims=True), least)


def adjust_jpeg_quality(
    image: ArrayLike, jpeg_quality: SizeLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image after it has been through a JPEG of this quality, from 0 to 100."""
    from tigon.tf._io.images import decode_jpeg, encode_jpeg

    x = as_images(image)
    encoded = encode_jpeg(convert_image_dtype(x, tg.uint8, saturate=True), quality=jpeg_quality)
    pixels = decode_jpeg(encoded, x._shape[-1], dct_method=dct_method)
    return convert_image_dtype(pixels, x.dtype, saturate=True)
