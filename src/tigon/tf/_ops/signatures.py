"""The types of TensorFlow's arguments, and of the ops that factories make."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Protocol, TypeAlias

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike, SizeLike

Padding: TypeAlias = str | Sequence[Sequence[int]]
"""Either "SAME" or "VALID", or the widths before and after each axis."""

PartialShape: TypeAlias = SizeLike | Sequence[SizeLike | None] | None
"""A shape in which None stands for any size. None alone stands for any rank."""

StrPath: TypeAlias = str | os.PathLike[str]


class Unary(Protocol):
    def __call__(self, x: ArrayLike, name: str | None = None) -> Tensor: ...


class Activation(Protocol):
    def __call__(self, features: ArrayLike, *, name: str | None = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: ArrayLike, y: ArrayLike, name: str | None = None) -> Tensor: ...


class ReduceSignature(Protocol):
    def __call__(
        self,
        input_tensor: ArrayLike,
        axis: ShapeLike | None = None,
        keepdims: bool = False,
        *,
        name: str | None = None,
    ) -> Tensor: ...
