"""The checks that type rules make on operands and attributes.

Compiled code trusts whatever a type rule accepts, and a saved file may say anything. So a rule
assumes nothing, not even that an axis is an integer. It runs for every node in every pass, so a
check builds its message only when it fails.

A wrong dtype or rank is a TypeError. Sizes that disagree are a ValueError, as they are at run time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.core.types import TensorType, describe


def check_attribute(op: str, attribute: str, is_valid: object) -> None:
    if not is_valid:
        raise ValueError(f"{op}: the attribute `{attribute}` is ill-typed or out of range")


def check_operands(op: str, is_defined: object, *types: TensorType) -> None:
    if not is_defined:
        raise TypeError(f"{op} is not defined for {describe(types) if types else 'no operands'}")


def check_dtypes(op: str, kinds: str, *types: TensorType) -> None:
    """The operands have one dtype, of one of these kinds."""
    dtypes = {type.dtype for type in types}
    check_operands(op, len(dtypes) == 1 and types[0].dtype.kind in kinds, *types)


def check_shapes(op: str, do_fit: object, *types: TensorType) -> None:
    if not do_fit:
        raise ValueError(f"{op}: the shapes of {describe(types)} do not match")


def check_axis(op: str, axis: Any, x: TensorType) -> None:
    check_attribute(op, "axis", type(axis) is int and 0 <= axis < len(x.shape))


def same_along_axis(op: str, x: TensorType, /, *, axis: int) -> TensorType:
    """The type rule of an op that works along an axis, and keeps the type."""
    check_axis(op, axis, x)
    return x


def is_index(value: Any, end: int) -> bool:
    return type(value) is int and 0 <= value < end


def is_tuple_of(values: Any, kind: type) -> bool:
    return type(values) is tuple and {kind}.issuperset(map(type, values))


def are_distinct_indices(values: Any, end: int) -> bool:
    return is_tuple_of(values, int) and len(set(values).intersection(range(end))) == len(values)


def are_ascending_indices(values: Any, end: int) -> bool:
    return are_distinct_indices(values, end) and list(values) == sorted(values)


def may_agree(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    """Whether two shapes can be equal at run time."""
    if len(a) != len(b):
        return False
    return a == b or all(m is None or n is None or m == n for m, n in zip(a, b, strict=True))
