"""The nodes of a call of `checkpoint`, which reverse mode runs again instead of saving values.

Staging traces the call in line, between two calls of empty functions. Any transform keeps those in
place, and `simplify` removes them. Reverse mode makes what lies between into a function:

    call[<checkpoint>]()
    h = tanh(w @ x)
    y = v @ h                   =>      y = call[<recomputed>](w, x, v)
    call[</checkpoint>]()
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tigon.core.dispatch import chain
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.graph.placeholders import placeholder
from tigon.ops.base.conversion import asarray
from tigon.transforms.replay import reapply, replay_nodes

_START, _END, _OUTLINED = "<checkpoint>", "</checkpoint>", "<recomputed>"


@contextmanager
def marked_for_recomputing() -> Iterator[None]:
    """Marks the nodes that the block adds. If it raises, they count as any others."""

    def mark(name: str) -> None:
        chain.get().base.apply(control.call_p, (), {"functions": (build(name, (), tuple),)})

    mark(_START)
    yield
    mark(_END)


def apart(compute: Callable[[], Sequence[Tensor]], types: Sequence[TensorType]) -> Sequence[Tensor]:
    """What `compute` gives, in a branch that always runs.

    In line, the simplifier would see that the forward pass has those values, and keep them. It does
    not look into a loop, so one gives the condition.
    """
    no, yes = asarray(False), asarray(True)
    (always,) = control.while_loop(yes, lambda _: [no, yes], [no])
    return control.cond(always, [lambda: list(map(placeholder, types)), compute])


def _calls(node: Node, name: str) -> bool:
    return node.primitive is control.call_p and node.functions[0].name == name


def is_recomputed(node: Node) -> bool:
    return _calls(node, _OUTLINED)


def with_checkpoints_outlined(function: Function) -> Function:
    """The function, with a call for each outermost run of marked nodes."""
    runs, starts = {}, []
    for position, node in enumerate(function.nodes):
        if _calls(node, _START):
            starts.append(position)
        elif _calls(node, _END) and starts:
            runs[starts.pop()] = position
    if not runs:
        return function

    def body(*args: Tensor) -> Sequence[Tensor]:
        env, done = dict(zip(function.params, args, strict=True)), 0
        for start, end in sorted(runs.items()):
            if start >= done:
                replay_nodes(function.nodes[done:start], env, reapply)
                used = {*function.results, *[x for n in function.nodes[end:] for x in n.inputs]}
                _call_outlined(function.nodes[start + 1 : end], used, env)
                done = end + 1
        replay_nodes(function.nodes[done:], env, reapply)
        return [env[result] for result in function.results]

    return build(function.name, function.param_types, body)


def _call_outlined(nodes: Sequence[Node], used: set[Value], env: dict[Value, Tensor]) -> None:
    """Emit the nodes as one call, and add to `env` those of their values that are `used`."""
    params = list(dict.fromkeys(x for node in nodes for x in node.inputs if x in env))
    results = [y for node in nodes for y in node.outputs if y in used]

    def body(*args: Tensor) -> Sequence[Tensor]:
        inner = dict(zip(params, args, strict=True))
        replay_nodes(nodes, inner, reapply)
        return [inner[y] for y in results]

    outlined = build(_OUTLINED, [x.type for x in params], body)
    env.update(zip(results, control.call(outlined, [env[x] for x in params]), strict=True))
