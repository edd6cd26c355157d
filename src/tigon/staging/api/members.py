"""Runs the members of a batch: as one staged node, or eagerly, with the same random draws."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tigon.core import tree
from tigon.core.dispatch import handled_by
from tigon.core.dtypes import uint64
from tigon.core.errors import name_member, staging_error
from tigon.core.observers import active
from tigon.core.primitive import Attrs
from tigon.core.tensor import Dim, Tensor
from tigon.graph.control import UNEQUAL_RESULTS, batch_p
from tigon.graph.ir import Function
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import stack
from tigon.ops.random import prng as random
from tigon.ops.random.threefry import threefry
from tigon.staging.api.batch_axes import rows_of
from tigon.staging.api.shared_state import (
    SharedVariables,
    Total,
    add_sums,
    giving_terms,
    telling_copies_apart,
    totals_of,
)
from tigon.staging.arrays.own import OwnArrays
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.control.raising import DeadEnd, attempt
from tigon.staging.pools.pool import address_of
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.patterns import Conflict, Partial, describe, join
from tigon.staging.trace.regions import Region, active_region, current_region
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.operations import load
from tigon.staging.values.tensors import CertainTensor
from tigon.transforms.batching.depth_limit import limit_depth
from tigon.transforms.batching.shared_work import hoist_shared


def _member_seeds(key: Tensor, size: Dim) -> Tensor:
    """Each member draws from a generator of its own, keyed by its index."""
    return threefry(key, asarray(iota(size), uint64))


def is_in_member() -> bool:
    """Whether this code runs for a member of a batch, staged or not."""
    region = active_region()
    is_staged = region is not None and any(each.kind == "batch" for each in region.ancestry())
    return is_staged or bool(active(SharedVariables))


def one_at_a_time(member: Callable[[int], Any], size: int) -> Any:
    """Run the members eagerly, in order."""
    key, results, has_drawn = random.generator.value(), [], False
    variables = SharedVariables()
    try:
        for index, seed in enumerate(_member_seeds(key, size)):
            random.generator.assign(seed)
            try:
                with variables:
                    results.append(member(index))
                variables.end_member()
            except Exception as error:
                variables.undo()
                name_member(error, index)
                raise
            has_drawn |= bool(random.generator != seed)
    finally:
        random.generator.assign(key)
    if has_drawn:
        random.next_key()
    try:
        pattern = functools.reduce(join, [describe(y, lambda leaf: True) for y in results])
    except Conflict as conflict:
        raise ValueError(f"batch: members return {conflict.first} and {conflict.second}") from None
    pattern = pattern.without_links()
    columns = list(zip(*map(pattern.tensors, results), strict=True))
    if any(y._shape != column[0]._shape for column in columns for y in column):
        raise ValueError(UNEQUAL_RESULTS)
    return pattern.rebuild(map(stack, columns))


def _is_whole(part: Any) -> bool:
    return isinstance(part, Partial) or address_of(part) is not None


def stage_batch(
    member: Callable[[list[Any]], Any], leaves: list[Any], axes: Any, options: Attrs
) -> Any:
    with telling_copies_apart(parent := current_region()):
        result, totals, sums = _stage_members(member, leaves, axes, options)
    add_sums(parent, totals, sums)
    return result


def _stage_members(
    member: Callable[[list[Any]], Any], leaves: list[Any], axes: Any, options: Attrs
) -> tuple[Any, Sequence[Total], Sequence[Tensor]]:
    """The results; what the members add to; and for each of those, the sum of what they add."""
    parent, rows, region = current_region(), rows_of(leaves, axes), Region("batch")
    generator, size = parent.trace.place_of(random.generator), next(iter(rows.values()))._shape[0]
    region.counts_calls |= "max_stack_depth" in options
    with region.running():
        own = {n: region.parameter(x.type.with_shape(x.type.shape[1:])) for n, x in rows.items()}
        for row in own.values():
            region.heap.attach(row, CertainTensor())
        arrays = OwnArrays("batch", may_add=True)
        seed = region.parameter(random.generator.type)
        region.assign(generator, seed)
        arguments = [
            arrays.holding(own[n], is_numpy(leaf)) if n in own else arrays.copy_of(leaf)
            for n, leaf in enumerate(leaves)
        ]
        reached, result = attempt(lambda: member(arguments), region.has_acted)
        parts, structure = tree.flatten(result, _is_whole)
        parts = [without_none(load(part)) for part in parts]
        if not all(describe(part, lambda leaf: True).is_plain for part in parts):
            raise staging_error(
                "the members of a batch return objects or containers that tensors choose",
                cause="a batch stacks the results of its members, and only numbers can be stacked",
                fix="return numbers and arrays of one shape",
            )
        result = arrays.result(structure.build(parts), reached)
    totals = totals_of(region, arrays) if reached else []
    mapped, may_draw = list(rows.values()), region.final(generator) is not seed
    # A path that raises leaves the generator as it was, but may have drawn from it.
    if may_draw or any(region.value_of(seed) in node.inputs for node in region.nodes):
        key = random.generator.value()
        mapped.append(_member_seeds(key, size))
    else:
        region.params.pop()
    pattern = describe(result, lambda leaf: True).without_links()
    with handled_by(region):
        has_drawn = [region.final(generator) != seed] if may_draw else []
        results = [region.value_of(tensor) for tensor in (*pattern.tensors(result), *has_drawn)]
    count, starts = len(results), [region.value_of(total.before) for total in totals]
    results += [region.value_of(total.after) for total in totals]
    shared = region.captured
    body = region.finish(Function("member", (), ()), results, shared)
    body, totals = giving_terms(body, totals, starts, [leaves[n] for n in rows])
    body, shared = hoist_shared(body, shared)
    if "max_stack_depth" in options:
        body = limit_depth(body, options["max_stack_depth"])
    attrs = {
        **options,
        "functions": (body,),
        "mapped": (True,) * len(mapped) + (False,) * len(shared),
        "summed": (False,) * count + (True,) * len(totals),
    }
    outputs = apply_control(batch_p, [*mapped, *shared], attrs)
    if not reached:
        raise_if(size == 0, ValueError("batch: no members, and no path through one returns"))
        raise DeadEnd
    if may_draw:  # Like eager code, use the key up only if some member has reached a draw.
        random.next_key()
        random.generator.assign(where(outputs[count - 1].any(), random.generator.value(), key))
    return pattern.rebuild(outputs[:count]), totals, outputs[count:]
