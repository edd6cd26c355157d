"""The table of TensorFlow's ops that can be imported, and what their definitions share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from tigon.core.dispatch import is_staging
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol

F = TypeVar("F", bound=Callable[..., Any])


@dataclass
class Definition:
    compute: Callable[..., Any]
    """Takes the inputs by position. Its keywords are the attributes that it understands."""
    choices: Mapping[str, Sequence[Any]]
    """For some attributes, the only values that are supported."""

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.compute, eval_str=True)

    def understands(self, name: str) -> bool:
        parameter = self.signature.parameters.get(name)
        return parameter is not None and parameter.kind is parameter.KEYWORD_ONLY

    def check(self, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> None:
        """Raise TypeError unless these fit the parameters, and the attributes their annotations."""
        try:
            self.signature.bind(*inputs, **attrs)
        except TypeError as error:
            raise TypeError(f"wrong inputs or attributes: {error}") from None
        for name, value in attrs.items():
            if not _is_a(value, self.signature.parameters[name].annotation):
                raise TypeError(f"the attribute `{name}` has a type that is not supported")


def _is_a(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_is_a(value, part) for part in parts)
    if origin is Sequence:
        return type(value) in (list, tuple) and all(_is_a(item, parts[0]) for item in value)
    return isinstance(value, origin or kind)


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
    return x._numpy() if isinstance(x, Tensor) and not is_staging() else None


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
