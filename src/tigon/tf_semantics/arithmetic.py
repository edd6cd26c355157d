"""Elementwise ops."""

from __future__ import annotations

from tigon.core.tensor import Tensor
from tigon.ops.base.elementwise import where


def maximum(x: Tensor, y: Tensor) -> Tensor:
    """At a tie, `x` gets the whole gradient."""
    return where((x >= y) | (x != x), x, y)


def minimum(x: Tensor, y: Tensor) -> Tensor:
    """At a tie, `x` gets the whole gradient."""
    return where((x <= y) | (x != x), x, y)
