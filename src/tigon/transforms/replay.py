"""What every transform does: run a function's nodes again, in the function that is being built."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, TypeVar

from tigon.core.dispatch import apply
from tigon.core.locks import awaited_by_fork
from tigon.core.tensor import Tensor
from tigon.graph.builder import derived_from, fill
from tigon.graph.ir import Function, Node, Value

T = TypeVar("T")
Flags: TypeAlias = Sequence[bool]

transforming = awaited_by_fork()
"""Held while a transform runs, so that no other thread sees a half-built `Function.derived`."""


def reapply(node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The same op on other inputs."""
    return apply(node.primitive, inputs, node.attrs)


def replay_nodes(
    nodes: Iterable[Node], env: dict[Value, T], step: Callable[[Node, list[T]], Sequence[T]]
) -> None:
    """Add to `env` what `step` makes of each node."""
    for node in nodes:
        with derived_from(node):
            outputs = step(node, [env[value] for value in node.inputs])
        env.update(zip(node.outputs, outputs, strict=True))


def replay(
    function: Function, args: Sequence[T], step: Callable[[Node, list[T]], Sequence[T]]
) -> list[T]:
    """The function's results, where `step` says what each node makes of its inputs."""
    env = dict(zip(function.params, args, strict=True))
    replay_nodes(function.nodes, env, step)
    return [env[result] for result in function.results]


def chosen(items: Iterable[T], flags: Iterable[object]) -> list[T]:
    """The items whose flags are true."""
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def scattered(items: Iterable[T], flags: Iterable[object]) -> list[T | None]:
    """The inverse of `chosen`, with None in the gaps."""
    remaining = iter(items)
    return [next(remaining) if flag else None for flag in flags]


def present(items: Iterable[object]) -> tuple[bool, ...]:
    """Whether each item is not None."""
    return tuple(item is not None for item in items)


def compact(items: Iterable[T | None]) -> list[T]:
    """The items that are not None."""
    return [item for item in items if item is not None]


class Rewriter:
    """Copies functions and all that they run. A subclass replaces some nodes on the way."""

    def __init__(self) -> None:
        self._copies: dict[Function, Function] = {}

    def function(self, function: Function) -> Function:
        """The copy of a function. It is made once."""
        if function not in self._copies:
            # Declared before its body is visited, so that recursion closes.
            copy = Function(function.name, function.param_types, function.result_types)
            self._copies[function] = copy
            fill(copy, lambda *args: self.body(function, args))
        return self._copies[function]

    def body(self, function: Function, args: Sequence[Tensor]) -> Sequence[Tensor]:
        """The results of the copy."""
        return replay(function, args, self.node)

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """What replaces a node. By default the same op, running copies of its functions."""
        if not node.functions:
            return reapply(node, inputs)
        functions = tuple(map(self.function, node.functions))
        return apply(node.primitive, inputs, {**node.attrs, "functions": functions})
