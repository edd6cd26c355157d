"""The table of TensorFlow's ops that can be imported, and what their definitions share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol

F = TypeVar("F", bound=Callable[..., Any])


class Definition(NamedTuple):
    compute: Callable[..., Any]
    """Takes the inputs by position. Its keywords are the attributes that it understands."""
    choices: Mapping[str, Sequence[Any]]
    """For some attributes, the only values that are supported."""


OPS: dict[str, Definition] = {}


def op(names: str, **choices: Sequence[Any]) -> Callable[[F], F]:
    def register(compute: F) -> F:
        OPS.update(dict.fromkeys(names.split(), Definition(compute, choices)))
        return compute

    return register


class NotConstant(Exception):
    """An operand that has to be known while tracing is not."""


def constant_of(x: Any) -> Array | None:
    if isinstance(x, Symbol):
        return x.value.constant
    # A tensor from outside a trace is one of its inputs, and may differ on the next call.
    return x.numpy() if isinstance(x, Tensor) and not is_staging() else None


def known(x: Tensor) -> Any:
    """An operand, such as an axis, as a Python number or a list."""
    if (value := constant_of(x)) is None:
        raise NotConstant
    return value.tolist()


def sizes(x: Tensor) -> Any:
    """Like `known`, but with scalar tensors in place of numbers that are not."""
    if (value := constant_of(x)) is not None:
        return value.tolist()
    if None in x.type.shape:
        raise NotConstant
    return [sizes(row) for row in x] if x.ndim else x.astype("int64")
