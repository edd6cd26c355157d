"""The rows that a function looks up in a table, and a gradient for each lookup by itself.

A table's gradient adds up what its lookups get. To keep those apart, through branches and loops
too, each lookup adds a row of zeros of its own, and the function is differentiated by the zeros:

    def f(table, ids):              def f(table, ids, zeros):
        while ...:                      while ...:
            y += table[ids[t]]  =>          y += stop_gradient(table)[ids[t]] + zeros[count]
                                            count += 1
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.creation import zeros
from tigon.ops.array.gather_scatter import is_lookup
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p, stop_gradient_p
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import conform, reshape
from tigon.transforms.effects import without_effects
from tigon.transforms.replay import reapply, replay

Tables: TypeAlias = dict[Value, int]
"""The values that are tables, each with its number."""
State: TypeAlias = Sequence[Tensor]
Visitor: TypeAlias = Callable[[int, Node, Sequence[Tensor], State], tuple[Tensor, State]]
"""From a table's number, a lookup, its inputs and a state, to the rows and the next state."""


def _with_copies(function: Function, tables: Tables) -> Tables:
    found = dict(tables)
    for node in function.nodes:
        if node.primitive is identity_p and node.inputs[0] in found:
            found[node.outputs[0]] = found[node.inputs[0]]
    return found


def _passed(node: Node, inner: Function, tables: Tables) -> Tables:
    """The tables that a call, branch or loop hands to this function of its own, unchanged."""
    if node.primitive not in (control.call_p, control.cond_p, control.while_p):
        return {}
    carried = len(node.outputs) if node.primitive is control.while_p else 0
    pairs = list(zip(inner.params, control.arguments(node), strict=True))[carried:]
    passed = {param: tables[value] for param, value in pairs if value in tables}
    return {} if passed and inner.is_recursive() else passed


def _looks_up(node: Node, tables: Tables) -> bool:
    if is_lookup(node.attrs):
        return node.inputs[0] in tables
    return any(_has_lookups(inner, _passed(node, inner, tables)) for inner in node.functions)


def _has_lookups(function: Function, tables: Tables) -> bool:
    if not tables:
        return False
    tables = _with_copies(function, tables)
    return any(_looks_up(node, tables) for node in function.nodes)


def is_table(function: Function, position: int) -> bool:
    """Whether the function may look up rows of this parameter."""
    if (key := ("is table", position)) not in function.derived:
        function.derived[key] = _has_lookups(function, {function.params[position]: 0})
    return bool(function.derived[key])


def _run(
    function: Function, args: Sequence[Tensor], tables: Tables, state: State, visit: Visitor
) -> list[Tensor]:
    """The function's results and then the last state, where `visit` does each lookup in turn."""
    tables, size = _with_copies(function, tables), len(state)

    def inside(node: Node, inner: Function, args: Sequence[Tensor], state: State) -> list[Tensor]:
        return _run(inner, args, _passed(node, inner, tables), state, visit)

    def step(node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        nonlocal state
        if not _looks_up(node, tables):
            return reapply(node, inputs)
        if not node.functions:
            rows, state = visit(tables[node.inputs[0]], node, inputs, state)
            return [rows]
        count, first = len(node.outputs), node.functions[0]

        def trip(*carried: Tensor) -> list[Tensor]:
            return inside(node, first, [*carried[:count], *inputs[1 + count :]], carried[count:])

        def branch(inner: Function) -> Callable[..., list[Tensor]]:
            return lambda *before: inside(node, inner, inputs[1:], before)

        if node.primitive is control.while_p:
            outputs = control.while_loop(inputs[0], trip, [*inputs[1 : 1 + count], *state])
        elif node.primitive is control.cond_p:
            outputs = control.cond(inputs[0], list(map(branch, node.functions)), state)
        else:
            outputs = inside(node, first, inputs, state)
        state = outputs[-size:]
        return outputs[:-size]

    results = replay(function, args, step)
    return [*results, *state]


def _replaced(state: State, position: int, value: Tensor) -> State:
    return [*state[:position], value, *state[position + 1 :]]


def _advanced(number: int, inputs: Sequence[Tensor], state: State) -> tuple[Tensor, State]:
    """The places of a lookup's rows among all of its table's. The state starts with the counts."""
    size = math.prod(inputs[-1]._shape)
    return state[number] + iota(size), _replaced(state, number, state[number] + size)


def _tables(function: Function, positions: Sequence[int]) -> Tables:
    return {function.params[position]: number for number, position in enumerate(positions)}


def indices_looked_up(function: Function, positions: Sequence[int]) -> Function:
    """A function of the same parameters that gives, for each of these tables, the rows' indices."""
    function, size = without_effects(function), len(positions)
    tables = _tables(function, positions)

    def count(number: int, node: Node, x: Sequence[Tensor], state: State) -> tuple[Tensor, State]:
        return reapply(node, x)[0], _advanced(number, x, state)[1]

    def note(number: int, node: Node, x: Sequence[Tensor], state: State) -> tuple[Tensor, State]:
        places, state = _advanced(number, x, state)
        indices = state[size + number].at[places].set(reshape(x[-1], [-1]))
        return reapply(node, x)[0], _replaced(state, size + number, indices)

    def body(*args: Tensor) -> Sequence[Tensor]:
        starts = [asarray(0)] * size
        counts = _run(function, args, tables, starts, count)[-size:]
        lists = [zeros([length], int64) for length in counts]
        return _run(function, args, tables, [*starts, *lists], note)[-size:]

    return build(f"{function.name}.indices", function.param_types, body)


def with_offsets(function: Function, positions: Sequence[int]) -> Function:
    """The function with a parameter more for each of these tables: a row to add to each lookup."""
    tables, size = _tables(function, positions), len(positions)

    def body(*args: Tensor) -> Sequence[Tensor]:
        def add(number: int, node: Node, x: Sequence[Tensor], state: State) -> tuple[Tensor, State]:
            places, state = _advanced(number, x, state)
            (rows,) = reapply(node, [stop_gradient_p(x[0]), *x[1:]])
            shifted = rows + reshape(args[number - size][places], rows._shape)
            return conform(shifted, rows.type.shape), state

        return _run(function, args[:-size], tables, [asarray(0)] * size, add)[:-size]

    types = [function.param_types[position] for position in positions]
    offsets = [table.with_shape((None, *table.shape[1:])) for table in types]
    return build(function.name, [*function.param_types, *offsets], body)
