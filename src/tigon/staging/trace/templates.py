"""Nested values with holes where a compiled function's outputs go. They are plain data."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.portable import Portable, expect
from tigon.core.tensor import Tensor
from tigon.ops.base.followed_numbers import python_number


class Gap(Portable):
    """A leaf that is made from the next few outputs."""

    def holes(self) -> list[Hole]:
        raise NotImplementedError

    def take(self, outputs: Iterator[Tensor]) -> Any:
        raise NotImplementedError


class Hole(Gap, tag="hole"):
    """One tensor, or if it is `weak` the Python number that it holds."""

    def __init__(self, weak: bool = False) -> None:
        self.weak: bool = expect("a hole", weak, bool)

    def fields(self) -> Sequence[Any]:
        return [self.weak]

    def holes(self) -> list[Hole]:
        return [self]

    def take(self, outputs: Iterator[Tensor]) -> Any:
        return python_number(next(outputs)) if self.weak else next(outputs)


class Rows(Gap, tag="rows"):
    """A list whose length is known at run time. Each hole of an element has a column."""

    def __init__(self, element: Any) -> None:
        self.element = element

    def fields(self) -> Sequence[Any]:
        return [self.element]

    def holes(self) -> list[Hole]:
        return holes(self.element)

    def take(self, outputs: Iterator[Tensor]) -> Any:
        columns = [next(outputs) for _ in self.holes()]
        return [fill(self.element, iter(row)) for row in zip(*columns, strict=True)]


class Maybe(Gap, tag="maybe"):
    """A value that is None unless `exists` turns out true."""

    def __init__(self, exists: Any, value: Any) -> None:
        self._parts = exists, value

    def fields(self) -> Sequence[Any]:
        return self._parts

    def holes(self) -> list[Hole]:
        return holes(self._parts)

    def take(self, outputs: Iterator[Tensor]) -> Any:
        exists, value = fill(self._parts, outputs)
        return value if exists else None


def holes(template: Any) -> list[Hole]:
    """One for each output that `fill` takes."""
    leaves = tree.flatten(template)[0]
    return [hole for leaf in leaves if isinstance(leaf, Gap) for hole in leaf.holes()]


def fill(template: Any, outputs: Iterator[Tensor]) -> Any:
    def value(leaf: Any) -> Any:
        if isinstance(leaf, Gap):
            return leaf.take(outputs)
        return leaf.copy() if isinstance(leaf, np.ndarray) else leaf

    return tree.map_leaves(value, template)
