"""`batch`: runs a function that is written for one example on many."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, overload

import numpy as np

from tigon.core import tree
from tigon.core.dispatch import handled_by
from tigon.core.dtypes import uint64
from tigon.core.errors import staging_error
from tigon.core.tensor import Dim, Tensor
from tigon.graph.control import batch_p
from tigon.graph.ir import Function
from tigon.ops import random
from tigon.ops.checks import raise_if
from tigon.ops.conversion import asarray
from tigon.ops.creation import iota
from tigon.ops.shaping import conform, moveaxis, stack
from tigon.ops.threefry import threefry
from tigon.staging.branches import load
from tigon.staging.callee import apply_control
from tigon.staging.calls import resolve
from tigon.staging.function import StagedFunction
from tigon.staging.patterns import Conflict, Partial, describe, join
from tigon.staging.regions import Region, current_region


def _is_list_of_numbers(value: Any) -> bool:
    return type(value) is list and all(
        isinstance(item, int | float | np.number) or _is_list_of_numbers(item) for item in value
    )


def _with_axes(value: Any, axes: Any) -> Iterator[tuple[Any, int | None]]:
    """Each leaf of `value`, and its axis. `axes` is a prefix of its structure."""
    if axes is None or isinstance(axes, int):
        is_leaf = None if axes is None else _is_list_of_numbers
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
        yield from _with_axes(child, child_axes)


class BatchedFunction(StagedFunction):
    def __init__(self, f: Callable[..., Any], in_axes: Any, backend: str) -> None:
        super().__init__(f, None, backend)
        for axis in tree.flatten(in_axes)[0]:
            if axis is not None and type(axis) is not int:
                raise TypeError(f"batch: in_axes must hold integers and None, got {axis!r}")
        self._in_axes = in_axes

    def _axes(self, args: Any, kwargs: Any) -> tuple[list[Any], list[int | None], tree.Structure]:
        keyword_axes = self._in_axes if isinstance(self._in_axes, int) else None
        pairs = list(_with_axes((tuple(args), kwargs), (self._in_axes, keyword_axes)))
        lists = {id(leaf) for leaf, axis in pairs if axis is not None}
        structure = tree.flatten(
            (tuple(args), kwargs), lambda x: id(x) in lists and type(x) is list
        )[1]
        return [leaf for leaf, _ in pairs], [axis for _, axis in pairs], structure

    def _normalised(self, args: Any, kwargs: Any) -> tuple[Any, Any]:
        leaves, axes, structure = self._axes(args, kwargs)
        pairs = zip(leaves, axes, strict=True)
        arguments: tuple[Any, Any] = structure.build(
            asarray(leaf) if axis is not None and type(leaf) is list else leaf
            for leaf, axis in pairs
        )
        return arguments

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        leaves, axes, structure = self._axes(args, kwargs)
        rows = _rows(leaves, axes)

        def member(index: int) -> Any:
            own = [rows[n][index] if n in rows else leaf for n, leaf in enumerate(leaves)]
            own_args, own_kwargs = structure.build(own)
            return self._f(*self._instance, *own_args, **own_kwargs)

        if size := len(next(iter(rows.values()))):
            return _one_at_a_time(member, size)
        return self._compiled(args, kwargs, {})  # Only a trace can tell the results' types.

    @property
    def _body(self) -> Callable[..., Any]:
        f, count, with_axes = self._f, len(self._instance), self._axes

        def batched(*args: Any, **kwargs: Any) -> Any:
            leaves, axes, structure = with_axes(args[count:], kwargs)

            def member(leaves: list[Any]) -> Any:
                own_args, own_kwargs = structure.build(leaves)
                return resolve(f)(*args[:count], *own_args, **own_kwargs)

            return _stage_batch(member, leaves, axes)

        return batched


def _rows(leaves: list[Any], axes: list[int | None]) -> dict[int, Tensor]:
    """The mapped leaves by position, with the members first, and one size among them."""
    rows = {}
    for position, (leaf, axis) in enumerate(zip(leaves, axes, strict=True)):
        if axis is not None:
            tensor = asarray(leaf)
            if not -tensor.ndim <= axis < tensor.ndim:
                hint = "; give it in_axes=None to share it"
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
            raise_if(first.shape[0] != other.shape[0], error)
    return {n: conform(x, (first.type.shape[0], *x.type.shape[1:])) for n, x in rows.items()}


def _member_seeds(key: Tensor, size: Dim) -> Tensor:
    """Each member draws from a generator of its own, keyed by its index."""
    return threefry(key, asarray(iota(size), uint64))


def _one_at_a_time(member: Callable[[int], Any], size: int) -> Any:
    key, results, has_drawn = random.generator.value(), [], False
    try:
        for index, seed in enumerate(_member_seeds(key, size)):
            random.generator.assign(seed)
            results.append(member(index))
            has_drawn |= bool(random.generator != seed)
    finally:
        random.generator.assign(key)
    if has_drawn:
        random.next_key()
    try:
        pattern = functools.reduce(join, [describe(y, lambda leaf: True) for y in results])
    except Conflict as conflict:
        raise ValueError(f"batch: members return {conflict.first} and {conflict.second}") from None
    return pattern.rebuild(map(stack, zip(*map(pattern.tensors, results), strict=True)))


def _stage_batch(member: Callable[[list[Any]], Any], leaves: list[Any], axes: Any) -> Any:
    parent, rows, region = current_region(), _rows(leaves, axes), Region("batch")
    generator, size = parent.trace.place_of(random.generator), next(iter(rows.values())).shape[0]
    with region.running():
        own = {n: region.parameter(x.type.with_shape(x.type.shape[1:])) for n, x in rows.items()}
        seed = region.parameter(random.generator.type)
        region.assign(generator, seed)
        result = member([own.get(n, leaf) for n, leaf in enumerate(leaves)])
        parts, structure = tree.flatten(result, lambda part: isinstance(part, Partial))
        result = structure.build(map(load, parts))
    for place, _ in region.changes.values():
        if place.key != generator.key:
            raise staging_error(
                f"the members of a batch all assign to {place.name}",
                cause="they run at the same time, in no order",
                fix="return each member's value, and combine them after the batch",
            )
    mapped = list(rows.values())
    if region.final(generator) is seed:
        region.params.pop()
    else:
        mapped.append(_member_seeds(random.next_key(), size))
    pattern = describe(result, lambda leaf: True)
    with handled_by(region):
        results = [region.value_of(tensor) for tensor in pattern.tensors(result)]
    shared = region.captured
    attrs = {
        "functions": (region.finish(Function("member", (), ()), results, shared),),
        "mapped": (True,) * len(mapped) + (False,) * len(shared),
        "summed": (False,) * len(results),
    }
    return pattern.rebuild(apply_control(batch_p, [*mapped, *shared], attrs))


@overload
def batch(
    f: Callable[..., Any], in_axes: Any = 0, *, backend: str = "native"
) -> StagedFunction: ...
@overload
def batch(
    f: None = None, in_axes: Any = 0, *, backend: str = "native"
) -> Callable[[Callable[..., Any]], StagedFunction]: ...
def batch(f: Any = None, in_axes: Any = 0, *, backend: str = "native") -> Any:
    """Stage `f` and map it over its arguments. Each member takes its own path through the code.

    `in_axes` is the axis that holds the members: one integer for all arguments, or a tuple with an
    entry for each positional argument, where None shares the argument and keywords are shared.
    The results have the members along axis 0.
    """
    if f is None:
        return functools.partial(batch, in_axes=in_axes, backend=backend)
    return BatchedFunction(f, in_axes, backend)
