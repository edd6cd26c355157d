"""The last pass for `profile`: it brackets each node that takes longer than reading the clock does.

    y = fused[exp sum](x)    ->    outer = begin_section[model.py:7]()
                                   y = fused[exp sum](x)
                                   end_section(outer)

Work in registers is left alone, and so counts towards the loop or the batch around it.
"""

from __future__ import annotations

from dataclasses import replace

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.emit.timers import COPY, Section
from tigon.backends.native.lower.fusion.groups import fused_p
from tigon.backends.native.lower.kernels import (
    fourier,
    keyed_draws,
    lapack,
    loans,
    movement,
    sorting,
)
from tigon.backends.native.lower.kernels.timing import begin_section_p, end_section_p
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.backends.native.rewriting import rewrite_bodies
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import concat_p, pad_p

_SLOW = {fused_p, *lapack.LOWERINGS, *sorting.LOWERINGS, *fourier.LOWERINGS, *keyed_draws.LOWERINGS}
_FREE = {control.cond_p, *movement.LOWERINGS, *loans.LOWERINGS}


def _is_worth_timing(node: Node, is_recursive: bool) -> bool:
    if node.primitive in _FREE or (is_recursive and node.primitive is control.call_p):
        return False
    if node.functions or node.primitive in _SLOW:
        return True
    values = [*node.inputs, *node.outputs]
    if node.primitive in (gather_p, scatter_p, set_window_p):  # They touch only what they move.
        values = [*node.inputs[1:], *(node.outputs if node.primitive is gather_p else ())]
    return not all(in_registers(value.type) or value.type.linear for value in values)


def _section(node: Node) -> Section:
    members = node.attrs["group"].members if node.primitive is fused_p else [node]
    locations = dict.fromkeys(each.location for each in members or [node])
    only_moves = all(each.primitive in (concat_p, pad_p) for each in members)
    return Section(tuple(filter(None, locations)), COPY if only_moves else "")


def _bracketed(function: Function) -> list[Node]:
    nodes, is_recursive = [], function.is_recursive()
    for node in function.nodes:
        if not _is_worth_timing(node, is_recursive):
            nodes.append(node)
            continue
        attrs = {"section": _section(node)}
        outer = [Value(type) for type in begin_section_p.infer([], attrs)]
        begin = replace(node, primitive=begin_section_p, inputs=(), attrs=attrs, outputs=outer)
        end = replace(node, primitive=end_section_p, inputs=outer, attrs={}, outputs=())
        nodes += [begin, node, end]
    return nodes


def with_sections(function: Function) -> Function:
    return rewrite_bodies(function, _bracketed)
