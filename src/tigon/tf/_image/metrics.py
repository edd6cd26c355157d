"""Measures of an image's edges, and of how alike two images are."""

from __future__ import annotations

from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.tf._image.pixels import as_images, convert_image_dtype
from tigon.tf._ops.conversion import op, operands
from tigon.tf._ops.windows import depthwise_conv2d


@op
def image_gradients(image: ArrayLike, *, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The differences to the next row and to the next column, with zeros at the far edge."""
    x = as_images(image)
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
    x, down = as_images(image), np.outer([-1, 0, 1], [1, 2, 1])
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
