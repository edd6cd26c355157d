"""Writes a few elements of a large variable or array in place, which compiled code would copy.

The old value has to survive an error or Ctrl-C. So the compiled code only checks the indices and
gives back the scatters, and they are made when the call commits its assignments.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tigon.core import subnormals
from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array
from tigon.core.primitive import Attrs
from tigon.core.tensor import Tensor, wrap
from tigon.core.variable import Variable
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node, Value
from tigon.ops.array.gather_scatter import gather_p, scatter_into, scatter_p
from tigon.ops.base.elementwise import assigned_p, identity_p, stop_gradient_p
from tigon.transforms.replay import reapply, replay_nodes

_SMALLEST_VARIABLE = 1 << 16  # Elements. A smaller one is copied sooner than Python scatters.
_SPARSITY = 256
_COPIES = (assigned_p, identity_p, stop_gradient_p)


class SparseUpdate(NamedTuple):
    """For each scatter, its attributes and how many operands it has besides the variable."""

    scatters: Sequence[tuple[Attrs, int]]

    def apply_to(self, array: Array, outputs: Iterator[Tensor]) -> None:
        """For one of the caller's own arrays."""
        for attrs, count in self.scatters:
            operands = [next(outputs)._buffer for _ in range(count)]
            subnormals.kernel_context().run(scatter_into, array, *operands, **attrs)

    def applied(self, variable: Variable, outputs: Iterator[Tensor]) -> Tensor:
        """The new value. Until that is assigned, the variable still gives its old one."""
        # From here on nobody can come to hold the array, so a count of its holders stays true.
        variable._value = old = _OldValue(variable._value._buffer)
        in_place = old.is_sole_holder()
        array = old.array if in_place else np.array(old.array)
        for attrs, count in self.scatters:
            updates, *selectors = [next(outputs)._buffer for _ in range(count)]
            if in_place:
                old.save(selectors, attrs)
            subnormals.kernel_context().run(scatter_into, array, updates, *selectors, **attrs)
        return wrap(array)


class _OldValue(Tensor):
    """What an array held before it was updated, for whoever reads the variable in the meantime.

    That is another thread, a signal handler, or anybody after Ctrl-C. None of them has to wait.
    """

    __slots__ = ("_restored", "_saved", "array")

    def __init__(self, array: Array) -> None:
        self.array = array
        self._saved: list[tuple[Array, Sequence[Array], Attrs]] = []
        self._restored: Array | None = None

    def holders(self) -> int:
        return sys.getrefcount(self.array)

    def is_sole_holder(self) -> bool:
        """Whether no tensor, tape, view or running call has the array."""
        is_alone = self.holders() == _NOBODY_ELSE
        return is_alone and self.array.flags.owndata and self.array.flags.writeable

    def save(self, selectors: Sequence[Array], attrs: Attrs) -> None:
        """Keep the elements that a scatter is about to write."""
        assert gather_p.numpy is not None
        elements = gather_p.numpy(self.array, *selectors, axes=attrs["axes"], rank=attrs["rank"])
        self._saved.append((np.array(elements), selectors, {**attrs, "add": False}))

    @property
    def _buffer(self) -> Array:  # type: ignore[override]
        if self._restored is None:
            array = self.array.copy()  # First, since the writer saves before it writes.
            for elements, selectors, attrs in self._saved[::-1]:
                scatter_into(array, elements, *selectors, **attrs)
            self._restored = array
        return self._restored


def _holders_of_a_new_array() -> int:
    old = _OldValue(np.zeros(1))
    return old.holders()


_NOBODY_ELSE = _holders_of_a_new_array()


def with_sparse_updates(
    function: Function, sources: Sequence[Value | None]
) -> tuple[Function, list[SparseUpdate | None]] | None:
    """The last results are the new values of arrays and variables, and `sources` their old ones.

    Gives a function that has an update's operands in place of each that it can, if there is any.
    """
    first = len(function.results) - len(sources)
    chains = list(map(_scatters, function.results[first:], sources))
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

    updates = [
        SparseUpdate([(node.attrs, len(node.inputs) - 1) for node in chain]) if chain else None
        for chain in chains
    ]
    return build(function.name, function.param_types, body), updates


def _scatters(value: Value, source: Value | None) -> list[Node]:
    """The scatters that make `value` out of `source`, if nothing else does and they are small."""
    chain: list[Node] = []
    while (node := value.producer) is not None and node.primitive in (scatter_p, *_COPIES):
        if node.primitive is scatter_p:
            chain.append(node)
        value = node.inputs[0]
    size = value.type.size or 0
    sizes = [node.inputs[1].type.size or size for node in chain]
    is_sparse = size >= _SMALLEST_VARIABLE and _SPARSITY * sum(sizes) <= size
    return chain[::-1] if value is source and is_sparse else []
