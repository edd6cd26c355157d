"""The paths inside a function from one of its results to the others.

A tape sees the function as one op, but may be asked for the gradient with respect to a result.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import build
from tigon.graph.control import while_p
from tigon.graph.ir import Function, Node, Value
from tigon.transforms.dependence import derivative
from tigon.transforms.replay import Flags, chosen, reapply, replay

_Visited = frozenset[tuple[Function, int]]


def results_fed_by(function: Function, position: int, visited: _Visited = frozenset()) -> Flags:
    """Which other results have a derivative with respect to this one."""
    value = function.results[position]
    flags = _reached(function, [value, *_siblings_fed_by(value, visited | {(function, position)})])
    return [flag and n != position for n, flag in enumerate(flags)]


def _reached(function: Function, values: Iterable[Value]) -> Flags:
    reached = set(values)
    for node in function.nodes:
        if any(flags := [value in reached for value in node.inputs]):
            reached.update(chosen(node.outputs, derivative.outputs(node, flags)))
    return [result in reached for result in function.results]


def _siblings_fed_by(value: Value, visited: _Visited) -> list[Value]:
    """The other outputs of a branch, loop or call that are computed from this one inside it."""
    if (node := value.producer) is None:
        return []
    skipped = int(node.primitive is while_p)  # Its body gives the condition first.
    position = skipped + list(node.outputs).index(value)
    return [
        sibling
        for inner in node.functions
        if len(inner.results) == skipped + len(node.outputs) and (inner, position) not in visited
        for sibling in chosen(node.outputs, results_fed_by(inner, position, visited)[skipped:])
    ]


def perturbed(function: Function, position: int, wanted: Flags) -> Function:
    """With one more parameter, which is added to that result before anything else reads it."""
    value = function.results[position]
    if any(chosen(_reached(function, _siblings_fed_by(value, frozenset())), wanted)):
        raise staging_error(
            "the gradient is asked with respect to a value that is made inside a staged branch, "
            "loop or batch, where it leads to the target",
            cause="to a tape that is one op, with no path from one of its results to another",
            fix="compute the target from that value after the branch, loop or batch",
            location=value.producer.location if value.producer else None,
        )

    def body(*args: Tensor) -> Sequence[Tensor]:
        def shifted(values: Sequence[Value], tensors: Sequence[Tensor]) -> list[Tensor]:
            return [x + args[-1] if v is value else x for v, x in zip(values, tensors, strict=True)]

        def step(node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
            return shifted(node.outputs, reapply(node, inputs))

        return replay(function, shifted(function.params, args[:-1]), step)

    return build(function.name, [*function.param_types, value.type], body)
