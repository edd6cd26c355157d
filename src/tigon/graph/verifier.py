"""Checks that a library is well formed, before a back end trusts it.

Each node is held to its primitive's type rule. This module adds what no single node can show: that
values are defined once and before their use, and that linear values are used linearly.
"""

from __future__ import annotations

from collections.abc import Mapping

from tigon.graph.control import batch_p, gradient_p
from tigon.graph.ir import Function, Node, reachable
from tigon.graph.linearity import verify_linear_values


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
        defined.update(node.outputs)
    if not defined.issuperset(function.results):
        raise ValueError("a result is not defined")
    verify_linear_values(function)
