"""Colour, resizing and warping. An image is alone, or one of a batch."""

from __future__ import annotations

import itertools
import operator
from typing import Any

import numpy as np

import tigon as tg
from keras_tigon.src import random
from keras_tigon.src.ops.windows import channels_last, depthwise_conv
from keras_tigon.src.tensors import Op, convert_to_tensor, floats, indices, missing, promote
from tigon import Tensor, tf
from tigon.nn.resampling import KERNELS, METHODS, resample, resize_axis

_ORDERS = {"nearest": 0, "bilinear": 1}


def _on_batch(function: Op, images: Any, data_format: Any) -> Any:
    """`function` takes a batch, with channels last."""
    if (x := convert_to_tensor(images)).ndim not in (3, 4):
        raise ValueError(f"expected an image or a batch of them, got {x.type}")
    result = channels_last(function, x[None] if x.ndim == 3 else x, data_format)
    return result[0] if x.ndim == 3 else result


def _like(values: Tensor, x: Tensor) -> Tensor:
    return tg.astype(values if x.dtype.kind == "f" else tg.round(values), x.dtype)


def rgb_to_grayscale(images: Any, data_format: Any = None) -> Any:
    def gray(x: Tensor) -> Tensor:
        return x if x._shape[-1] == 1 else tg.astype(tf.image.rgb_to_grayscale(floats(x)), x.dtype)

    return _on_batch(gray, images, data_format)


def rgb_to_hsv(images: Any, data_format: Any = None) -> Any:
    return _on_batch(tf.image.rgb_to_hsv, images, data_format)


def hsv_to_rgb(images: Any, data_format: Any = None) -> Any:
    return _on_batch(tf.image.hsv_to_rgb, images, data_format)


def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: Any = 0.0,
    data_format: Any = None,
) -> Any:
    """Resample to `size`, with a crop before it or padding after it to keep the proportions."""
    if interpolation not in METHODS or fill_mode != "constant":
        raise ValueError(
            f"resize: needs one of {METHODS} and 'constant': {interpolation}, {fill_mode}"
        )
    height, width = map(operator.index, size)

    def proportioned(x: Tensor) -> Tensor:
        old = list(map(operator.index, x._shape[1:3]))
        wanted = int(old[1] * height / width), int(old[0] * width / height)
        for axis, (have, want) in enumerate(zip(old, wanted, strict=True), 1):
            if crop_to_aspect_ratio and want < have:
                x = tg.take(x, (have - max(want, 1)) // 2 + np.arange(max(want, 1)), axis)
            elif pad_to_aspect_ratio and want > have:
                widths = [((want - have) // 2 * (a == axis),) * 2 for a in range(4)]
                x = tg.pad(x, widths, constant_values=fill_value)
        return x

    def resized(x: Tensor) -> Tensor:
        x = proportioned(x) if crop_to_aspect_ratio or pad_to_aspect_ratio else x
        y = x if interpolation == "nearest" else floats(x)
        for axis, length in ((1, height), (2, width)):
            y = resize_axis(y, axis, length, interpolation, antialias)
        return y

    return _on_batch(resized, images, data_format)


def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Any,
    method: str,
    antialias: bool = True,
) -> Tensor:
    names = dict.fromkeys(("linear", "trilinear", "triangle"), "bilinear")
    names |= dict.fromkeys(("cubic", "tricubic"), "bicubic")
    if (kernel := names.get(method, method)) not in KERNELS:
        raise ValueError(f"scale_and_translate: unknown method {method!r}")
    x = floats(images)
    for axis, factor, shift in zip(spatial_dims, scale, translation, strict=True):
        centres = (np.arange(output_shape[axis]) + 0.5 - float(shift)) / float(factor)
        x = resample(x, axis, centres, float(factor), kernel, antialias)
    return x


def _folded(index: Tensor, size: Any, fill_mode: str) -> Any:
    """The element that stands in for one beyond the edge."""
    if fill_mode in ("constant", "nearest"):
        return tg.clip(index, 0, size - 1)
    if fill_mode == "wrap":
        return index % size
    if fill_mode not in ("reflect", "mirror"):
        raise ValueError(f"unknown fill_mode {fill_mode!r}")
    repeats_edge = fill_mode == "reflect"
    period = 2 * size if repeats_edge else tg.maximum(2 * size - 2, 1)
    return tg.minimum(index % period, period - repeats_edge - index % period)


def _sampled(
    x: Tensor,
    before: tuple[Tensor, ...],
    coordinates: Any,
    order: int,
    fill_mode: str,
    fill_value: Any,
) -> Tensor:
    """Interpolate along the axes that follow those that `before` indexes."""
    if order not in (0, 1):
        raise ValueError(f"only nearest and linear interpolation are supported, got order {order}")
    neighbours: list[list[tuple[Tensor, Any]]] = []
    for place in map(floats, coordinates):
        below = tg.floor(place) if order else tg.trunc(place + tg.copysign(0.5, place))
        share, index = place - below, indices(below)
        neighbours.append([(index, 1 - share), (index + 1, share)] if order else [(index, 1)])
    total: Any = 0
    for corner in itertools.product(*neighbours):
        key, weight, is_inside = list(before), tg.asarray(1, tg.float32), tg.asarray(True)
        for (index, share), size in zip(corner, x._shape[len(before) :], strict=False):
            key.append(_folded(index, size, fill_mode))
            weight, is_inside = weight * share, is_inside & (key[-1] == index)
        values = x[tuple(key)]
        trailing = (..., *[None] * (x.ndim - len(key)))
        if fill_mode == "constant":
            values = tg.where(is_inside[trailing], values, tg.asarray(fill_value, x.dtype))
        total = total + weight[trailing] * values
    return _like(total, x)


def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: Any = 0.0
) -> Tensor:
    x, places = convert_to_tensor(inputs), convert_to_tensor(coordinates)
    if places.ndim < 2 or places._shape[0] != x.ndim:
        raise ValueError(f"map_coordinates: {places.type} are not coordinates in {x.type}")
    return _sampled(x, (), places, order, fill_mode, fill_value)


def _warped(x: Tensor, source: Op, interpolation: str, fill_mode: str, fill_value: Any) -> Tensor:
    """`source` gives the row and the column that each row and column is taken from."""
    if interpolation not in _ORDERS:
        raise ValueError(f"`interpolation` must be one of {list(_ORDERS)}, got {interpolation!r}")
    rows, columns = (tg.arange(size, dtype=tg.float32) for size in x._shape[1:3])
    members = (tg.arange(x._shape[0])[:, None, None],)
    return _sampled(
        x, members, source(rows[:, None], columns), _ORDERS[interpolation], fill_mode, fill_value
    )


def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
    data_format: Any = None,
) -> Any:
    terms = tg.unstack(tg.reshape(floats(transform), (-1, 8, 1, 1)), 1)

    def source(y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        depth = terms[6] * x + terms[7] * y + 1
        column, row = ((terms[n] * x + terms[n + 1] * y + terms[n + 2]) / depth for n in (0, 3))
        return row, column

    return _on_batch(
        lambda x: _warped(x, source, interpolation, fill_mode, fill_value), images, data_format
    )


def compute_homography_matrix(start_points: Any, end_points: Any) -> Tensor:
    """The `transform` that takes each of four end points back to its start point."""
    start, end = (
        tg.reshape(p, (-1, 4, 2)) for p in promote(start_points, end_points, at_least=float)
    )
    start, end = tg.broadcast_arrays(start, end)
    plane = tg.concat([end, tg.ones_like(end[..., :1])], -1)
    blank = tg.zeros_like(plane)
    for_x = tg.concat([plane, blank, -start[..., :1] * end], -1)
    for_y = tg.concat([blank, plane, -start[..., 1:] * end], -1)
    wanted = tg.concat([start[..., :1], start[..., 1:]], 1)
    return tg.linalg.solve(tg.concat([for_x, for_y], 1), wanted)[..., 0]


def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: Any = 0,
    data_format: Any = None,
) -> Any:
    transform = compute_homography_matrix(start_points, end_points)
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: Any = None
) -> Any:
    def bell(size: Any, spread: Any) -> Tensor:
        count = operator.index(size)
        weights = tg.exp(-0.5 * tg.square((tg.arange(count) - (count - 1) / 2) / spread))
        return weights / tg.sum(weights)

    def blurred(x: Tensor) -> Tensor:
        taps = tg.outer(bell(kernel_size[1], sigma[1]), bell(kernel_size[0], sigma[0]))
        values = floats(x)
        kernel = tg.broadcast_to(
            tg.astype(taps, values.dtype)[..., None, None], (*taps._shape, x._shape[-1], 1)
        )
        return _like(depthwise_conv(values, kernel, 1, "same", "channels_last"), x)

    return _on_batch(blurred, images, data_format)


def elastic_transform(
    images: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
    data_format: Any = None,
) -> Any:
    def distorted(x: Tensor) -> Tensor:
        noise = random.normal((*x._shape[:3], 2), stddev=sigma, seed=seed)
        shift = alpha * gaussian_blur(
            noise, (int(6 * sigma) | 1,) * 2, (sigma, sigma), "channels_last"
        )
        return _warped(
            x,
            lambda y, z: (y + shift[..., 0], z + shift[..., 1]),
            interpolation,
            fill_mode,
            fill_value,
        )

    return _on_batch(distorted, images, data_format)


sobel_edges = missing("sobel_edges")
