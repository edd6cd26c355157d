"""Forward mode: carry a tangent beside each value as it is computed."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from tigon.autodiff.watching import (
    UnconnectedGradients,
    Watcher,
    check_source,
    derivative_for,
    or_zeros,
    wants_zeros,
)
from tigon.core import tree
from tigon.core.dispatch import Handler, handled_by
from tigon.core.observers import instrumented
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import Nest
from tigon.core.variable import Variable
from tigon.ops.base.conversion import is_weak
from tigon.ops.base.shaping import conform


class ForwardAccumulator(Watcher):
    """Computes how everything in its block changes as `primals` move along `tangents`.

    >>> with ForwardAccumulator(x, direction) as accumulator:
    ...     y = x * x
    >>> accumulator.jvp(y)

    A tape or an accumulator that was entered earlier can differentiate these tangents in turn.
    A tangent is kept only as long as its tensor.
    """

    def __init__(self, primals: Nest, tangents: Nest) -> None:
        super().__init__()
        self._require_home("made")
        self._tangents: _WeakIdentityMap = _WeakIdentityMap()
        self._from_other_owners: _WeakIdentityMap = _WeakIdentityMap()
        leaves, structure = tree.flatten(primals)
        try:
            directions = structure.leaves_of(tangents)
        except ValueError as error:
            raise ValueError(f"the tangents do not match the primals: {error}") from None
        for primal, tangent in zip(leaves, directions, strict=True):
            if primal is None:
                continue
            check_source(primal, "ForwardAccumulator")
            if self._tangents.get(primal) is not None:
                raise ValueError("ForwardAccumulator: a tensor is listed twice among the primals")
            if tangent is not None:
                self._tangents.set(primal, derivative_for(primal, tangent, "a tangent"))

    def jvp(self, values: Nest, unconnected_gradients: UnconnectedGradients = "none") -> Nest:
        """The tangent of each tensor in `values`, which may be nested.

        One that does not depend on the primals gets None, or zeros if `unconnected_gradients` is
        "zero".
        """
        fills_zeros, (leaves, structure) = wants_zeros(unconnected_gradients), tree.flatten(values)
        for leaf in leaves:
            if not (isinstance(leaf, ArrayMethods) or is_weak(leaf) or leaf is None):
                raise TypeError(f"jvp: expected a tensor or a variable, got {type(leaf).__name__}")
        tangents = list(map(self._tangents.get, leaves))
        self._require_visible(all(tangent is not None for tangent in tangents))
        if any(map(self._from_other_owners.get, leaves)):
            self._warn_of_other_owner()
        return structure.build(map(or_zeros, tangents, leaves) if fills_zeros else tangents)

    def _follows(self, tensor: Tensor) -> bool:
        return self._tangents.get(tensor) is not None

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        value = outer.read(variable)
        if (tangent := self._tangents.get(variable)) is not None:
            self._tangents.set(value, tangent)
        return value

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        """Run the op, then its forward rule, whose ops only outer watchers follow."""
        outputs = outer.apply(primitive, inputs, attrs)
        tangents = list(map(self._tangents.get, inputs))
        active, op = [t is not None for t in tangents], Op(primitive, inputs, outputs, attrs)
        varies = any(active) and any(primitive.varying(op, active))
        is_ours = not varies or self._is_ours()
        if not is_ours or any(map(self._from_other_owners.get, inputs)):
            for output in outputs:
                self._from_other_owners.set(output, True)
        if varies and is_ours:
            with handled_by(instrumented(outer)):
                for output, tangent in zip(outputs, primitive.jvp(op, tangents), strict=True):
                    if tangent is not None:
                        self._tangents.set(output, conform(tangent, output.type.shape))
        return outputs


class _WeakIdentityMap:
    """A map from tensors, by identity. An entry goes when its tensor dies."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[ArrayMethods], Any]] = {}

    def get(self, tensor: object) -> Any:
        entry = self._entries.get(id(tensor))
        return None if entry is None else entry[1]

    def set(self, tensor: ArrayMethods, value: Any) -> None:
        # The table is held weakly too: a cycle would keep its tangents until the next collection.
        table, key = weakref.ref(self), id(tensor)

        def forget(_: object) -> None:
            if (alive := table()) is not None:
                alive._entries.pop(key, None)

        self._entries[key] = weakref.ref(tensor, forget), value
