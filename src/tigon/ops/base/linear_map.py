"""Records a linear computation, so that it can be transposed, or applied to something else."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.dispatch import Handler
from tigon.core.observers import Observer
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.ops.base.shaping import conform


class LinearMap(Observer):
    """Records the ops in its block that depend on `arguments`."""

    def __init__(self, arguments: Derivatives) -> None:
        super().__init__()
        self._arguments = arguments
        self._ops: list[Op] = []  # They keep alive the tensors whose identities are noted.
        self._dependent = {id(x) for x in arguments if x is not None}

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = outer.apply(primitive, inputs, attrs)
        op = Op(primitive, inputs, outputs, attrs)
        if any(varying := primitive.varying(op, self._active(op))):
            self._ops.append(op)
            self._dependent.update(id(y) for y, flag in zip(outputs, varying, strict=True) if flag)
        return outputs

    def _active(self, op: Op) -> list[bool]:
        return [id(x) in self._dependent for x in op.inputs]

    def transposed(self, results: Derivatives, cotangents: Derivatives) -> Derivatives:
        """The cotangents of the arguments."""
        found: dict[int, Tensor] = {}
        _accumulate(found, results, cotangents)
        for op in reversed(self._ops):
            incoming = [found.pop(id(y), None) for y in op.outputs]
            if any(cotangent is not None for cotangent in incoming):
                _accumulate(found, op.inputs, op.primitive.vjp(op, incoming, self._active(op)))
        return [found.get(id(x)) for x in self._arguments]

    def applied(self, tangents: Derivatives, results: Derivatives) -> Derivatives:
        """The tangents of the results."""
        needed, ops = set(map(id, results)), []
        for op in reversed(self._ops):
            if not needed.isdisjoint(map(id, op.outputs)):
                needed.update(map(id, op.inputs))
                ops.append(op)
        found: dict[int, Tensor] = {}
        _accumulate(found, self._arguments, tangents)
        for op in reversed(ops):
            incoming = [found.get(id(x)) for x in op.inputs]
            if any(op.primitive.varying(op, [tangent is not None for tangent in incoming])):
                _accumulate(found, op.outputs, op.primitive.jvp(op, incoming))
        return [found.get(id(y)) for y in results]


def _accumulate(found: dict[int, Tensor], values: Derivatives, terms: Derivatives) -> None:
    for x, term in zip(values, terms, strict=True):
        if x is not None and term is not None:
            term = conform(term, x.type.shape)
            found[id(x)] = found[id(x)] + term if id(x) in found else term
