"""Which results of a function depend on which parameters, through loops and recursion.

A set of parameters is a bit mask. Each function has one summary, a mask for each result, found by
a fixed point over all the functions that it may run.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

from tigon.graph.control import cond_p, gradient_p, leading_inputs, while_p
from tigon.graph.ir import Function, Node, reachable
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.elementwise import assigned_p, identity_p
from tigon.ops.base.shaping import dim_p, loosen_p, reshape_p
from tigon.transforms.replay import Flags

_ALWAYS = 1  # The bit for a dependence that holds whatever the parameters are.


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def _substitute(summary: Sequence[int], args: Sequence[int]) -> list[int]:
    return [
        _union(arg for i, arg in enumerate([_ALWAYS, *args]) if mask >> i & 1) for mask in summary
    ]


class Dependence:
    """One kind of dependence. Subclasses say how it passes through primitives."""

    through_control: bool
    """Whether a result depends on the condition that chose it."""

    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        raise NotImplementedError

    def results(self, function: Function, params: Flags) -> tuple[bool, ...]:
        """Which results depend on the flagged parameters."""
        return tuple(map(bool, _substitute(self._summary(function), params)))

    def sources(self, function: Function, results: Flags) -> tuple[bool, ...]:
        """Which parameters the flagged results depend on."""
        pairs = zip(self._summary(function), results, strict=True)
        mask = _union(mask for mask, flag in pairs if flag)
        return tuple(bool(mask >> i + 1 & 1) for i in range(len(function.params)))

    def outputs(self, node: Node, inputs: Flags) -> tuple[bool, ...]:
        """Which outputs of a node depend on its flagged inputs."""
        return tuple(map(bool, self._node(node, inputs)))

    def in_loop(self, body: Function, args: Flags) -> tuple[bool, ...]:
        """Which parameters of a loop's body depend on the flagged ones, on some trip."""
        return tuple(map(bool, self._loop(body, args)))

    def _summary(self, function: Function) -> Sequence[int]:
        if self not in function.derived:
            unsolved = [f for f in reversed(reachable([function])) if self not in f.derived]
            for each in unsolved:
                # A recursive function that is still being traced may depend on anything.
                guess = 0 if each.defined else -2
                each.derived[self] = [guess] * len(each.result_types)
            while any([self._improve(each) for each in unsolved if each.defined]):  # noqa: C419
                pass
            if not all(each.defined for each in unsolved):
                return [each.derived.pop(self) for each in unsolved][-1]  # type: ignore[no-any-return]
        summary: Sequence[int] = function.derived[self]
        return summary

    def _improve(self, function: Function) -> bool:
        masks = {param: 2 << i for i, param in enumerate(function.params)}
        for node in function.nodes:
            outputs = self._node(node, [masks[value] for value in node.inputs])
            masks.update(zip(node.outputs, outputs, strict=True))
        before, function.derived[self] = (
            function.derived[self],
            [masks[result] for result in function.results],
        )
        return bool(before != function.derived[self])

    def _node(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        masks = self._through(node, inputs)
        return [0 if y.type.pooled else mask for y, mask in zip(node.outputs, masks, strict=True)]

    def _through(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        if not node.functions or node.primitive is gradient_p:
            return self.primitive(node, inputs)
        args = inputs[leading_inputs(node) :]
        control = inputs[0] if node.primitive in (cond_p, while_p) else 0
        if node.primitive is while_p:
            args = self._loop(node.functions[0], args)
            control |= _substitute(self._summary(node.functions[0])[:1], args)[0]
            outputs = list(args[: len(node.outputs)])
        else:
            branches = [_substitute(self._summary(f), args) for f in node.functions]
            outputs = list(map(_union, zip(*branches, strict=True)))
        return [mask | control for mask in outputs] if self.through_control else outputs

    def _loop(self, body: Function, args: Sequence[int]) -> Sequence[int]:
        summary, args = self._summary(body)[1:], list(args)
        while True:
            carried = list(map(operator.or_, _substitute(summary, args), args))
            if carried == args[: len(carried)]:
                return args
            args[: len(carried)] = carried


class _Derivative(Dependence):
    through_control = False

    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        passes = node.primitive.passes_derivative
        mask = _union(m for i, m in enumerate(inputs) if node.functions or passes(i))
        return [mask if output.type.differentiable else 0 for output in node.outputs]


class _Member(Dependence):
    through_control = True

    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        mask = 0 if node.primitive is dim_p else _union(inputs)
        # Members push at different times, so they cannot share a stack even for shared values.
        return [mask | _ALWAYS * output.type.linear for output in node.outputs]


class _Influence(_Member):
    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        pairs = zip(super().primitive(node, inputs), node.outputs, strict=True)
        return [0 if output.type.linear else mask for mask, output in pairs]


class _Continuation(Dependence):
    through_control = False

    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        keeps = node.primitive in (scatter_p, assigned_p, identity_p, loosen_p, reshape_p)
        return [inputs[0] if keeps else 0] * len(node.outputs)


continuation = _Continuation()
"""Whether an array may be another one, with some of its elements updated."""

derivative = _Derivative()
"""Whether a value has a derivative that may be nonzero."""

influence = _Influence()
"""Whether a value may change if another does, other than by way of a stack."""

member = _Member()
"""Whether a value may differ between the members of a batch."""
