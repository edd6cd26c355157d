"""`numpy.fft` and `scipy.fft`, whose `norm` may be None."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon import fft as ours
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import real_operand


def _along_one(transform: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def along_one(a: ArrayLike, n: Any = None, axis: int = -1, norm: str | None = None) -> Tensor:
        return transform(a, n, axis, norm or "backward")

    return along_one


def _of_real_spacing(frequencies: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda n, d=1.0: frequencies(n, real_operand("fftfreq", d))


def _along_several(transform: Callable[..., Tensor], default: Any) -> Callable[..., Tensor]:
    def along_several(
        a: ArrayLike, s: Any = None, axes: Any = default, norm: str | None = None
    ) -> Tensor:
        return transform(a, s, axes, norm or "backward")

    return along_several


fft, ifft, rfft, irfft, hfft, ihfft = map(
    _along_one, (ours.fft, ours.ifft, ours.rfft, ours.irfft, ours.hfft, ours.ihfft)
)
fftfreq, rfftfreq = map(_of_real_spacing, (ours.fftfreq, ours.rfftfreq))
_SEVERAL = ours.fftn, ours.ifftn, ours.rfftn, ours.irfftn
fftn, ifftn, rfftn, irfftn = (_along_several(transform, None) for transform in _SEVERAL)
fft2, ifft2, rfft2, irfft2 = (_along_several(transform, (-2, -1)) for transform in _SEVERAL)
