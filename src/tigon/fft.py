"""Discrete Fourier transforms, as in the Array API standard.

`n` and `s` give the length of the signal along each axis; the input is cut or padded with zeros to
fit. `norm` says which direction is divided by that length: "backward", "forward", or "ortho" for
its square root in both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.core.dtypes import as_dtype, complex64, float64, real_dtype
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, SizeLike
from tigon.ops.array.indexing import along
from tigon.ops.array.manipulation import roll
from tigon.ops.base.arguments import check_choice, check_real, one_axis, some_axes
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, inexact, promoted
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import apply_window, expand_dims, pad_p
from tigon.ops.math.arithmetic import sqrt
from tigon.ops.math.complex_numbers import conj, from_parts, imag, real
from tigon.ops.math.fourier import fourier

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Axes = Sequence[int] | None
_OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Tensor, axis: int, n: Any) -> Tensor:
    return apply_window(pad_p, x[along(axis, slice(n))], axis, 0, n)


def _check_length(name: str, n: Any) -> None:
    raise_if(n < 1, ValueError(f"{name}: a transform needs at least one point"))


def _complex(name: str, x: ArrayLike, n: Any, axis: int, norm: str, inverse: bool) -> Tensor:
    check_choice(name, "norm", norm, tuple(_OPPOSITE))
    z, _ = promoted(inexact(x), complex64.type(0))
    axis = one_axis(name, axis, z.ndim)
    _check_length(name, z._shape[axis] if n is None else n)
    z = fourier(z if n is None else _resized(z, axis, n), axis, inverse)
    if norm == ("forward" if inverse else "backward"):
        return z
    length = asarray(z._shape[axis], real_dtype(z.dtype))
    divisor = sqrt(length) if norm == "ortho" else length
    return from_parts(real(z) / divisor, imag(z) / divisor)


def _from_real(name: str, x: ArrayLike, n: Any, axis: int, norm: str) -> Tensor:
    check_real(name, x := asarray(x))
    z = _complex(name, x, n, axis, norm, inverse=False)
    return z[along(axis % z.ndim, slice(z._shape[axis] // 2 + 1))]


def _to_real(name: str, x: ArrayLike, n: Any, axis: int, norm: str) -> Tensor:
    z = inexact(x)
    axis = one_axis(name, axis, z.ndim)
    n = 2 * (z._shape[axis] - 1) if n is None else n
    _check_length(name, n)
    # Each frequency that has a mirror image counts twice; the real part supplies the image.
    z = z[along(axis, slice(n // 2 + 1))]
    frequency = expand_dims(iota(z._shape[axis]), range(1, z.ndim - axis))
    z = where((frequency == 0) | (2 * frequency == n), real(z), z + z)
    return real(_complex(name, z, n, axis, norm, inverse=True))


def _lengths(name: str, x: Tensor, s: Any, axes: _Axes) -> list[tuple[Any, int]]:
    """The length and the number of each axis to transform."""
    if axes is None:
        axes = range(x.ndim) if s is None else range(-len(s), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{name}: expected a length for each of the axes {axes}, got {s}")
    numbers = [one_axis(name, axis, x.ndim) for axis in axes]
    lengths = [None] * len(numbers) if s is None else s
    return [
        (x._shape[axis] if type(n) is int and n == -1 else n, axis)
        for n, axis in zip(lengths, numbers, strict=True)
    ]


def _each(name: str, x: Tensor, axes: list[tuple[Any, int]], norm: str, inverse: bool) -> Tensor:
    for n, axis in axes:
        x = _complex(name, x, n, axis, norm, inverse)
    return x


def fft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The transform along one axis."""
    return _complex("fft", x, n, axis, norm, inverse=False)


def ifft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The inverse of `fft`."""
    return _complex("ifft", x, n, axis, norm, inverse=True)


def fftn(
    x: ArrayLike, /, s: Sequence[SizeLike] | None = None, axes: _Axes = None, norm: str = "backward"
) -> Tensor:
    """The transform along several axes, or along all."""
    x = asarray(x)
    return _each("fftn", x, _lengths("fftn", x, s, axes), norm, inverse=False)


def ifftn(
    x: ArrayLike, /, s: Sequence[SizeLike] | None = None, axes: _Axes = None, norm: str = "backward"
) -> Tensor:
    """The inverse of `fftn`."""
    x = asarray(x)
    return _each("ifftn", x, _lengths("ifftn", x, s, axes), norm, inverse=True)


def rfft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The transform of real values, at the frequencies that are not negative."""
    return _from_real("rfft", x, n, axis, norm)


def irfft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The inverse of `rfft`. Without `n`, the result has an even length."""
    return _to_real("irfft", x, n, axis, norm)


def rfftn(
    x: ArrayLike, /, s: Sequence[SizeLike] | None = None, axes: _Axes = None, norm: str = "backward"
) -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    x = asarray(x)
    *others, last = _lengths("rfftn", x, s, axes)
    return _each("rfftn", _from_real("rfftn", x, *last, norm), others, norm, inverse=False)


def irfftn(
    x: ArrayLike, /, s: Sequence[SizeLike] | None = None, axes: _Axes = None, norm: str = "backward"
) -> Tensor:
    """The inverse of `rfftn`."""
    x = asarray(x)
    *others, last = _lengths("irfftn", x, s, axes)
    return _to_real("irfftn", _each("irfftn", x, others, norm, inverse=True), *last, norm)


def hfft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The real transform of a signal with Hermitian symmetry, of which `x` is the first half."""
    return _to_real("hfft", conj(x), n, axis, _OPPOSITE.get(norm, norm))


def ihfft(
    x: ArrayLike, /, n: SizeLike | None = None, axis: int = -1, norm: str = "backward"
) -> Tensor:
    """The inverse of `hfft`."""
    return conj(_from_real("ihfft", x, n, axis, _OPPOSITE.get(norm, norm)))


def _frequencies(name: str, cycles: Tensor, n: Any, d: Any, dtype: Any, device: Any) -> Tensor:
    if (dtype := as_dtype(float64 if dtype is None else dtype)).kind != "f":
        raise ValueError(f"{name}: `dtype` must be a real floating-point type, got {dtype}")
    return asarray(cycles / (asarray(d, float64) * n), dtype, device=device)


def fftfreq(
    n: SizeLike, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    return _frequencies("fftfreq", (iota(n) + n // 2) % n - n // 2, n, d, dtype, device)


def rfftfreq(
    n: SizeLike, /, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies("rfftfreq", iota(n // 2 + 1), n, d, dtype, device)


def _shifted(name: str, x: Tensor, axes: int | _Axes, direction: int) -> Tensor:
    for axis in some_axes(name, axes, x.ndim):
        x = roll(x, direction * (x._shape[axis] // 2), axis)
    return x


def fftshift(x: ArrayLike, /, axes: int | _Axes = None) -> Tensor:
    """Move the zero frequency to the middle of some axes, or of all."""
    return _shifted("fftshift", asarray(x), axes, 1)


def ifftshift(x: ArrayLike, /, axes: int | _Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", asarray(x), axes, -1)
