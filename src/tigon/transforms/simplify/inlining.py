"""Which calls to replace with the callee's body."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tigon.graph.control import call_p
from tigon.graph.ir import Function, Node

_MAX_REPEATED_NODES = 40


def _own_nodes(function: Function) -> Iterator[Node]:
    """Its nodes, and those of the branches and loops inside it."""
    for node in function.nodes:
        yield node
        if node.primitive is not call_p:
            for inner in node.functions:
                yield from _own_nodes(inner)


def functions_to_inline(entry: Function) -> set[Function]:
    """Those that are called once or are small. One function on each cycle stays a call."""
    callees: dict[Function, list[Function]] = {}
    sizes: dict[Function, int] = {}
    kept, path, callees_first = {entry}, set(), []

    def visit(function: Function) -> None:
        nodes = list(_own_nodes(function))
        sizes[function] = len(nodes)
        callees[function] = [node.functions[0] for node in nodes if node.primitive is call_p]
        path.add(function)
        for callee in callees[function]:
            if callee in path:
                kept.add(callee)
            elif callee not in callees:
                visit(callee)
        path.remove(function)
        callees_first.append(function)

    visit(entry)
    calls = Counter(callee for called in callees.values() for callee in called)
    inlined: set[Function] = set()
    for function in callees_first:
        sizes[function] += sum(sizes[f] for f in callees[function] if f in inlined)
        is_cheap = calls[function] == 1 or sizes[function] <= _MAX_REPEATED_NODES
        if is_cheap and function not in kept:
            inlined.add(function)
    return inlined
