"""Applies a rewrite of one function's nodes to a whole library, without tracing it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tigon.graph.ir import Function, Node, Value, reachable


def rewrite_bodies(entry: Function, rewrite: Callable[[Function], Sequence[Node]]) -> Function:
    """A copy of a function and of all that it runs, each with the nodes that `rewrite` gives.

    Those nodes are written over the old function's values, and name the old functions.
    """
    copies = {
        old: Function(old.name, old.param_types, old.result_types) for old in reachable([entry])
    }
    for old, new in copies.items():
        values = {param: Value(param.type) for param in old.params}
        nodes = [_copied(node, values, copies) for node in rewrite(old)]
        new.define([values[x] for x in old.params], nodes, [values[x] for x in old.results])
    return copies[entry]


def _copied(node: Node, values: dict[Value, Value], functions: dict[Function, Function]) -> Node:
    """It adds the copies of its outputs to `values`."""
    attrs = node.attrs
    if node.functions:
        attrs = {**attrs, "functions": tuple(functions[each] for each in node.functions)}
    copy = replace(node, inputs=[values[x] for x in node.inputs], attrs=attrs)
    copy.outputs = [Value(output.type, copy) for output in node.outputs]
    values.update(zip(node.outputs, copy.outputs, strict=True))
    return copy
