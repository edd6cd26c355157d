"""XLA needs a static capacity for each stack: it is guessed, and raised after an overflow."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.graph.stacks import reserve_p

MAX_STACK_BYTES = 2**31
_FIRST_BYTES, _FIRST_ROWS = 2**18, 32
_GROWTH = 8  # Each attempt costs a compilation, so there must be few.


def _row_bytes(type: TensorType) -> int:
    return max(1, math.prod(dim or 1 for dim in type.shape[1:]) * type.dtype.itemsize)


def is_over_limit(reserve: Node, needed: int) -> bool:
    return bool(needed * _row_bytes(reserve.inputs[0].type) > reserve.attrs.get("limit", math.inf))


class Capacities:
    """The number of rows of each stack.

    Values that flow into one another, as the results of two branches do, are one stack. Union-find
    groups them.
    """

    def __init__(self, entry: Function) -> None:
        self._parents: dict[Value, Value] = {}
        self._rows: dict[Value, int] = {}
        self._peers: dict[Value, list[Value]] = {}
        """For each count of rows that is reserved, the stacks that need so many."""
        for function in reachable([entry]):
            for node in function.nodes:
                if node.primitive is reserve_p:
                    self._peers.setdefault(node.inputs[1], []).append(node.inputs[0])
                if not node.functions:
                    self._merge([*node.inputs, *node.outputs])
                is_loop = node.primitive is control.while_p
                for callee in node.functions:
                    pairs = [
                        *zip(control.arguments(node), callee.params, strict=True),
                        *zip(
                            node.outputs,
                            callee.results[control.leading_results(node) :],
                            strict=True,
                        ),
                        *zip(node.outputs, callee.params if is_loop else (), strict=False),
                    ]
                    for pair in pairs:
                        self._merge(pair)

    def _root(self, value: Value) -> Value:
        while (parent := self._parents.get(value, value)) is not value:
            self._parents[value] = self._parents.get(parent, parent)
            value = parent
        return value

    def _merge(self, values: Iterable[Value]) -> None:
        roots = [self._root(value) for value in values if value.type.size is None]
        for root in roots[1:]:
            self._parents[root] = roots[0]

    def rows(self, stack: Value) -> int:
        guess = max(_FIRST_ROWS, _FIRST_BYTES // _row_bytes(stack.type))
        return self._rows.setdefault(self._root(stack), guess)

    def grow(self, reserve: Node, needed: int) -> bool:
        """Make room where this node found too little. Gives whether the limit allows it."""
        if (needed + 1) * _row_bytes(reserve.inputs[0].type) > MAX_STACK_BYTES:
            return False
        for stack in self._peers[reserve.inputs[1]]:  # They would be the next to overflow.
            wanted = min(_GROWTH * needed, MAX_STACK_BYTES // _row_bytes(stack.type))
            self._rows[self._root(stack)] = max(wanted, self.rows(stack))
        return True
