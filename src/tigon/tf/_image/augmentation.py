"""Random changes to images."""

from __future__ import annotations

import inspect
from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.ops.base.checks import raise_if
from tigon.tf._image.colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_hue,
    adjust_jpeg_quality,
    adjust_saturation,
)
from tigon.tf._image.geometry import (
    flip_left_right,
    flip_up_down,
)
from tigon.tf._image.pixels import as_images
from tigon.tf._ops import random
from tigon.tf._ops.conversion import Op, convert_to_tensor, op, sizes
from tigon.tf._ops.seeds import key_from, split_seed
from tigon.tf.errors import InvalidArgumentError


def _random_flip(flip: Op) -> Op:
    def flipped(image: ArrayLike, seed: int | None = None, *, name: str | None = None) -> Tensor:
        x = as_images(image)
        is_flipped = random.uniform([*x._shape[:-3], 1, 1, 1], seed=seed) < 0.5
        if x.ndim == 3 or x.dtype.kind != "f":
            return tg.where(is_flipped, flip(x), x)
        # TensorFlow blends a batch with its mirror image, so a NaN comes out on both sides.
        share = tg.astype(is_flipped, x.dtype)
        return share * flip(x) + (1 - share) * x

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
