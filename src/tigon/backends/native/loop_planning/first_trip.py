"""The values of a loop's body that can be computed before the loop, as its first trip has them."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.tensor import Tensor
from tigon.graph.ir import Function, Value, const_p
from tigon.ops.base.shaping import reshape_p, slice_p, transpose_p
from tigon.transforms.ranges.integers import is_integer
from tigon.transforms.ranges.loops import Counter
from tigon.transforms.replay import reapply

VIEWS = (slice_p, reshape_p, transpose_p)


class FirstTrip:
    """Only integers and views count: `hoist` has moved the other invariant work already."""

    def __init__(self, body: Function, counter: Counter, is_parallel: bool = False) -> None:
        """If the loop `is_parallel`, no trip reads what another has written to a carried array."""
        self._body, carried = body, body.params[: len(body.results) - 1]
        self.fixed = {*body.params[len(carried) :]}
        """The values that are the same on every trip."""
        self.fixed.update(x for x in carried if is_parallel and x.type.shape)
        self.counted = {body.params[counter.position]}
        """Those that follow from the counter and from what is fixed."""
        for node in body.nodes:
            is_cheap = node.primitive in (const_p, *VIEWS) or all(map(is_integer, node.outputs))
            moving = [x for x in node.inputs if x not in self.fixed]
            if is_cheap and not (node.may_raise or node.functions) and self.counted >= {*moving}:
                (self.counted if moving else self.fixed).update(node.outputs)
        self._tensors: dict[Value, Tensor] = {}

    def begin(self, args: Sequence[Tensor]) -> None:
        """Give it the loop's arguments, in the function that is being built."""
        self._tensors = dict(zip(self._body.params, args, strict=True))

    def __getitem__(self, value: Value) -> Tensor:
        if value not in self._tensors:
            node = value.producer
            assert node is not None
            outputs = reapply(node, [self[x] for x in node.inputs])
            self._tensors.update(zip(node.outputs, outputs, strict=True))
        return self._tensors[value]
