"""Builds a gang that gives up its slow members, so that they can go on in a full gang later.

The gang leaves its loop once its idle lanes have wasted about twice what it costs to regroup. The
members that are still in the loop are *parked*, and the others finish:

    def f(a):                   def f.gang(a, active, is_fresh, patience, parked_x):
        x = before(a)               x = before(a) if is_fresh else parked_x
        while test(x):     =>       mask = active & test(x)
            x = trip(x)             while any(mask) and patience > 0:
        return after(x)                 x, mask = masked trip
                                        patience -= count(~mask)
                                    park(mask, x)
                                    return after(x), for active & ~mask

So members that end together run in lockstep. `refill_loop.py` keeps the parked ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.gang_costs import vector_cost
from tigon.backends.native.lower.kernels.private import PrivatePrimitive, count_p
from tigon.core.dispatch import apply, apply_one
from tigon.core.dtypes import bool_, int64
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Value, const_p
from tigon.ops.array.creation import zeros
from tigon.ops.base.shaping import moveaxis
from tigon.transforms.batching.fission import Fission, paths_to_loops
from tigon.transforms.batching.stackless import Gang, Lanes
from tigon.transforms.dependence import member
from tigon.transforms.replay import Flags, chosen, replay_nodes
from tigon.transforms.speculation import takes_any_numbers

park_p = PrivatePrimitive("park", infer=lambda *types: (), raises=True)
"""Takes a mask, and the state of the members. It counts as raising, so that no pass drops it."""

_MAX_STATE = 48  # Elements that a member keeps while it is parked.
_MAX_SLOWDOWN = 1.5  # Of a trip, once members no longer share their counters.
_MIN_ARITHMETIC = 0.6  # As a share of a trip.
# In instructions: what parking a gang and resuming one costs, and what each element of state adds.
_PARKING, _PARKING_ELEMENT = 400, 60
# A full gang too loses patience, this many times more slowly. Otherwise members that never end
# would keep a parked one from raising.
_IDLE_WEIGHT = 8
_UNROLLED_COST, _MAX_UNROLL = 36, 4


class RefilledGang(NamedTuple):
    function: Function
    patience: int
    is_mostly_gathers: bool
    """Whether much of a trip is done lane by lane, so that scalar code may be quicker."""


def refilled_gang(body: Function, mapped: Flags, width: int, lanes: int) -> RefilledGang | None:
    """None unless the member has one loop that diverges, and little to keep meanwhile.

    A vector register has `lanes` members. Raises `RaggedError` if members may differ in shape.
    """
    for path in paths_to_loops(body):
        parts = _Parts(Fission(path), mapped, width)
        if parts.suit_refilling():
            return RefilledGang(parts.gang(), parts.patience(lanes), parts.is_mostly_gathers())
    return None


class _Parts:
    """A member's *state* is the values that its loop carries, and then those that it `owns`."""

    def __init__(self, fission: Fission, mapped: Flags, width: int) -> None:
        self._fission, self._mapped, self._width = fission, mapped, width
        self._body, self._count = fission.loop.functions[0], len(fission.loop.outputs)
        self._shared = chosen(fission.function.params, [not flag for flag in mapped])
        self._owned = [value for value in fission.kept if value not in self._shared]
        self._state = [value.type for value in (*fission.loop.outputs, *self._owned)]
        self._in_loop = [True] * self._count + [value in self._owned for value in fission.fixed]

    def suit_refilling(self) -> bool:
        types = [*self._state, *self._fission.function.result_types]
        if not all(in_registers(self._batched(type)) for type in types):
            return False
        cost = vector_cost(self._body, self._in_loop)
        if self._elements() > _MAX_STATE or math.isinf(cost):
            return False
        member_types = self._fission.function.param_types
        self._before = build("before", member_types, self._first_part)
        shared_types = [value.type for value in self._shared]
        self._after = build("after", [*self._state, *shared_types], self._last_part)
        self._after_flags = [True] * len(self._state) + [False] * len(shared_types)
        rest = vector_cost(self._before, self._mapped) + vector_cost(self._after, self._after_flags)
        go, *args = self._flags_in_lockstep()
        args = list(member.in_loop(self._body, args))
        diverges = go or member.results(self._body, args)[0]
        is_as_fast = cost <= _MAX_SLOWDOWN * vector_cost(self._body, args) + self._count
        return diverges and is_as_fast and math.isfinite(rest)

    def is_mostly_gathers(self) -> bool:
        arithmetic = vector_cost(self._body, self._in_loop, access=0)
        return arithmetic < _MIN_ARITHMETIC * vector_cost(self._body, self._in_loop)

    def _flags_in_lockstep(self) -> list[bool]:
        """Which of the loop's inputs differ between the members that reach it."""
        flags = dict(zip(self._fission.function.params, self._mapped, strict=True))
        for function, node in self._fission.path:
            replay_nodes(function.nodes, flags, member.outputs)
            for inner in node.functions:
                flags.update(zip(inner.params, [flags[x] for x in node.inputs[1:]], strict=True))
        return [flags[value] for value in self._fission.loop.inputs]

    def _elements(self) -> int:
        return sum(type.size or 0 for type in self._state)

    def _batched(self, type: TensorType) -> TensorType:
        return type.with_shape((*type.shape, self._width))

    def _first_part(self, *args: Tensor) -> Sequence[Tensor]:
        return self._fission.before(args, self._owned)

    def _last_part(self, *args: Tensor) -> Sequence[Tensor]:
        kept = dict(zip([*self._owned, *self._shared], args[self._count :], strict=True))
        return self._fission.after(args[: self._count], kept)

    def _unroll(self) -> int:
        """How many trips are made for each test. Some may then have no active member."""
        if not takes_any_numbers(self._body):
            return 1
        cost = vector_cost(self._body, self._in_loop)
        return max(1, min(int(_UNROLLED_COST // (cost + 1)), _MAX_UNROLL))

    def patience(self, lanes: int) -> int:
        finishing = vector_cost(self._after, self._after_flags) * self._width / lanes
        regrouping = _PARKING + _PARKING_ELEMENT * self._elements() + finishing
        idle_lane = self._unroll() * (vector_cost(self._body, self._in_loop) + 1) / lanes
        return math.ceil(_IDLE_WEIGHT * regrouping / idle_lane)

    def gang(self) -> Function:
        function, width = self._fission.function, self._width
        rows = [
            type.with_shape((width, *type.shape)) if flag else type
            for type, flag in zip(function.param_types, self._mapped, strict=True)
        ]
        controls = [TensorType(bool_, (width,)), TensorType(bool_), TensorType(int64)]
        types = [*rows, *controls, *map(self._batched, self._state)]
        return build(f"{function.name}.gang", types, self._run)

    def _run(self, *params: Tensor) -> Sequence[Tensor]:
        args = params[: len(self._mapped)]
        active, is_fresh, patience, *parked = params[len(args) :]
        gang, shared = Gang(self._width, active), chosen(args, [not flag for flag in self._mapped])

        def start() -> Sequence[Tensor]:
            pairs = zip(args, self._mapped, strict=True)
            own = [Lanes(moveaxis(x, 0, -1) if flag else x, flag) for x, flag in pairs]
            go, *state = _for_all(gang, gang.run(self._before, own))
            return [active & go, *state]

        mask, *state = control.cond(is_fresh, [lambda: [active, *parked], start])
        known = {x: Lanes(y, False) for x, y in zip(self._shared, shared, strict=True)}
        known |= {x: Lanes(y, True) for x, y in zip(self._owned, state[self._count :], strict=True)}
        mask, *carried = self._loop(gang, patience, mask, state[: self._count], known)
        state[: self._count] = carried
        apply(park_p, [mask, *state], {})
        results = self._finish(gang.with_mask(active & ~mask), [*state, *shared])
        return [moveaxis(result, -1, 0) for result in results]

    def _loop(
        self,
        gang: Gang,
        patience: Tensor,
        mask: Tensor,
        carried: Sequence[Tensor],
        known: dict[Value, Lanes],
    ) -> Sequence[Tensor]:
        """Gives the members that are still in the loop, and the carried values."""
        fixed = [
            known[x] if x in known else Lanes(apply_one(const_p, value=x.constant), False)
            for x in self._fission.fixed
        ]

        def trips(patience: Tensor, mask: Tensor, *carried: Tensor) -> Sequence[Tensor]:
            state = list(carried)
            for _ in range(self._unroll()):
                args = [*[Lanes(x, True) for x in state], *fixed]
                mask, state = gang.with_mask(mask).trip(self._body, args, self._fission.are_read)
            busy = apply_one(count_p, mask)
            patience = patience - (_IDLE_WEIGHT * (self._width - busy) + 1)
            return [(busy > 0) & (patience > 0), patience, mask, *state]

        return control.while_loop(mask.any(), trips, [patience, mask, *carried])[1:]

    def _finish(self, gang: Gang, args: Sequence[Tensor]) -> Sequence[Tensor]:
        def finish() -> Sequence[Tensor]:
            return _for_all(gang, gang.run(self._after, list(map(Lanes, args, self._after_flags))))

        def skip() -> Sequence[Tensor]:
            return [zeros(self._batched(t).static_shape, t.dtype) for t in self._after.result_types]

        assert gang.mask is not None
        if takes_any_numbers(self._after):
            return finish()
        return control.cond(gang.mask.any(), [skip, finish])


def _for_all(gang: Gang, values: Sequence[Lanes]) -> list[Tensor]:
    return gang.with_batch_axes(values, [True] * len(values))
