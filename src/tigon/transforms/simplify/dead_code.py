"""Removes the nodes, parameters and results that nothing needs, across a whole library.

It edits in place, and expects the fresh copy that the simplifier makes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.array.gather_scatter import is_in_bounds, scatter_p
from tigon.transforms.replay import chosen
from tigon.transforms.simplify.rewrites import scatter_into_zeros
from tigon.transforms.totals import may_be_sparse

Item = Node | Value | tuple[Function, int]
"""What can be live. The tuple is a function's result, by its position."""


Needs = dict[Item, list[Item]]
"""For each item, those that are live if it is."""
JointNeeds = dict[Item, list[tuple[Item, Item]]]
"""For each item, pairs `(other, needed)`: `needed` is live if both the item and `other` are."""


def remove_dead_code(entry: Function) -> None:
    """Mark what the entry's results and errors need, and delete the rest. Its signature stays."""
    functions = reachable([entry])
    live = _find_live(entry, functions)
    for function in functions:
        function.nodes = [node for node in function.nodes if node in live]
        for node in function.nodes:
            if node.functions:
                _trim(node, live)
    for function in functions:
        results = [r for i, r in enumerate(function.results) if (function, i) in live]
        function.define([p for p in function.params if p in live], function.nodes, results)


def _trim(node: Node, live: set[Item]) -> None:
    """Drop the inputs and outputs of a control node whose parameters and results are dead."""
    function, leading = node.functions[0], control.leading_inputs(node)
    used = [param in live for param in function.params[: len(node.inputs) - leading]]
    kept = [(function, i + control.leading_results(node)) in live for i in range(len(node.outputs))]
    node.inputs = [*node.inputs[:leading], *chosen(node.inputs[leading:], used)]
    node.outputs = chosen(node.outputs, kept)
    if "mapped" in node.attrs:
        mapped, summed = chosen(node.attrs["mapped"], used), chosen(node.attrs["summed"], kept)
        node.attrs = {**node.attrs, "mapped": tuple(mapped), "summed": tuple(summed)}


def _find_live(entry: Function, functions: Sequence[Function]) -> set[Item]:
    """All that can be reached from the entry's signature, and from the nodes that must run."""
    needs: Needs = defaultdict(list)
    jointly: JointNeeds = defaultdict(list)
    raising = _raising(functions)
    roots: list[Item] = [*entry.params, *[(entry, i) for i in range(len(entry.results))]]
    for function in functions:
        for position, result in enumerate(function.results):
            needs[function, position].append(result)
        effects = [n for n in function.nodes if _must_run(n) or not raising.isdisjoint(n.functions)]
        roots += set(effects) - _superseded(function)
        for node in function.nodes:
            for output in node.outputs:
                needs[output].append(node)
            if node.functions:
                _link_control(node, needs, jointly)
            else:
                needs[node] += node.inputs
    live: set[Item] = set()
    while roots:
        if (item := roots.pop()) not in live:
            live.add(item)
            roots += needs.get(item, ())
            roots += [needed for other, needed in jointly.get(item, ()) if other in live]
    return live


def _link_control(node: Node, needs: Needs, jointly: JointNeeds) -> None:
    """Link a control node's inputs and outputs to its functions' parameters and results.

    All branches keep one signature, and a loop keeps a carried value on both sides or neither.
    """

    def together(items: Sequence[Item]) -> None:
        """Link them in a ring, so that all are live if any is."""
        for item, following in zip(items, [*items[1:], items[0]], strict=True):
            needs[item].append(following)

    first, args = node.functions[0], control.arguments(node)
    needs[node] += node.inputs[: control.leading_inputs(node)]
    for position, param in enumerate(first.params):
        together([function.params[position] for function in node.functions])
        if position >= len(args):
            needs[node].append(param)
            continue
        # An argument is needed if the callee uses it and this call of it is made.
        jointly[node].append((param, args[position]))
        jointly[param].append((node, args[position]))
    for position, output in enumerate(node.outputs):
        results = [
            (function, position + control.leading_results(node)) for function in node.functions
        ]
        together([*results, first.params[position]] if control.leading_results(node) else results)
        needs[output].append(results[0])
    if node.primitive is control.while_p:
        needs[node].append((first, 0))
    elif "mapped" in node.attrs:  # One mapped argument has to stay, to give the size.
        needs[node].append(first.params[node.attrs["mapped"].index(True)])
        totals = node.attrs.get("totals", 0)  # Gangs know their running totals by position.
        needs[node] += [*first.params[:totals], *node.outputs[:totals]]
        # Scatters stay for their checks. Without their total, each member would make an array.
        sums = (
            chosen(node.outputs, node.attrs["summed"]) if node.primitive is control.batch_p else []
        )
        needs[node] += [y for y in sums if may_be_sparse(first, y.type)]


def _must_run(node: Node) -> bool:
    """Whether it may raise, or is a loop that only an error or Ctrl-C can end."""
    if node.primitive is control.while_p:
        go = node.functions[0].results[0].constant
        return go is not None and bool(go)
    return node.may_raise and not is_in_bounds(node.attrs)


def _superseded(function: Function) -> set[Node]:
    """Scatters into zeros whose indices a scatter into a total checks too, so they may go."""
    scatters = [node for node in function.nodes if node.primitive is scatter_p]
    into_zeros = {node for node in scatters if scatter_into_zeros(node.outputs[0])}
    redone = {tuple(node.inputs[1:]) for node in scatters if node not in into_zeros}
    return {node for node in into_zeros if tuple(node.inputs[1:]) in redone}


def _raising(functions: Sequence[Function]) -> set[Function]:
    """The functions that hold a node that must run, or that may reach such a function."""
    raising = {f for f in functions if any(map(_must_run, f.nodes))}
    while more := {f for f in functions if f not in raising and raising.intersection(f.callees())}:
        raising |= more
    return raising
