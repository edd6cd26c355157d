"""The family of ops that state only their forward derivative. Reverse mode transposes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tigon.core.dispatch import Handler
from tigon.core.observers import Observer
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.ops.base.shaping import conform, zeros_like


class Linearised(Primitive):
    """`tangent(y, *inputs, *tangents, **attrs)` gives the tangent of the result `y`.

    It must be linear in the tangents. One that is not needed is None.
    """

    def __init__(self, name: str, *, tangent: Callable[..., Tensor], **rules: Any) -> None:
        super().__init__(name, **rules)
        self._tangent = tangent

    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return [self._tangent(*op.outputs, *op.inputs, *tangents, **op.attrs)]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        probes = [zeros_like(x) if w else None for x, w in zip(op.inputs, wanted, strict=True)]
        with _LinearMap(probes) as linear_map:
            (tangent,) = self.jvp(op, probes)
        assert tangent is not None and cotangents[0] is not None
        found = linear_map.transposed(tangent, cotangents[0])
        return [found.get(id(probe)) for probe in probes]


class _LinearMap(Observer):
    """Notes the ops that are applied to some tensors."""

    def __init__(self, arguments: Derivatives) -> None:
        super().__init__()
        self._ops: list[Op] = []  # They keep alive the tensors whose identities are noted.
        self._dependent = {id(x) for x in arguments if x is not None}

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = outer.apply(primitive, inputs, attrs)
        op = Op(primitive, inputs, outputs, attrs)
        if any(primitive.varying(op, self._active(op))):
            self._ops.append(op)
            self._dependent.update(map(id, outputs))
        return outputs

    def _active(self, op: Op) -> list[bool]:
        return [id(x) in self._dependent for x in op.inputs]

    def transposed(self, result: Tensor, cotangent: Tensor) -> dict[int, Tensor]:
        """The cotangents of the arguments, by their identity."""
        found = {id(result): conform(cotangent, result.type.shape)}
        for op in reversed(self._ops):
            if (incoming := found.pop(id(op.outputs[0]), None)) is None:
                continue
            terms = op.primitive.vjp(op, [incoming], self._active(op))
            for x, term in zip(op.inputs, terms, strict=True):
                if term is not None:
                    term = conform(term, x.type.shape)
                    found[id(x)] = found[id(x)] + term if id(x) in found else term
        return found
