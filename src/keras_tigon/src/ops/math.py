"""Segments, rankings, Fourier transforms and special functions."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import tigon as tg
from keras_tigon.src.tensors import (
    Op,
    convert_to_tensor,
    floats,
    indices,
    inexact,
    missing,
    promote,
)
from tigon import Tensor, tf
from tigon.tf._ops.conversion import axes, sizes
from tigon.tf._ops.segments import grouped

erf = inexact(tg.special.erf)
erfc = inexact(tg.special.erfc)
erfinv = inexact(tg.special.erfinv)
lgamma = inexact(tg.special.lgamma)
logdet = inexact(lambda x: tg.linalg.slogdet(x)[1])
rsqrt = inexact(tf.math.rsqrt)
gammainc = missing("gammainc")


def _segments(kind: str) -> Op:
    def reduce(data: Any, segment_ids: Any, num_segments: Any = None, sorted: bool = False) -> Any:
        ids = indices(segment_ids)
        count = sizes(tg.max(ids) + 1 if num_segments is None else num_segments)
        return grouped(kind, convert_to_tensor(data), tg.where(ids < count, ids, -1), count)

    return reduce


segment_max, segment_min, segment_prod, segment_sum = map(_segments, ("max", "min", "prod", "sum"))


def top_k(x: Any, k: Any, sorted: bool = True, is_stable: bool = True) -> Any:
    return tf.math.top_k(convert_to_tensor(x), k)


def in_top_k(targets: Any, predictions: Any, k: Any) -> Any:
    return tf.math.in_top_k(indices(targets), convert_to_tensor(predictions), k)


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    return tg.special.logsumexp(floats(x), axes(axis), keepdims=keepdims)


def cdist(x: Any, y: Any) -> Tensor:
    a, b = promote(x, y, at_least=float)
    return tg.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], axis=-1)


def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Any:
    return tf.signal.frame(convert_to_tensor(x), sequence_length, sequence_stride)


def _get_complex_tensor_from_tuple(x: Any) -> Any:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"expected a real and an imaginary part, got {x!r:.60}")
    return tf.complex(*promote(*x, at_least=float))


def _parts(z: Tensor) -> tuple[Tensor, Tensor]:
    return tg.real(z), tg.imag(z)


def _on_parts(transform: Op) -> Op:
    return lambda x: _parts(transform(_get_complex_tensor_from_tuple(x)))


fft, fft2, ifft2 = map(_on_parts, (tf.signal.fft, tf.signal.fft2d, tf.signal.ifft2d))


def rfft(x: Any, fft_length: int | None = None) -> tuple[Tensor, Tensor]:
    return _parts(tg.fft.rfft(floats(x), fft_length))


def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    return tg.fft.irfft(_get_complex_tensor_from_tuple(x), fft_length)


def _window(window: Any, length: int, fft_length: int, dtype: Any) -> Tensor:
    """Centred among zeros."""
    if fft_length < length:
        raise ValueError(f"`fft_length` must be at least `sequence_length`: {fft_length}, {length}")
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(f'`window` must be "hann", "hamming" or a tensor, got {window!r}')
        window = (np.hanning if window == "hann" else np.hamming)(length + 1)[:-1]
    values = tg.ones([length], dtype) if window is None else convert_to_tensor(window, dtype)
    if values._shape != (length,):
        raise ValueError(f"`window` must have the shape ({length},), got {values._shape}")
    return tg.pad(values, ((fft_length - length) // 2, (fft_length - length + 1) // 2))


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> tuple[Tensor, Tensor]:
    signal = floats(x)
    if center:
        signal = tg.pad(signal, [*[(0, 0)] * (signal.ndim - 1), (fft_length // 2,) * 2], "reflect")
    frames = extract_sequences(signal, fft_length, sequence_stride)
    return rfft(frames * _window(window, sequence_length, fft_length, signal.dtype))


def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    frames = irfft(x, fft_length)
    taper = _window(window, sequence_length, fft_length, frames.dtype)
    if window is not None:  # Divide by the energy of the windows that overlap at each place.
        phases = tg.arange(fft_length) % sequence_stride
        energy = grouped("sum", taper * taper, phases, sequence_stride)[phases]
        taper = tf.math.divide_no_nan(taper, energy)
    signal = tf.signal.overlap_and_add(frames * taper, sequence_stride)
    start = fft_length // 2 if center else 0
    stop = operator.index(signal._shape[-1]) - start if length is None else start + length
    return signal[..., start:stop]
