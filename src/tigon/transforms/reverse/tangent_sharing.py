"""Lets a call and the forward derivative of that call share one pass.

y = call[f](x)                      dx = ...
dx = ...                    =>      y, dy = call[f.jvp](x, dx)
_, dy = call[f.jvp](x, dx)
"""

from __future__ import annotations

from dataclasses import replace

from tigon.graph.control import call_p
from tigon.graph.ir import Function, Node
from tigon.transforms.effects import has_effects
from tigon.transforms.forward import linearisations


def share_tangent_passes(function: Function) -> list[Node]:
    """Nodes that may be replayed in place of the function's own."""
    nodes = list(function.nodes)
    calls = [node for node in nodes if node.primitive is call_p]
    for number, call in enumerate(calls):
        if not (known := linearisations(call.functions[0])) or call not in nodes:
            continue
        for other in calls[number + 1 :]:
            is_alike = list(other.inputs[: len(call.inputs)]) == list(call.inputs)
            if is_alike and other.functions[0] in known and other in nodes:
                _merge(nodes, call, other, function)
                break
    return nodes


def _merge(nodes: list[Node], call: Node, linearised: Node, function: Function) -> None:
    """Move the derivative, and what its tangents need, up to the call, if nothing would show."""
    start, stop, count = nodes.index(call), nodes.index(linearised), len(call.outputs)
    needed = set(linearised.inputs)
    before: list[Node] = []
    after: list[Node] = []
    for node in reversed(nodes[start + 1 : stop]):
        if needed.isdisjoint(node.outputs):
            after.append(node)
        else:
            before.append(node)
            needed.update(node.inputs)
    used = {*function.results, *[x for node in nodes[stop + 1 :] for x in node.inputs]}
    if not (needed.isdisjoint(call.outputs) and used.isdisjoint(linearised.outputs[:count])):
        return
    if call.device == linearised.device and not any(map(has_effects, [call, *before])):
        both = replace(linearised, outputs=[*call.outputs, *linearised.outputs[count:]])
        nodes[start : stop + 1] = [*reversed(before), both, *reversed(after)]
