"""Checkpoints for a loop, so that the memory of its gradient grows as the root of its trips.

The loop pushes as usual until that passes a budget. It makes the rest of its trips in *segments*,
and saves only the state at the start of each. The backward pass runs a segment again, pushing, just
before it needs that segment's residuals:

    while go and used < budget:         while segments > 0:
        x = body.push(x)                    x, trips = pop()
    while go:                               for trips: x = body.push(x)
        push(x)                             for trips: dx = body.pop(dx)
        for up to `length` trips:       for the first trips:
            x = body(x)                     dx = body.pop(dx)
        push(trips)

A segment is long enough that its residuals take as much room as all the checkpoints so far. That
keeps the two level without knowing the number of trips.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.ir import Function
from tigon.graph.placeholders import placeholder
from tigon.graph.stacks import TOP
from tigon.ops.base.conversion import asarray
from tigon.ops.math.arithmetic import maximum
from tigon.transforms.replay import Flags, chosen, scattered
from tigon.transforms.reverse.residual_stacks import ResidualStacks

Tensors: TypeAlias = Sequence[Tensor]
Unwind: TypeAlias = Callable[[Tensor, ResidualStacks, Tensors, Tensors], Tensors]
"""The backward loop: from its trips, the stacks, the body's arguments and the cotangents that it
carries, to the new cotangents."""


def pushing_trip(
    body: Function, state: Tensors, fixed: Tensors, stacks: ResidualStacks
) -> tuple[Tensor, Tensors, ResidualStacks]:
    """One trip of a loop's forward pass. Gives whether to go on, the new state and the stacks."""
    (go, *results), stacks = ResidualStacks.split_off(
        stacks.rows, control.call(body, [*state, *fixed, *stacks.flat])
    )
    return go, results, stacks


class Checkpoints(NamedTuple):
    body: Function
    """As the program has it."""
    budget: int
    """In bytes."""
    at_hand: Flags
    """Which of the body's arguments the backward pass has anyway. None of them is carried."""

    @property
    def _count(self) -> int:
        return len(self.body.results) - 1

    @property
    def _saved(self) -> list[bool]:
        """A value that the body only hands on plays no part in the residuals."""
        body, read = self.body, {x for node in self.body.nodes for x in node.inputs}
        own_places = [None, *body.params[: self._count]]
        read.update(y for y, own in zip(body.results, own_places, strict=True) if y is not own)
        return [
            (x in read or x.type.size is None) and not is_at_hand
            for x, is_at_hand in zip(body.params, self.at_hand, strict=True)
        ]

    def forward(
        self, pushing: Function, inputs: Tensors, start: ResidualStacks
    ) -> tuple[Tensor, Tensor, Tensors]:
        """The trips that pushed, the number of segments, and the loop's outputs and the stacks."""
        rows, initial, fixed = start.rows, inputs[1 : 1 + self._count], inputs[1 + self._count :]

        def first_trip(_: Tensor, trips: Tensor, *carried: Tensor) -> Tensors:
            state, stacks = ResidualStacks.split_off(rows, carried)
            go, state, stacks = pushing_trip(pushing, state, fixed, stacks)
            has_room = stacks.bytes_above(start) <= self.budget
            return [go & has_room, go, trips + 1, *state, *stacks.flat]

        carried = [inputs[0], asarray(0), *initial, *start.flat]
        go, trips, *carried = control.while_loop(inputs[0], first_trip, carried)
        full = ResidualStacks.split_off(rows, carried)[1]
        bytes_a_trip = maximum(full.bytes_above(start) // maximum(trips, 1), 1)

        def segment(segments: Tensor, *carried: Tensor) -> Tensors:
            state, stacks = ResidualStacks.split_off(rows, carried)
            stacks = stacks.push(chosen([*state, *fixed], self._saved))
            length = maximum(trips, stacks.bytes_above(full) // bytes_a_trip)

            def trip(_: Tensor, made: Tensor, *state: Tensor) -> Tensors:
                go, *results = control.call(self.body, [*state, *fixed])
                return [go & (made + 1 < length), go, made + 1, *results]

            yes = asarray(True)
            go, made, *state = control.while_loop(yes, trip, [yes, asarray(0), *state])
            return [go, segments + 1, *state, *stacks.push([made]).flat]

        segments, *outputs = control.while_loop(go, segment, [asarray(0), *carried])
        return trips, segments, outputs

    def backward(
        self,
        pushing: Function,
        unwind: Unwind,
        segments: Tensor,
        stacks: ResidualStacks,
        args: Tensors,
        cotangents: Tensors,
    ) -> tuple[ResidualStacks, Tensors]:
        """Take the cotangents back to the start of the first segment. `pushing` has no effects.

        A backward pass only reads its stacks, so the segments share others of their own.
        """
        rows, types, saved = stacks.rows, self.body.param_types, self._saved
        scratch, count = ResidualStacks.empty(rows), len(stacks.tops)

        def segment(left: Tensor, *carried: Tensor) -> Tensors:
            tops, stores = carried[:count], carried[count : 2 * count]
            here, (trips,) = stacks.at(tops).pop([TOP])
            here, popped = here.pop(chosen(types, saved))
            known = zip(scattered(popped, saved), args, self.at_hand, strict=True)
            own = [
                (arg if is_at_hand else placeholder(arg.type)) if x is None else x
                for x, arg, is_at_hand in known
            ]

            def trip(left: Tensor, *carried: Tensor) -> Tensors:
                state, filled = ResidualStacks.split_off(rows, carried)
                _, state, filled = pushing_trip(pushing, state, own[self._count :], filled)
                return [left - 1 > 0, left - 1, *state, *filled.flat]

            initial = [trips, *own[: self._count], *stores, *[asarray(0)] * count]
            filled = ResidualStacks.split_off(rows, control.while_loop(trips > 0, trip, initial))[1]
            earlier = unwind(trips, filled, own, carried[2 * count :])
            return [left - 1 > 0, left - 1, *here.tops, *filled.stores, *earlier]

        initial = [segments, *stacks.tops, *scratch.stores, *cotangents]
        outputs = control.while_loop(segments > 0, segment, initial)[1:]
        return stacks.at(outputs), outputs[2 * count :]
