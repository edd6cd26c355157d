"""Cuts a function in three: what comes before one of its loops, the loop, and what comes after.

The loop may be inside branches. Those are then taken twice, and the other side makes no trip:

    if c:                      before:  x, a = (f(p), g(p)) if c else (0, 0)
        x, a = f(p), g(p)               go = c and test(x)
        while test(x):    =>   loop:    while go:
            x = h(x)                        x = h(x)
        y = x + a                           go = test(x)
    else:                      after:   y = x + a if c else p
        y = p
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.array.creation import zeros
from tigon.transforms.replay import reapply, replay_nodes

Path = Sequence[tuple[Function, Node]]
"""The branches that lead to a loop, and then the loop, each with the function that holds it."""


def paths_to_loops(function: Function) -> Iterator[Path]:
    """The loops that are in no other loop, and in no call."""
    for node in function.nodes:
        if node.primitive is control.while_p:
            yield [(function, node)]
        elif node.primitive is control.cond_p:
            for branch in node.functions:
                yield from ([(function, node), *path] for path in paths_to_loops(branch))


class _Env(dict[Value, Tensor]):
    """Constants are made again where they are used, and a branch's parameter is its argument."""

    def __init__(self, known: Mapping[Value, Tensor], arguments: Mapping[Value, Value]) -> None:
        super().__init__(known)
        self._arguments = arguments

    def __missing__(self, value: Value) -> Tensor:
        if value.constant is not None:
            return apply_one(const_p, value=value.constant)
        return self[self._arguments[value]]


class Fission:
    """The parts of a function, around the loop at the end of a path."""

    def __init__(self, path: Path) -> None:
        self.path, self.function, self.loop = path, path[0][0], path[-1][1]
        self._arguments = {
            param: arg
            for (_, cond), (branch, _) in itertools.pairwise(path)
            for param, arg in zip(branch.params, cond.inputs[1:], strict=True)
        }
        count = len(self.loop.outputs)
        self.fixed = [self._source(value) for value in self.loop.inputs[1 + count :]]
        """The loop's fixed inputs. Each is a constant, or among `kept`."""
        self._earlier: list[set[Value]] = []
        read = [*self.fixed]
        for function, node in path:
            position = function.nodes.index(node)
            self._earlier.append({y for each in function.nodes[:position] for y in each.outputs})
            read += [x for each in function.nodes[position + 1 :] for x in each.inputs]
            read += function.results
            if node is not self.loop:
                read.append(node.inputs[0])
                read += [x for other in node.functions for x in self._read_by(other, node)]
        self.are_read = [output in read for output in self.loop.outputs]
        """Which of the loop's outputs are."""
        earlier = set(self.function.params).union(*self._earlier)
        sources = dict.fromkeys(map(self._source, read))
        self.kept = [value for value in sources if value in earlier and value.constant is None]
        """The parameters, and the values from before the loop, that it or the rest reads."""

    def _source(self, value: Value) -> Value:
        while value in self._arguments:
            value = self._arguments[value]
        return value

    def _read_by(self, branch: Function, cond: Node) -> list[Value]:
        """The arguments that a branch reads, unless it leads to the loop."""
        if any(branch is function for function, _ in self.path):
            return []
        used = {*branch.results, *[x for node in branch.nodes for x in node.inputs]}
        return [x for param, x in zip(branch.params, cond.inputs[1:], strict=True) if param in used]

    def before(self, args: Sequence[Tensor], wanted: Sequence[Value]) -> list[Tensor]:
        """Emit the first part. Gives the loop's condition and carried values, and then `wanted`."""
        env = _Env(dict(zip(self.function.params, args, strict=True)), self._arguments)
        return self._before(0, env, wanted)

    def _before(self, depth: int, env: _Env, wanted: Sequence[Value]) -> list[Tensor]:
        function, node = self.path[depth]
        replay_nodes(function.nodes[: function.nodes.index(node)], env, reapply)
        entering = self.loop.inputs[: 1 + len(self.loop.outputs)]
        if node is self.loop:
            return [env[value] for value in (*entering, *wanted)]
        inner = [x for x in wanted if any(x in made for made in self._earlier[depth + 1 :])]

        def skip() -> list[Tensor]:
            return [zeros(x.type.static_shape, x.type.dtype) for x in (*entering, *inner)]

        enter = partial(self._before, depth + 1, _Env(env, self._arguments), inner)
        branches = [enter if f is self.path[depth + 1][0] else skip for f in node.functions]
        outputs = control.cond(env[node.inputs[0]], branches)
        env.update(zip(inner, outputs[len(entering) :], strict=True))
        return [*outputs[: len(entering)], *[env[value] for value in wanted]]

    def after(self, outputs: Sequence[Tensor], kept: Mapping[Value, Tensor]) -> list[Tensor]:
        """Emit the last part, from the loop's outputs. Gives the function's results."""
        known = {**kept, **dict(zip(self.loop.outputs, outputs, strict=True))}
        return self._after(0, known)

    def _after(self, depth: int, known: Mapping[Value, Tensor]) -> list[Tensor]:
        function, node = self.path[depth]
        env = _Env(known, self._arguments)

        def run(branch: Function) -> list[Tensor]:
            if branch is self.path[depth + 1][0]:
                return self._after(depth + 1, known)
            own = _Env(
                known, self._arguments | dict(zip(branch.params, node.inputs[1:], strict=True))
            )
            replay_nodes(branch.nodes, own, reapply)
            return [own[result] for result in branch.results]

        if node is not self.loop:
            outputs = control.cond(env[node.inputs[0]], [partial(run, f) for f in node.functions])
            env.update(zip(node.outputs, outputs, strict=True))
        replay_nodes(function.nodes[function.nodes.index(node) + 1 :], env, reapply)
        return [env[result] for result in function.results]
