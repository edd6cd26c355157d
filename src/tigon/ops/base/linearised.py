"""The family of ops that state only their forward derivative. Reverse mode transposes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tigon.core.primitive import Derivatives, Op, Primitive
from tigon.ops.base.linear_map import LinearMap
from tigon.ops.base.shaping import zeros_like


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
        with LinearMap(probes) as linear_map:
            tangents = self._rule(op, probes)
        return linear_map.transposed(tangents, cotangents)
