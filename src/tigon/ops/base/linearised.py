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
    """`tangent(*results, *inputs, *tangents, **attrs)` gives the tangents of the results.

    It must be linear in the tangents. One that is not needed is None.

    Reverse mode runs that rule on zeros, records the ops that depend on them, and pulls the
    cotangents back through those ops. For `y = sort(x)`:

        dy = gather(dx, argsort(x))    becomes    cx = scatter_add(zeros, cy, argsort(x))
    """

    def __init__(self, name: str, *, tangent: Callable[..., Any], **rules: Any) -> None:
        super().__init__(name, **rules)
        self._tangent = tangent

    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return self._rule(op, tangents)

    def _rule(self, op: Op, tangents: Derivatives) -> Derivatives:
        return self.results(self._tangent(*op.outputs, *op.inputs, *tangents, **op.attrs))

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        probes = [zeros_like(x) if w else None for x, w in zip(op.inputs, wanted, strict=True)]
        with _LinearMap(probes) as linear_map:
            tangents = self._rule(op, probes)
        found = linear_map.transposed(tangents, cotangents)
        return [found.get(id(probe)) for probe in probes]


class _LinearMap(Observer):
    """Records the ops that depend on `arguments`, in order to transpose them."""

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

    def transposed(self, results: Derivatives, cotangents: Derivatives) -> dict[int, Tensor]:
        """The cotangents of the arguments, by their identity."""
        found: dict[int, Tensor] = {}

        def accumulate(values: Derivatives, terms: Derivatives) -> None:
            for x, term in zip(values, terms, strict=True):
                if x is not None and term is not None:
                    term = conform(term, x.type.shape)
                    found[id(x)] = found[id(x)] + term if id(x) in found else term

        accumulate(results, cotangents)
        for op in reversed(self._ops):
            incoming = [found.pop(id(y), None) for y in op.outputs]
            if any(cotangent is not None for cotangent in incoming):
                accumulate(op.inputs, op.primitive.vjp(op, incoming, self._active(op)))
        return found
