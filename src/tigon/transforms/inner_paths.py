"""Gradients with respect to a result of a staged function, when other results are computed from it.

A tape sees the function as one op, so it has no path from one result to another. That path is
exposed by adding a zero to the result inside the function, and differentiating by the zero:

    def f(x):                       def f(x, zero):
        h = sin(x)          =>          h = sin(x) + zero
        return h, h * h                 return h, h * h
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph.builder import build
from tigon.graph.control import leading_results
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
    """Which results have a derivative with respect to any of these values."""
    reached = set(values)
    for node in function.nodes:
        if any(flags := [value in reached for value in node.inputs]):
            reached.update(chosen(node.outputs, derivative.outputs(node, flags)))
    return [result in reached for result in function.results]


def _siblings_fed_by(value: Value, visited: _Visited) -> list[Value]:
    """The other outputs of a branch, loop or call that are computed from this one inside it."""
    if (node := value.producer) is None:
        return []
    skipped = leading_results(node)
    position = skipped + list(node.outputs).index(value)
    return [
        sibling
        for inner in node.functions
        if len(inner.results) == skipped + len(node.outputs) and (inner, position) not in visited
        for sibling in chosen(node.outputs, results_fed_by(inner, position, visited)[skipped:])
    ]


def perturbed(function: Function, position: int, wanted: Flags) -> Function:
    """The function with one more parameter, which is added to the result at `position`.

    Raises StagingError if a `wanted` result depends on that one inside a branch, loop or call,
    where the addition would come too late.
    """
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
