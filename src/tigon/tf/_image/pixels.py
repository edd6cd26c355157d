"""What counts as an image, and the range of its pixels in each dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import Op, convert_to_tensor, op


def as_images(image: Any, channels: int | None = None) -> Tensor:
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
    narrow = arrays.saturate_cast if saturate else tg.astype
    if x.dtype.kind == "f":
        return narrow(x * (np.iinfo(dtype).max + 0.5), dtype)
    old, new = np.iinfo(x.dtype).max + 1, np.iinfo(dtype).max + 1
    return tg.asarray(
        narrow(x // (old // new), dtype) if old > new else narrow(x, dtype) * (new // old)
    )


def through_floats(x: Tensor, change: Op) -> Tensor:
    floats = x if x.dtype.kind == "f" else convert_image_dtype(x, tg.float32)
    return convert_image_dtype(change(floats), x.dtype, saturate=True)
