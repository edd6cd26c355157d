"""Writes a few elements of a large variable in place, where compiled code would copy it whole.

The old value has to survive an error or Ctrl-C. So the compiled code only checks the indices and
gives back the scatters, and they are made when the call commits its assignments.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array
from tigon.core.primitive import Attrs
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.ops.elementwise import assigned_p, identity_p, stop_gradient_p
from tigon.ops.gathering import gather_p, scatter_into, scatter_p
from tigon.transforms.replay import reapply, replay_nodes

_SMALLEST_VARIABLE = 1 << 16  # Elements. A smaller one is copied sooner than Python scatters.
_SPARSITY = 256
_COPIES = (assigned_p, identity_p, stop_gradient_p)


class Patch(NamedTuple):
    """For each scatter, its attributes and how many operands it has besides the variable."""

    scatters: Sequence[tuple[Attrs, int]]

    def commit(self, variable: Variable, outputs: Iterator[Tensor]) -> None:
        array = variable._value._buffer if _is_sole_owner(variable) else np.array(variable._value)
        for attrs, count in self.scatters:
            with np.errstate(all="ignore"):
                scatter_into(array, *[next(outputs)._buffer for _ in range(count)], **attrs)
        variable._value = wrap(array)


def _holders(variable: Variable) -> tuple[int, int]:
    return sys.getrefcount(variable._value), sys.getrefcount(variable._value._buffer)


_NOBODY_ELSE = _holders(Variable(np.zeros(1) + 0))


def _is_sole_owner(variable: Variable) -> bool:
    """Whether no tensor, tape or view holds the array, and no other thread can come to."""
    if threading.active_count() > 1 or _holders(variable) != _NOBODY_ELSE:
        return False
    array: Array = variable._value._buffer
    return array.flags.owndata and array.flags.writeable


def with_patches(
    function: Function, sources: Sequence[Value | None]
) -> tuple[Function, list[Patch | None]] | None:
    """The last results are the new values of variables, and `sources` their old ones.

    Gives a function that has a patch's operands in place of each that it can, if there is any.
    """
    first = len(function.results) - len(sources)
    chains = list(map(_sparse_updates, function.results[first:], sources))
    if not any(chains):
        return None
    deferred = {node for chain in chains for node in chain}
    others = [y for y, chain in zip(function.results[first:], chains, strict=True) if not chain]
    needed = {*function.results[:first], *others}
    for node in reversed(function.nodes):
        if node in deferred and needed.isdisjoint(node.outputs):
            needed.update(node.inputs[1:])
        elif node.primitive not in _COPIES or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)

    def step(node: Node, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node not in deferred or not needed.isdisjoint(node.outputs):
            return reapply(node, inputs)
        # A gather raises just where the scatter would.
        apply_one(
            gather_p, inputs[0], *inputs[2:], axes=node.attrs["axes"], rank=node.attrs["rank"]
        )
        return inputs[:1]

    def body(*args: Tensor) -> Sequence[Tensor]:
        env = dict(zip(function.params, args, strict=True))
        replay_nodes(function.nodes, env, step)
        results = list(function.results[:first])
        for result, chain in zip(function.results[first:], chains, strict=True):
            results += [x for node in chain for x in node.inputs[1:]] or [result]
        return [env[result] for result in results]

    patches = [Patch([(n.attrs, len(n.inputs) - 1) for n in c]) if c else None for c in chains]
    return build(function.name, function.param_types, body), patches


def _sparse_updates(value: Value, source: Value | None) -> list[Node]:
    """The scatters that make `value` out of `source`, if nothing else does and they are small."""
    chain: list[Node] = []
    while (node := value.producer) is not None and node.primitive in (scatter_p, *_COPIES):
        chain += [node] * (node.primitive is scatter_p)
        value = node.inputs[0]
    size = value.type.size or 0
    sizes = [node.inputs[1].type.size or size for node in chain]
    is_sparse = size >= _SMALLEST_VARIABLE and _SPARSITY * sum(sizes) <= size
    return chain[::-1] if value is source and is_sparse else []
