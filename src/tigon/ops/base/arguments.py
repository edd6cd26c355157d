"""Checks on the arguments that many array functions share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor


def is_sequence(value: Any) -> bool:
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def as_shape(shape: Any) -> tuple[Any, ...]:
    return tuple(shape) if is_sequence(shape) else (shape,)


def one_axis(name: str, axis: Any, rank: int) -> int:
    """An axis, counted from the front."""
    if not hasattr(axis, "__index__"):
        raise TypeError(f"{name}: `axis` must be an integer, got {axis!r}")
    index = operator.index(axis)
    if not -rank <= index < rank:
        raise np.exceptions.AxisError(index, rank, name)
    return index % rank


def some_axes(name: str, axis: Any, rank: int) -> tuple[int, ...]:
    """One axis or several different ones, counted from the front. None stands for all."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(one_axis(name, each, rank) for each in as_shape(axis))
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name}: the axes must differ, got {axis}")
    return axes


def only_axis(name: str, axis: Any, x: Tensor) -> int:
    """An axis that may be left out if `x` has no other."""
    if axis is None and x.ndim != 1:
        raise ValueError(f"{name}: `axis` is required unless `x` is a vector, got {x.type}")
    return one_axis(name, 0 if axis is None else axis, x.ndim)


def check_choice(name: str, argument: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        expected = ", ".join(map(repr, choices))
        raise ValueError(f"{name}: `{argument}` must be one of {expected}, got {value!r}")


def check_real(name: str, x: Tensor) -> None:
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: expected real numbers, got {x.type}")
