"""Forward mode: carry a tangent beside each value as it is computed."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any, Self

from tigon.autodiff.watching import (
    UnconnectedGradients,
    Watcher,
    check_source,
    derivative_for,
    for_user,
    wants_zeros,
)
from tigon.core import tree
from tigon.core.dispatch import Handler, handled_by
from tigon.core.observers import active, instrumented
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.typing import Nest
from tigon.core.variable import Variable
from tigon.ops.base.conversion import is_weak
from tigon.ops.base.shaping import conform
from tigon.ops.base.structural_zeros import all_live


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
        self._results: _WeakIdentityMap | None = None
        """The tangents as the user gets them, where an outer watcher had to see them made."""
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

    def __enter__(self) -> Self:
        if self._results is None:
            self._require_home("entered")
            self._results = _WeakIdentityMap()
            for primal, tangent in self._tangents.items():
                self._tangents.set(primal, all_live(tangent))
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        """A tape around this block may have ended by the time that `jvp` is called."""
        super().__exit__(*exception)
        if self._results is not None and exception[0] is None and active(Watcher):
            for value, tangent in self._tangents.items():
                self._results.set(value, all_live(tangent))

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
        may_be_taken = self._taken and any(tangent is None for tangent in tangents)
        if may_be_taken or any(map(self._from_other_owners.get, leaves)):
            self._on_other_owner()
        results = []
        for leaf, tangent in zip(leaves, tangents, strict=True):
            made = None if self._results is None else self._results.get(leaf)
            results.append(for_user(tangent, leaf, fills_zeros) if made is None else made)
        return structure.build(results)

    def _follows(self, tensor: Tensor) -> bool:
        return self._tangents.get(tensor) is not None

    def _tracks(self, tensor: Tensor) -> bool:
        return self._follows(tensor) or bool(self._from_other_owners.get(tensor))

    def _note_lost(self, tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            self._from_other_owners.set(tensor, True)

    def _note_read(self, variable: Variable, value: Tensor) -> None:
        if (tangent := self._tangents.get(variable)) is not None:
            self._tangents.set(value, tangent)

    def _note_op(self, op: Op) -> None:
        self._lose(op, list(map(self._tracks, op.inputs)))

    def _lose(self, op: Op, lost: Sequence[bool]) -> None:
        """Mark the results that depend on inputs whose tangents this op cannot be given."""
        if any(lost):
            self._note_lost([*itertools.compress(op.outputs, op.primitive.varying(op, lost))])

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        """Run the op, then its forward rule, whose ops only outer watchers follow."""
        outputs = outer.apply(primitive, inputs, attrs)
        tangents = list(map(self._tangents.get, inputs))
        flags, op = [t is not None for t in tangents], Op(primitive, inputs, outputs, attrs)
        varies = any(flags) and any(primitive.varying(op, flags))
        if varies and not self._is_ours():
            self._note_op(op)
            return outputs
        self._lose(op, [bool(self._from_other_owners.get(x)) for x in inputs])
        if varies and self._taken:
            self._check_constants(op)
        if varies:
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

    def items(self) -> list[tuple[ArrayMethods, Any]]:
        entries = [(reference(), value) for reference, value in list(self._entries.values())]
        return [(tensor, value) for tensor, value in entries if tensor is not None]

    def set(self, tensor: ArrayMethods, value: Any) -> None:
        # The table is held weakly too: a cycle would keep its tangents until the next collection.
        table, key = weakref.ref(self), id(tensor)

        def forget(_: object) -> None:
            if (alive := table()) is not None:
                alive._entries.pop(key, None)

        self._entries[key] = weakref.ref(tensor, forget), value
