"""What differs between the members of a batch, and rough costs, for choosing a strategy."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.ir import Function, Node, reachable
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.linalg.products import dot_p
from tigon.transforms.batching.shared_totals import pool_totals
from tigon.transforms.dependence import Dependence, member
from tigon.transforms.replay import Flags, chosen, replay

# Guesses, for costs that are known only at run time.
_ASSUMED_SIZE = 1000
_ASSUMED_TRIPS = 8
# Waiting for other members pays if a shared matrix has more elements than this, and is so many
# times as large as what each member has to keep meanwhile.
_EXPENSIVE_MATRIX_SIZE = 128
_MATRIX_TO_STATE_RATIO = 4


@dataclass
class MemberProfile:
    """A summary of the work that differs between members, which `visit` gathers."""

    dependence: Dependence = member
    types: set[TensorType] = field(default_factory=set)
    """The types of the values that differ."""
    nodes: int = 0
    """How many nodes take or give such a value."""
    diverges: bool = False
    """Whether members may take different branches, or leave a loop at different times."""
    recurs: bool = False
    inner_batch: float = 0
    """The size of the largest batch that a member runs."""
    shared_matrix: float = 0
    """The size of the largest shared operand of a matrix product."""
    largest_kept: float = 0
    """The size of the largest result of a branch, loop or call: a gang masks these in full."""
    largest_updated: float = 0
    """The size of the largest array to which each member writes at a position of its own."""
    _visited: set[tuple[Function, tuple[bool, ...]]] = field(default_factory=set)

    @property
    def gains_by_reconverging(self) -> bool:
        """Whether members should wait for each other, to make one matrix product out of many."""
        is_expensive = self.shared_matrix > _EXPENSIVE_MATRIX_SIZE
        return is_expensive and _MATRIX_TO_STATE_RATIO * self.largest_kept < self.shared_matrix

    def visit(self, function: Function, flags: Flags) -> MemberProfile:
        """Add what the function does when the flagged parameters differ between members."""
        if (key := (function, tuple(flags))) not in self._visited:
            self._visited.add(key)
            replay(function, flags, self.visit_node)
        return self

    def visit_node(self, node: Node, inputs: Flags) -> Flags:
        """Add what one node does, and give which of its outputs differ."""
        outputs = self.dependence.outputs(node, inputs)
        if not any(inputs) and not any(outputs):
            return outputs
        self.nodes += 1
        args = inputs[control.leading_inputs(node) :]
        if node.primitive is control.while_p:
            args = self.dependence.in_loop(node.functions[0], args)
            self.diverges |= inputs[0] or self.dependence.results(node.functions[0], args)[0]
        elif node.primitive is control.cond_p:
            self.diverges |= inputs[0]
        elif node.primitive is control.call_p:
            self.recurs |= node.functions[0].is_recursive()
        elif node.primitive is control.batch_p:
            size = chosen(node.inputs, node.attrs["mapped"])[0].type.shape[0]
            self.inner_batch = max(self.inner_batch, _or_infinite(size))
        elif node.primitive is dot_p:
            for shared in chosen(node.inputs, [not flag for flag in inputs]):
                self.shared_matrix = max(self.shared_matrix, _or_infinite(shared.type.size))
        elif node.primitive is scatter_p and any(inputs[3:]) and not node.inputs[0].type.linear:
            updated = _or_infinite(node.inputs[0].type.size)
            self.largest_updated = max(self.largest_updated, updated)
        for function in node.functions:
            self.visit(function, args)
        if node.functions:
            kept = [y.type.size for y in chosen(node.outputs, outputs) if not y.type.linear]
            self.largest_kept = max([self.largest_kept, *map(_or_infinite, kept)])
        # The words that go to and from a stack say nothing about the member's own work.
        if not any(value.type.linear for value in (*node.inputs, *node.outputs)):
            self.types.update(value.type for value in chosen(node.outputs, outputs))
        return outputs


def _or_infinite(size: int | None) -> float:
    return math.inf if size is None else size


def profile_of(batch: Node) -> MemberProfile:
    """The profile of a `batch` node's body, once its totals are pooled."""
    body = pool_totals(batch, batch.functions[0])
    mapped = batch.attrs["mapped"]
    return MemberProfile().visit(body, [*mapped, *[False] * (len(body.params) - len(mapped))])


def recurs(functions: Sequence[Function]) -> bool:
    """Whether running these may reach a function that calls itself."""
    return any(
        node.primitive is control.call_p and node.functions[0].is_recursive()
        for function in reachable(functions)
        for node in function.nodes
    ) or any(function.is_recursive() for function in functions)


def elements(type: TensorType) -> int:
    """The cost of making a value of this type. A linear one is updated in place, for nothing."""
    if type.linear:
        return 0
    return _ASSUMED_SIZE if type.size is None else type.size


def cost(nodes: Iterable[Node]) -> int:
    """Roughly, how many elements one member computes. The nodes must not reach a recursion."""
    return sum(map(_node_cost, nodes))


def _node_cost(node: Node) -> int:
    if node.functions:
        repeats = _ASSUMED_TRIPS if node.primitive is control.while_p else 1
        return repeats * sum(1 + cost(function.nodes) for function in node.functions)
    if node.primitive is dot_p:
        (a, b), (left, right, _) = node.inputs, node.attrs["labels"]
        dims = dict(zip(left + right, a.type.shape + b.type.shape, strict=True))
        return math.prod(_ASSUMED_SIZE if dim is None else dim for dim in dims.values())
    return max((elements(value.type) for value in node.outputs or node.inputs), default=1)
