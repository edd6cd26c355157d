"""Decides how each `batch` node runs: cut into gangs that threads share, or batched whole.

A *gang* is as many members as a few vector registers have lanes. Its function is the body, batched
at that static size:

    y = batch[f](x)    ->    y = gangs[f.gang, width=16](x)
    def f(x: float32[]):     def f.gang(x: float32[16], active: bool[16]):

A gang runs in lockstep, unless its `schedule` is "refilled" (`refilling.py`) or "trial"
(`scalar_gangs.py`). Those functions take further parameters, which their tasks supply.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

from tigon.backends.native.emit.arrays import MAX_LANES, MIN_LANE_BYTES
from tigon.backends.native.gang_costs import vector_cost
from tigon.backends.native.lower.kernels.bucket_sort import rough_order_p
from tigon.backends.native.member_order import steering_input
from tigon.backends.native.refilling import refilled_gang
from tigon.backends.native.rounding import can_fix_rounding, fix_rounding
from tigon.backends.native.scalar_gangs import can_run_twice, either_way
from tigon.backends.native.toolchain.ir_builder import WORD_BYTES
from tigon.backends.native.toolchain.target import Target
from tigon.core.dispatch import apply, apply_one
from tigon.core.dtypes import bool_
from tigon.core.primitive import Attrs, Primitive, RaggedError
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.base.shaping import expand_dims, squeeze, zeros_like
from tigon.ops.base.structural_zeros import sum_derivative
from tigon.transforms.batching.divergence import MemberProfile, profile_of
from tigon.transforms.batching.early_exits import without_exit_choices
from tigon.transforms.batching.removal import (
    BatchRemover,
    remove_batches,
    run_gang,
    run_member,
    wants_program_counter,
)
from tigon.transforms.batching.shared_totals import thread_totals
from tigon.transforms.counter_checks import without_counter_checks
from tigon.transforms.replay import Flags, T, chosen
from tigon.transforms.total_shapes import empty_totals, pooled_outputs
from tigon.transforms.totals import may_be_sparse

_MIN_GANGS = 8  # Not the thread count, on which no result may depend.
_MIN_ADAPTIVE_GANGS = 16  # A shorter batch is not worth the time to compile more than lockstep.
_LARGE_MEMBER = 32  # A tensor of this many elements fills the vector unit by itself.
# A gang copies each lane of an array that members update at places of their own, as they do a
# stack, and blends all of it after each branch. From this size on, scalar code is quicker.
_INDEXED_MEMBER = 12
_MIN_MEMBERS = 4  # Fewer run one at a time.
_DENSE_WIDTH = 128  # Of a gang whose members multiply by a shared matrix.
_LONG_BODY = 150  # A body with more nodes hides latency by itself, and is short of registers.


def _infer_gangs(
    *args: TensorType,
    functions: control.Functions,
    mapped: Flags,
    summed: Flags,
    width: int,
    **options: object,
) -> Sequence[TensorType]:
    """A summed result gains a leading axis, of chunks. Any other has one row for each member."""
    size = chosen(args, mapped)[0].shape[0]
    return [
        type.with_shape((None, *type.shape) if flag else (size, *type.shape[1:]))
        for type, flag in zip(functions[0].result_types, summed, strict=True)
    ]


# Like `batch`, but its function takes `width` rows at a time, then a mask of those in the batch.
# A summed result comes as one partial sum for each chunk of gangs. The first `totals` of them are
# running totals: each starts from the input in its position, and the function takes them last.
gangs_p = Primitive("gangs", infer=_infer_gangs)


def _lane_bytes(profile: MemberProfile) -> int:
    floats = [type for type in profile.types if type.differentiable]
    return max([MIN_LANE_BYTES, *[type.dtype.itemsize for type in floats or profile.types]])


def _width(node: Node, profile: MemberProfile, target: Target) -> int:
    """How many members a gang has: one, or enough for one to four vector registers."""
    size, types = chosen(node.inputs, node.attrs["mapped"])[0].type.shape[0], profile.types
    largest = max((_LARGE_MEMBER if t.size is None else t.size for t in types), default=1)
    has_wide_batch = profile.inner_batch >= _LARGE_MEMBER
    is_large = has_wide_batch or largest >= _LARGE_MEMBER
    if node.attrs.get("stackless") is not False:  # The program-counter machine needs a real gang.
        if size is not None and size < _MIN_MEMBERS:
            return 1
        is_own_work = is_large or (profile.diverges and profile.largest_updated >= _INDEXED_MEMBER)
        if has_wide_batch or (is_own_work and not profile.gains_by_reconverging):
            return 1
    if is_large:  # They are in memory in any case, and a matrix product wants a wide gang.
        largest = 1

    def is_too_wide(width: int) -> bool:
        leaves_registers = width * largest > MAX_LANES
        return leaves_registers or (size is not None and width * _MIN_GANGS > size)

    lanes = target.vector_bytes // _lane_bytes(profile)
    # Several registers' worth of members hide the latency of each other's instructions.
    width = lanes * (2 if profile.nodes > _LONG_BODY or is_large else 4)
    while width > lanes and is_too_wide(width):
        width //= 2
    return width


def plan_gangs(function: Function, target: Target) -> Function:
    return _GangPlanner(target).function(function)


class _GangPlanner(BatchRemover):
    """Replays a function, with `gangs` nodes or batched code in the place of its batches."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """A batch is taken whole if its results have open sizes, or if it is short and dense."""
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        (body,), profile = node.functions, profile_of(node)

        def whole() -> Sequence[Tensor]:
            return self.removed(node, inputs, remove_batches(body), self.function(body))

        def in_wide_gangs() -> Sequence[Tensor]:
            return _in_gangs(node, inputs, self._lockstep(node, body, _DENSE_WIDTH))

        results = zip(body.result_types, pooled_outputs(node), strict=True)
        if any(type.size is None and not is_pooled for type, is_pooled in results):
            return whole()
        is_regular = not profile.diverges and profile.inner_batch < _LARGE_MEMBER
        if not is_regular or profile.shared_matrix <= MAX_LANES:
            plan = self._plan(node, profile)
            is_refilled = plan.get("schedule") == "refilled"
            steering = None if is_refilled else steering_input(node, profile, plan["width"])
            if steering is None:
                return _in_gangs(node, inputs, plan)
            return _sorted_by(inputs[steering], node, inputs, plan)
        # Dense members make matrix products, which threads share. Gangs keep the memory bounded.
        size = chosen(inputs, node.attrs["mapped"])[0]._shape[0]
        is_long = size >= _MIN_GANGS * _DENSE_WIDTH
        if isinstance(is_long, bool):
            return in_wide_gangs() if is_long else whole()
        return control.cond(is_long, [whole, in_wide_gangs])

    def _plan(self, node: Node, profile: MemberProfile) -> Attrs:
        """The attributes of the `gangs` node."""
        body, width = node.functions[0], _width(node, profile, self._target)
        if not profile.diverges:
            return self._lockstep(node, body, width)
        if not any(pooled_outputs(node)):  # The totals were found in the body as it is.
            body = without_exit_choices(without_counter_checks(body))
        is_free = not any(node.attrs["summed"]) and not wants_program_counter(node)
        plan, is_fixed = None, is_free and can_fix_rounding(body, width)
        if is_fixed:
            body = fix_rounding(body)
            with suppress(RaggedError):
                plan = self._adaptive(node, body, profile, width)
        plan = plan or self._lockstep(node, body, width)
        if plan["width"] == 1:
            return plan
        lane_bytes = min(_lane_bytes(profile), WORD_BYTES)
        return {**plan, "lane_bytes": lane_bytes, "interleaved": is_fixed}

    def _adaptive(
        self, node: Node, body: Function, profile: MemberProfile, width: int
    ) -> Attrs | None:
        """A gang that decides how to run while it runs, if the batch is long enough for that."""
        mapped = node.attrs["mapped"]
        size = chosen(node.inputs, mapped)[0].type.shape[0]
        gangs = math.inf if size is None else size // width
        if width == 1 or gangs < _MIN_ADAPTIVE_GANGS or math.isfinite(vector_cost(body, mapped)):
            return None
        lanes = self._target.vector_bytes // _lane_bytes(profile)
        refilled, may_try = refilled_gang(body, mapped, width, lanes), can_run_twice(body)
        if refilled is not None and not (refilled.is_mostly_gathers and may_try):
            schedule = {"schedule": "refilled", "patience": refilled.patience}
            return {"functions": (refilled.function,), "width": width, **schedule}
        if not may_try:
            return None
        gang = either_way(self._gang(node, body, width), body, mapped)
        return {"functions": (gang,), "width": width, "schedule": "trial"}

    def _lockstep(self, node: Node, body: Function, width: int) -> Attrs:
        try:
            return {"functions": (self._gang(node, body, width),), "width": width}
        except RaggedError:
            return {"functions": (self._gang(node, body, 1),), "width": 1}

    def _gang(self, node: Node, body: Function, width: int) -> Function:
        """The function for one gang. Raises `RaggedError` if members differ in shape."""
        mapped, summed = node.attrs["mapped"], node.attrs["summed"]
        pooled = pooled_outputs(node)
        total_types = chosen(body.result_types, pooled)

        def together(
            args: Sequence[Tensor], mask: Tensor, totals: Sequence[Tensor]
        ) -> list[Tensor]:
            return run_gang(node, remove_batches(body), args, mask, totals)

        def alone(args: Sequence[Tensor], mask: Tensor, totals: Sequence[Tensor]) -> list[Tensor]:
            # Gangs of an inner batch would make partial sums of a whole total for each member.
            is_sparse = any(may_be_sparse(body, type) for type in total_types)
            single = thread_totals(node, remove_batches(body) if is_sparse else self.function(body))
            own = [squeeze(x, 0) if flag else x for x, flag in zip(args, mapped, strict=True)]
            pairs = zip(run_member(node, single, own, totals), summed, strict=True)
            return [result if flag else expand_dims(result, 0) for result, flag in pairs]

        def gang(*params: Tensor) -> Sequence[Tensor]:
            args = params[len(total_types) :][: len(mapped)]
            mask, *totals = params[len(total_types) + len(mapped) :]
            run = alone if width == 1 else together
            return _totals_first(run(args, mask, totals), pooled)

        types = [
            type.with_shape((width, *type.shape)) if flag else type
            for type, flag in zip(body.param_types, mapped, strict=True)
        ]
        mask = TensorType(bool_, (width,))
        return build(f"{body.name}.gang", [*total_types, *types, mask, *total_types], gang)


def _totals_first(items: Sequence[T], pooled: Flags) -> list[T]:
    return [*chosen(items, pooled), *chosen(items, [not flag for flag in pooled])]


def _sorted_by(keys: Tensor, node: Node, inputs: Sequence[Tensor], plan: Attrs) -> Sequence[Tensor]:
    """Run the members in the order of their keys, and put the results back in theirs."""
    order = apply_one(rough_order_p, keys)
    pairs = zip(inputs, node.attrs["mapped"], strict=True)
    outputs = _in_gangs(node, [x[order] if flag else x for x, flag in pairs], plan)
    pairs = zip(outputs, node.attrs["summed"], strict=True)
    return [y if flag else zeros_like(y).at[order].set(y) for y, flag in pairs]


def _in_gangs(node: Node, inputs: Sequence[Tensor], plan: Attrs) -> Sequence[Tensor]:
    totals, pooled = empty_totals(node, inputs), pooled_outputs(node)
    attrs = {
        **node.attrs,
        **plan,
        "totals": len(totals),
        "mapped": (*[False] * len(totals), *node.attrs["mapped"]),
        "summed": tuple(_totals_first(node.attrs["summed"], pooled)),
    }
    given = apply(gangs_p, [*totals, *inputs], attrs)
    sums, others = iter(given), iter(given[len(totals) :])
    outputs = [next(sums if is_pooled else others) for is_pooled in pooled]
    pairs = zip(outputs, node.attrs["summed"], strict=True)
    return [sum_derivative(output, 0) if summed else output for output, summed in pairs]
