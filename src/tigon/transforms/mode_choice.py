"""Chooses forward mode for the gradient of a function; `autodiff/forward_choice.py` says why."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.autodiff.forward_choice import is_one_number, modes_agree, weighted_tangents
from tigon.core.dispatch import apply
from tigon.core.primitive import Attrs, Derivatives, Primitive
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build_together
from tigon.graph.ir import Function, Node, reachable
from tigon.ops.base.conversion import asarray
from tigon.ops.math.arithmetic import isfinite
from tigon.transforms.dependence import derivative
from tigon.transforms.forward import forward
from tigon.transforms.replay import Flags, chosen, compact, present

_FALLBACK = "<fallback>"  # A name, since transforms and files keep those. They may add a suffix.


def suits_forward_mode(function: Function) -> bool:
    """Whether forward mode is sure to give what reverse mode does."""
    return all(
        each.defined and all(node.functions or _modes_agree(node) for node in each.nodes)
        for each in reachable([function])
    )


def _modes_agree(node: Node) -> bool:
    inputs, outputs = ([value.type for value in side] for side in (node.inputs, node.outputs))
    return modes_agree(node.primitive, inputs, outputs)


def repeats(function: Function) -> bool:
    """Whether it may run a loop or a recursion, for which reverse mode needs a stack."""
    nodes = [node for each in reachable([function]) for node in each.nodes]
    return any(node.primitive is control.while_p for node in nodes) or any(
        node.primitive is control.call_p and node.functions[0].is_recursive() for node in nodes
    )


def cheapest_gradient(
    function: Function, args: Sequence[Tensor], cotangents: Derivatives, wanted: Flags
) -> list[Tensor]:
    """The cotangents of the wanted arguments, by whichever mode suits."""

    def reverse() -> list[Tensor]:
        return compact(control.gradient(function, args, cotangents, wanted))

    sources = chosen(function.param_types, wanted)
    is_one = len(sources) == 1 and is_one_number(sources[0])
    if not (is_one and suits_forward_mode(function) and repeats(function)):
        return reverse()
    flags = zip(derivative.results(function, wanted), present(cotangents), strict=True)
    varying = [a and b for a, b in flags]
    seed = asarray(1, sources[0].dtype)
    tangents = control.call(forward(function, wanted, varying), [*args, seed])[len(varying) :]
    pairs = zip(compact(chosen(cotangents, varying)), tangents, strict=True)
    return [with_fallback(weighted_tangents(pairs, sources[0]), lambda: reverse()[0])]


def with_fallback(
    value: Tensor,
    fallback: Callable[[], Tensor],
    emit: Callable[[Primitive, Sequence[Tensor], Attrs], Sequence[Tensor]] = apply,
) -> Tensor:
    """The scalar if it is finite, and else what `fallback` computes."""
    branches, captured = build_together(_FALLBACK, (), [lambda: [fallback()], lambda: [value]])
    return emit(control.cond_p, [isfinite(value), *captured], {"functions": branches})[0]


def is_fallback(node: Node) -> bool:
    """Whether it is such a branch, or a derivative of one. Its first function seldom runs."""
    return node.primitive is control.cond_p and node.functions[0].name.startswith(_FALLBACK)
