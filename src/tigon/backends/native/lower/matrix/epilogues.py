"""What becomes of a product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tigon.backends.native.emit.strided import Strided


class PlainOutput(NamedTuple):
    """The product goes straight to a dense array, or is added to it."""

    dest: Strided
    adds: bool = False

    @property
    def views(self) -> Sequence[Strided]:
        return [self.dest]

    @property
    def cycles(self) -> int:
        return 2


class Epilogue(NamedTuple):
    """Work on each part of the product, while that is in the cache.

    It is `body(frame, (rows, columns), granule, [part, *views], *args)`. The granule is a number
    that divides the columns, and the views are of the result's space.
    """

    body: Callable[..., None]
    views: Sequence[Strided]
    args: Sequence[Any]
    cycles: int
    """Roughly, for each vector."""
