"""Finds the arrays that a function only ever updates in place, which then need no test of that.

Each version of such an array is read, and then gives the next; nothing that shares its memory is
used after that:

    a = gather(x, i)                a = gather(x, i)
    y = scatter(x, a, j)            y = scatter(x, a, j)
    z = while[loop](y)              b = gather(x, k)           The old version is still needed.
    return z                        return y, b

A loop that carries such an array takes its only reference once, before the first trip.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.lower.fusion.groups import fused_p
from tigon.backends.native.lower.kernels.private import check_indices_p
from tigon.backends.native.lower.kernels.window_updates import set_window_p
from tigon.graph.control import call_p, cond_p, while_p
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_p
from tigon.ops.base.shaping import dim_p

READS_IN_MEMORY = {gather_p, check_indices_p, dim_p, call_p, cond_p, while_p}
"""These take a small array in memory as well as in registers."""

_GIVE_NEW_MEMORY = {fused_p, gather_p, scatter_p, set_window_p}


def updated_output(node: Node, position: int) -> int | None:
    """The output that is this input of the node, updated in place."""
    if node.primitive in (scatter_p, set_window_p):
        return None if position else 0
    if node.primitive is fused_p:
        group = node.attrs["group"]
        if group.update is None or group.params[position] is not group.update.inputs[0]:
            return None
        return int(group.results.index(group.update.outputs[0]))
    if node.primitive is cond_p:
        results = {updated_result(branch, position - 1) for branch in node.functions}
        return results.pop() if len(results) == 1 else None
    if node.primitive is while_p and position <= len(node.outputs):
        return position - 1 if updated_result(node.functions[0], position - 1) == position else None
    return None


def updated_result(function: Function, position: int) -> int | None:
    """The result that is this parameter, updated in place."""
    key = updated_result, position
    if key not in function.derived:
        *_, last = versions(function, position)
        is_returned = last is not None and function.results.count(last) == 1
        function.derived[key] = function.results.index(last) if is_returned else None
    found: int | None = function.derived[key]
    return found


def versions(function: Function, position: int) -> Iterator[Value | None]:
    """A parameter, and what each update makes of it. They end in None unless all is in place."""
    users, value = _users(function), function.params[position]
    while value.type.shape and not value.type.linear:
        yield value
        own = users[value]
        if value in function.results:
            if not _is_shared_until(function, value, own, len(function.nodes)):
                return
            break
        if (
            not own
            or own[-2:-1] == own[-1:]
            or _is_shared_until(function, value, own[:-1], own[-1])
        ):
            break
        node = function.nodes[own[-1]]
        if (output := updated_output(node, node.inputs.index(value))) is None:
            break
        value = node.outputs[output]
    yield None


def _users(function: Function) -> Mapping[Value, Sequence[int]]:
    """The number of each node that uses a value, once for each use."""
    if _users not in function.derived:
        function.derived[_users] = users = defaultdict(list)
        for number, node in enumerate(function.nodes):
            for value in node.inputs:
                users[value].append(number)
    found: Mapping[Value, Sequence[int]] = function.derived[_users]
    return found


def _is_shared_until(function: Function, value: Value, readers: Sequence[int], end: int) -> bool:
    """Whether these nodes may give an alias of a value that is used at node `end` or later."""
    aliases = _aliases(function, value, readers)
    return any(x in function.results or max(_users(function)[x], default=0) >= end for x in aliases)


def _aliases(function: Function, value: Value, readers: Sequence[int]) -> set[Value]:
    """All that may share its memory, by way of these nodes."""
    found: set[Value] = set()
    pending = [(value, number) for number in readers]
    while pending:
        source, number = pending.pop()
        for alias in set(_sharing_outputs(function.nodes[number], source)) - found:
            found.add(alias)
            pending += [(alias, user) for user in _users(function)[alias]]
    return found


def _sharing_outputs(node: Node, value: Value) -> Sequence[Value]:
    """A node that only reads a value, or copies it to write, gives none."""
    if node.primitive in _GIVE_NEW_MEMORY or in_registers(value.type):
        return ()
    if node.primitive in (cond_p, while_p):
        positions = [n - 1 for n, x in enumerate(node.inputs) if x is value]
        if not any(_may_return(inner, n) for inner in node.functions for n in positions) and not (
            node.primitive is while_p and min(positions) < len(node.outputs)
        ):
            return ()
    return [output for output in node.outputs if not in_registers(output.type)]


def _may_return(function: Function, position: int) -> bool:
    key = _may_return, position
    if key not in function.derived:
        param = function.params[position]
        shared = _aliases(function, param, _users(function)[param]) | {param}
        function.derived[key] = not shared.isdisjoint(function.results)
    return bool(function.derived[key])
