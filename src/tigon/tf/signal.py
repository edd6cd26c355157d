"""`tf.signal`."""

from __future__ import annotations

import math
import operator

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.tf._ops.conversion import Op, axes, convert_to_tensor, give_names, op, sizes


def _complex_transform(function: Op, rank: int, summary: str) -> Op:
    def transform(input: ArrayLike, *, name: str | None = None) -> Tensor:
        x = convert_to_tensor(input, dtype_hint=tg.complex64)
        return function(x, axes=tuple(range(-rank, 0)))

    transform.__doc__ = summary
    return op(transform)


def _real_transform(function: Op, rank: int, summary: str) -> Op:
    def transform(
        input_tensor: ArrayLike, fft_length: ShapeLike | None = None, *, name: str | None = None
    ) -> Tensor:
        return function(convert_to_tensor(input_tensor), axes(fft_length), tuple(range(-rank, 0)))

    transform.__doc__ = summary
    return op(transform)


fft = _complex_transform(tg.fft.fftn, 1, "The Fourier transform along the last axis.")
fft2d = _complex_transform(tg.fft.fftn, 2, "The Fourier transform along the last two axes.")
ifft = _complex_transform(tg.fft.ifftn, 1, "The inverse of `fft`.")
ifft2d = _complex_transform(tg.fft.ifftn, 2, "The inverse of `fft2d`.")
rfft = _real_transform(tg.fft.rfftn, 1, "The first half of the `fft` of real values.")
rfft2d = _real_transform(tg.fft.rfftn, 2, "The first half of the `fft2d` of real values.")
irfft = _real_transform(tg.fft.irfftn, 1, "The inverse of `rfft`.")
irfft2d = _real_transform(tg.fft.irfftn, 2, "The inverse of `rfft2d`.")


@op
def fftshift(x: ArrayLike, axes: ShapeLike | None = None, *, name: str | None = None) -> Tensor:
    """Move the zero frequency to the middle."""
    return tg.fft.fftshift(convert_to_tensor(x), sizes(axes))


@op
def ifftshift(x: ArrayLike, axes: ShapeLike | None = None, *, name: str | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return tg.fft.ifftshift(convert_to_tensor(x), sizes(axes))


def _raised_cosine(level: float, summary: str) -> Op:
    def window(
        window_length: SizeLike,
        periodic: bool = True,
        dtype: DTypeLike = tg.float32,
        *,
        name: str | None = None,
    ) -> Tensor:
        length = operator.index(sizes(window_length))
        period = max(length - 1 + (periodic and length % 2 == 0), 1)
        values = level - (1 - level) * np.cos(2 * math.pi * np.arange(length) / period)
        return tg.asarray(values if length > 1 else [1], dtype)

    window.__doc__ = summary
    return op(window)


hann_window = _raised_cosine(0.5, "The Hann window.")
hamming_window = _raised_cosine(0.54, "The Hamming window.")


@op
def frame(
    signal: ArrayLike,
    frame_length: SizeLike,
    frame_step: SizeLike,
    pad_end: bool = False,
    pad_value: ArrayLike = 0,
    axis: int = -1,
    *,
    name: str | None = None,
) -> Tensor:
    """Replace an axis with two: the frames, and the elements of each."""
    x, (length, step) = convert_to_tensor(signal), sizes([frame_length, frame_step])
    size = x._shape[axis]
    if pad_end:
        widths = [(0, length * (a == axis % x.ndim)) for a in range(x.ndim)]
        x = tg.pad(x, widths, constant_values=pad_value)
    starts = tg.arange(0, size if pad_end else size - length + 1, step)
    return tg.take(x, starts[:, None] + tg.arange(length), axis)


@op
def overlap_and_add(signal: ArrayLike, frame_step: SizeLike, *, name: str | None = None) -> Tensor:
    """Sum frames that start `frame_step` apart."""
    x, step = convert_to_tensor(signal), sizes(frame_step)
    *batch, count, length = x._shape
    places = step * tg.arange(count)[:, None] + tg.arange(length)
    result: Tensor = tg.zeros([*batch, (count - 1) * step + length], x.dtype).at[..., places].add(x)
    return result


@op
def stft(
    signals: ArrayLike,
    frame_length: SizeLike,
    frame_step: SizeLike,
    fft_length: ShapeLike | None = None,
    window_fn: Op | None = hann_window,
    pad_end: bool = False,
    *,
    name: str | None = None,
) -> Tensor:
    """The `rfft` of each windowed frame."""
    frames, length = frame(signals, frame_length, frame_step, pad_end), sizes(frame_length)
    if window_fn is not None:
        frames = frames * window_fn(length, dtype=frames.dtype)
    return tg.fft.rfft(
        frames, 1 << (length - 1).bit_length() if fft_length is None else sizes(fft_length)
    )


__all__ = [
    "fft",
    "fft2d",
    "fftshift",
    "frame",
    "hamming_window",
    "hann_window",
    "ifft",
    "ifft2d",
    "ifftshift",
    "irfft",
    "irfft2d",
    "overlap_and_add",
    "rfft",
    "rfft2d",
    "stft",
]
give_names(globals())
