"""Which arguments of a batch hold members, and along which axis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import conform, moveaxis
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region
from tigon.staging.values.dynamic.sequences import DynamicList
from tigon.staging.values.dynamic.surveys import is_linked
from tigon.staging.values.fields import can_be_pooled
from tigon.staging.values.mutation import or_dynamic, or_flattened
from tigon.staging.values.operations import get_item, length


def is_list_of_numbers(value: Any) -> bool:
    return type(value) is list and all(
        isinstance(item, int | float | np.number) or is_list_of_numbers(item) for item in value
    )


def is_list_of_objects(value: Any) -> bool:
    """A list of dataclasses is a nest, whose fields hold the members, unless they are linked."""
    if type(value) is not list or not all(can_be_pooled(type(item)) for item in value):
        return isinstance(value, DynamicList)
    return bool(value) and (tree.split(value[0]) is None or is_linked(value))


def by_position(leaves: list[Any], axes: list[int | None]) -> tuple[list[Any], Any]:
    """With positions in place of each mapped list of objects; and what looks a member's up."""
    lists = {n: x for n, x in enumerate(leaves) if axes[n] is not None and is_list_of_objects(x)}
    for items in lists.values() if active_region() is not None else ():
        with or_flattened(items), or_dynamic(items):
            if not isinstance(items, DynamicList):
                raise run_eagerly("a batch is given this list of objects", "pass it as an argument")

    def looked_up(own: list[Any]) -> list[Any]:
        return [get_item(lists[n], x) if n in lists else x for n, x in enumerate(own)]

    return [iota(length(x)) if n in lists else x for n, x in enumerate(leaves)], looked_up


def _holds_members(value: Any) -> bool:
    return is_list_of_numbers(value) or is_list_of_objects(value)


def with_axes(value: Any, axes: Any) -> Iterator[tuple[Any, int | None]]:
    """Each leaf of `value`, and its axis. `axes` is a prefix of its structure."""
    if axes is None or isinstance(axes, int):
        is_leaf = None if axes is None else _holds_members
        yield from (
            (leaf, None if leaf is None else axes) for leaf in tree.flatten(value, is_leaf)[0]
        )
        return
    own, given = tree.split(value), tree.split(axes)
    if own is None or given is None or len(own[1]) != len(given[1]) or set(own[0]) != set(given[0]):
        shown = tree.flatten(value)[1]
        raise ValueError(f"batch: in_axes {axes!r} does not match the arguments, {shown}")
    by_key = dict(zip(given[0], given[1], strict=False))
    for child, child_axes in zip(own[1], [by_key[key] for key in own[0]] or given[1], strict=True):
        yield from with_axes(child, child_axes)


def rows_of(leaves: list[Any], axes: list[int | None]) -> dict[int, Tensor]:
    """The mapped leaves by position, with the members first, and one size among them."""
    rows = {}
    for position, (leaf, axis) in enumerate(zip(leaves, axes, strict=True)):
        if axis is not None:
            tensor = asarray(leaf)
            if not -tensor.ndim <= axis < tensor.ndim:
                hint = (
                    "; give it in_axes=None to share it. If it is in a list of dicts, tuples or "
                    "dataclasses, pass `tree_map(lambda *xs: np.stack(xs), *that_list)`"
                )
                raise ValueError(f"batch: an argument of {tensor.type} has no axis {axis}{hint}")
            rows[position] = moveaxis(tensor, axis, 0)
    if not rows:
        raise ValueError("batch: no argument is mapped, so the number of members is unknown")
    first = max(rows.values(), key=lambda x: x.type.shape[0] is not None)
    for other in rows.values():
        if other is not first:
            error = ValueError(
                f"batch: {first.type} and {other.type} differ in their number of members"
            )
            raise_if(first._shape[0] != other._shape[0], error)
    return {n: conform(x, (first.type.shape[0], *x.type.shape[1:])) for n, x in rows.items()}
