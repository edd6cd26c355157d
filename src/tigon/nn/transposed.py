"""The transpose of a convolution that may be dilated, and whose input had a given size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.core.tensor import Dim, Tensor
from tigon.nn.convolution import conv_transpose
from tigon.ops.array.creation import zeros
from tigon.ops.array.indexing import along
from tigon.ops.array.manipulation import pad
from tigon.ops.base.checks import raise_if


def _dilated(kernel: Tensor, dilation: Sequence[int]) -> Tensor:
    """With zeros between the taps: `[a, b, c]` dilated by 2 is `[a, 0, b, 0, c]`."""
    if set(dilation) == {1}:
        return kernel
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel._shape, dilation, strict=False)]
    places = tuple(slice(None, None, gap) for gap in dilation)
    dilated: Tensor = zeros((*spans, *kernel._shape[-2:]), kernel.dtype).at[places].set(kernel)
    return dilated


def conv_transpose_to(
    x: Tensor,
    kernel: Tensor,
    lengths: Sequence[Dim],
    stride: Sequence[int],
    padding: Any,
    dilation: Sequence[int],
    mismatch: Exception,
) -> Tensor:
    """The transpose of `conv` on a batch whose spatial axes have these lengths.

    A stride maps several lengths to one, so `x` alone does not tell them. `padding` is "same",
    "valid" or a pair for each axis. Raises `mismatch` if `conv` would not give the shape of `x`.
    """
    kernel, given = _dilated(kernel, dilation), x._shape[1:-1]
    is_static = all(isinstance(length, int) for length in [*lengths, *given])
    largest = [size * step for size, step in zip(given, stride, strict=True)]
    if padding == "same" and is_static and list(lengths) == largest:
        return conv_transpose(x, kernel, stride, "same")
    y = conv_transpose(x, kernel, stride, "valid")
    for axis, (size, step, length) in enumerate(zip(given, stride, lengths, strict=True), 1):
        taps = kernel._shape[axis - 1]
        if padding == "same":
            raise_if((length + step - 1) // step != size, mismatch)
            excess = y._shape[axis] - length
            before = (excess + abs(excess)) // 4  # Half of it, if it is positive.
        else:
            before, after = (0, 0) if padding == "valid" else padding[axis - 1]
            raise_if((length + before + after - taps) // step + 1 != size, mismatch)
        # No window of the convolution reached the last few elements.
        y = pad(y, [(0, step if other == axis else 0) for other in range(y.ndim)])
        y = y[along(axis, slice(before, before + length))]
    return y
