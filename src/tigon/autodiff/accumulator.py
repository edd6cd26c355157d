"""Forward mode: carry a tangent beside each value as it is computed."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from tigon.autodiff.watching import Watcher, check_source, derivative_for
from tigon.core import tree
from tigon.core.dispatch import handled_by
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.ops.shaping import conform


class ForwardAccumulator(Watcher):
    """Computes how everything in its block changes as `primals` move along `tangents`.

    >>> with ForwardAccumulator(x, direction) as accumulator:
    ...     y = x * x
    >>> accumulator.jvp(y)
    """

    def __init__(self, primals: Any, tangents: Any) -> None:
        super().__init__()
        self._tangents: dict[int, tuple[weakref.ref[Any], Tensor]] = {}
        leaves, structure = tree.flatten(primals)
        for primal, tangent in zip(leaves, structure.leaves_of(tangents), strict=True):
            check_source(primal)
            if id(primal) in self._tangents:
                raise ValueError("the same tensor is listed twice among the primals")
            self._remember(primal, derivative_for(primal, tangent, "tangent"))

    def jvp(self, values: Any) -> Any:
        """The tangent of each tensor; None where it does not depend on the primals."""
        return tree.map_leaves(self._tangent_of, values)

    def _tangent_of(self, value: Any) -> Tensor | None:
        entry = self._tangents.get(id(value))
        return None if entry is None else entry[1]

    def _remember(self, value: ArrayMethods, tangent: Tensor) -> None:
        tangents, key = self._tangents, id(value)
        tangents[key] = weakref.ref(value, lambda _: tangents.pop(key, None)), tangent

    def read(self, variable: Variable) -> Tensor:
        value = self.outer.read(variable)
        if (tangent := self._tangent_of(variable)) is not None:
            self._remember(value, tangent)
        return value

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = self.outer.apply(primitive, inputs, attrs)
        tangents = [self._tangent_of(x) for x in inputs]
        active, op = [t is not None for t in tangents], Op(primitive, inputs, outputs, attrs)
        if any(active) and any(primitive.varying(op, active)):
            with handled_by(self.outer):
                for output, tangent in zip(outputs, primitive.jvp(op, tangents), strict=True):
                    if tangent is not None:
                        self._remember(output, conform(tangent, output.type.shape))
        return outputs
