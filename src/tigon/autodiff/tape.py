"""Reverse mode: record the ops, then visit them backwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tigon.autodiff.watching import Watcher, check_source, derivative_for
from tigon.core import tree
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.ops.conversion import asarray
from tigon.ops.creation import ones_like
from tigon.ops.shaping import conform


class GradientTape(Watcher):
    """Records the ops that depend on watched tensors, and on trainable variables.

    >>> with GradientTape() as tape:
    ...     tape.watch(x)
    ...     y = x * x
    >>> tape.gradient(y, x)

    A tape gives one gradient unless it is `persistent`. Tapes nest, for higher derivatives.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        super().__init__()
        self._persistent, self._watches_variables = persistent, watch_accessed_variables
        self._ops: list[Op] = []
        self._tracked: dict[int, Tensor] = {}
        self._reads: dict[int, tuple[Variable, dict[int, Tensor]]] = {}
        self._recording, self._used_up = True, False

    def watch(self, sources: Any) -> None:
        """Record what depends on these tensors or variables, which may be nested."""
        for source in tree.flatten(sources)[0]:
            check_source(source)
            if isinstance(source, Variable):
                self._reads.setdefault(id(source), (source, {}))
            else:
                self._tracked[id(source)] = source

    def read(self, variable: Variable) -> Tensor:
        value = self.outer.read(variable)
        if self._watches_variables and variable.trainable and variable.type.differentiable:
            self.watch(variable)
        if id(variable) in self._reads:
            self._tracked[id(value)] = self._reads[id(variable)][1][id(value)] = value
        return value

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = self.outer.apply(primitive, inputs, attrs)
        if self._recording:
            op = Op(primitive, inputs, outputs, attrs)
            if _propagate(op, self._tracked):
                self._ops.append(op)
        return outputs

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None) -> Any:
        """The gradient of the sum of `target` for each source; None where it does not depend on it.

        `output_gradients`, with the structure of `target`, weighs the terms of that sum.
        """
        if self._used_up:
            raise RuntimeError("this tape has given its gradient; make it with `persistent=True`")
        leaves, structure = tree.flatten(sources)
        values = [self._values_of(source) for source in leaves]
        targets, nesting = tree.flatten(target)
        targets = [asarray(leaf) for leaf in targets]
        weights = [None] * len(targets)
        if output_gradients is not None:
            weights = nesting.leaves_of(output_gradients)
        self._recording = False
        try:
            found = self._backward(targets, weights, [v for group in values for v in group])
        finally:
            self._recording = self._persistent
        if not self._persistent:
            self._used_up, self._tracked, self._reads = True, {}, {}
        terms = [[found[id(value)] for value in group if id(value) in found] for group in values]
        return structure.build(sum(parts[1:], parts[0]) if parts else None for parts in terms)

    def _values_of(self, source: Any) -> list[Tensor]:
        check_source(source)
        if isinstance(source, Variable):
            return list(self._reads[id(source)][1].values()) if id(source) in self._reads else []
        return [source] if id(source) in self._tracked else []

    def _backward(
        self, targets: Sequence[Tensor], weights: Sequence[Any], sources: Sequence[Tensor]
    ) -> dict[int, Tensor]:
        requested = {id(source): source for source in sources}
        useful = dict(requested)
        ops = [op for op in self._ops if _propagate(op, useful)]
        if not self._persistent:
            self._ops = []
        cotangents: dict[int, Tensor] = {}

        def accumulate(value: Tensor, term: Tensor) -> None:
            term, earlier = conform(term, value.type.shape), cotangents.get(id(value))
            cotangents[id(value)] = term if earlier is None else earlier + term

        for target, weight in zip(targets, weights, strict=True):
            if id(target) in useful:
                seed = ones_like(target) if weight is None else weight
                accumulate(target, derivative_for(target, seed, "cotangent"))
        while ops:
            op = ops.pop()
            incoming = [
                cotangents.get(id(y)) if id(y) in requested else cotangents.pop(id(y), None)
                for y in op.outputs
            ]
            if any(cotangent is not None for cotangent in incoming):
                terms = op.primitive.vjp(op, incoming, [id(x) in useful for x in op.inputs])
                for x, term in zip(op.inputs, terms, strict=True):
                    if term is not None:
                        accumulate(x, term)
        return cotangents


def _propagate(op: Op, tracked: dict[int, Tensor]) -> bool:
    """Track the outputs that vary with tracked inputs, and say whether there are any."""
    active = [id(x) in tracked for x in op.inputs]
    if not any(active):
        return False
    varying = op.primitive.varying(op, active)
    tracked.update({id(y): y for y, flag in zip(op.outputs, varying, strict=True) if flag})
    return any(varying)
