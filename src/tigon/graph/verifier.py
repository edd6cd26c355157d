"""Checks that a library is well formed, before a back end trusts it."""

from __future__ import annotations

from collections.abc import Mapping

from tigon.graph.control import batch_p, gradient_p
from tigon.graph.ir import Function, Node, reachable
from tigon.graph.linearity import verify_linear_values
from tigon.ops.base.shaping import pad_p, slice_p


class VerificationError(Exception):
    """The IR is malformed."""


def verify(library: Mapping[str, Function]) -> None:
    for name, function in library.items():
        try:
            _verify_function(function)
        except (TypeError, ValueError) as error:
            raise VerificationError(f"in {name}: {error}") from error


def open_cycle(*roots: Function) -> Node | None:
    """A `batch` or `gradient` node that can reach itself, and so can never be expanded."""
    for caller in reachable(roots):
        for node in caller.nodes:
            if node.primitive in (batch_p, gradient_p) and caller in reachable(node.functions):
                return node
    return None


def _verify_function(function: Function) -> None:
    if not function.defined:
        raise ValueError("the function has no body")
    defined = set(function.params)
    for node in function.nodes:
        if not defined.issuperset(node.inputs):
            raise ValueError(f"{node.primitive} uses a value that is not defined before it")
        if not defined.isdisjoint(node.outputs):
            raise ValueError(f"{node.primitive} defines a value for the second time")
        inferred = node.primitive.infer([value.type for value in node.inputs], node.attrs)
        if list(inferred) != [value.type for value in node.outputs]:
            raise TypeError(f"the outputs of {node.primitive} do not have the types that it gives")
        if node.primitive in (slice_p, pad_p):
            _verify_window(node)
        defined.update(node.outputs)
    if not defined.issuperset(function.results):
        raise ValueError("a result is not defined")
    verify_linear_values(function)


def _verify_window(node: Node) -> None:
    """Compiled code checks a window only if some size is left open until run time."""
    (start, length), size = node.attrs["sizes"], node.inputs[0].type.shape[node.attrs["axis"]]
    count, whole = (length, size) if node.primitive is slice_p else (size, length)
    if None not in (start, count, whole) and count:
        ends = start, start + (count - 1) * node.attrs["step"]
        if min(ends) < 0 or max(ends) >= whole:
            raise ValueError(f"{node.primitive} reaches outside an axis of size {whole}")
