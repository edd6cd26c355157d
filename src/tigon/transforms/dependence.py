"""Which results of a function depend on which parameters, through loops and recursion.

A set of parameters is a bit mask, in which parameter `i` is bit `i + 1`. Each function has one
*summary*: a mask for each result. Summaries are found by a fixed point over all the functions that
it may run, and are kept in `Function.derived`.

    def f(x, y, n): return x * y, n + 1         summary: [{x, y}, {n}]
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
_EVERY_PARAMETER = ~_ALWAYS


def _bit_of(position: int) -> int:
    return 2 << position


def _union(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def _substitute(summary: Sequence[int], args: Sequence[int]) -> list[int]:
    """The mask of each result of a call, from the callee's summary and its arguments' masks."""
    return [
        _union(arg for i, arg in enumerate([_ALWAYS, *args]) if mask >> i & 1) for mask in summary
    ]


class Dependence:
    """One kind of dependence. Subclasses say how it passes through primitives."""

    through_control: bool
    """Whether a result depends on the condition that chose it."""

    def primitive(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        """The mask of each output of a node that runs no function, or of a `gradient`."""
        raise NotImplementedError

    def results(self, function: Function, params: Flags) -> tuple[bool, ...]:
        """Which results depend on the flagged parameters."""
        return tuple(map(bool, _substitute(self._summary(function), params)))

    def sources(self, function: Function, results: Flags) -> tuple[bool, ...]:
        """Which parameters the flagged results depend on."""
        pairs = zip(self._summary(function), results, strict=True)
        mask = _union(mask for mask, flag in pairs if flag)
        return tuple(bool(mask & _bit_of(i)) for i in range(len(function.params)))

    def outputs(self, node: Node, inputs: Flags) -> tuple[bool, ...]:
        """Which outputs of a node depend on its flagged inputs."""
        return tuple(map(bool, self._node(node, inputs)))

    def in_loop(self, body: Function, args: Flags) -> tuple[bool, ...]:
        """Which parameters of a loop's body depend on the flagged ones, on some trip."""
        return tuple(map(bool, self._loop(body, args)))

    def _summary(self, function: Function) -> Sequence[int]:
        """The function's summary. Finding it finds those of its callees too."""
        if self not in function.derived:
            unsolved = [f for f in reversed(reachable([function])) if self not in f.derived]
            for each in unsolved:
                # A recursive function that is still being traced may depend on anything.
                guess = 0 if each.defined else _EVERY_PARAMETER
                each.derived[self] = [guess] * len(each.result_types)
            changed = True
            while changed:
                changed = False
                for each in unsolved:
                    changed |= each.defined and self._improve(each)
            if not all(each.defined for each in unsolved):
                # These summaries rest on a guess, so none is kept.
                guessed: Sequence[int] = function.derived[self]
                for each in unsolved:
                    del each.derived[self]
                return guessed
        summary: Sequence[int] = function.derived[self]
        return summary

    def _improve(self, function: Function) -> bool:
        """Compute the summary again from those of the callees. Gives whether it changed."""
        masks = {param: _bit_of(i) for i, param in enumerate(function.params)}
        for node in function.nodes:
            outputs = self._node(node, [masks[value] for value in node.inputs])
            masks.update(zip(node.outputs, outputs, strict=True))
        before = function.derived[self]
        function.derived[self] = [masks[result] for result in function.results]
        return bool(before != function.derived[self])

    def _node(self, node: Node, inputs: Sequence[int]) -> Sequence[int]:
        masks = self._through(node, inputs)
        # A pooled total is one value for the whole batch, whichever members added to it.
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
        """The masks of the body's parameters after any number of trips."""
        summary, args = self._summary(body)[1:], list(args)
        while True:
            carried = list(map(operator.or_, _substitute(summary, args), args))
            if carried == args[: len(carried)]:
                return args
            args[: len(carried)] = carried


class _DerivativeDependence(Dependence):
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
        return [mask | _ALWAYS if output.type.linear else mask for output in node.outputs]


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

derivative = _DerivativeDependence()
"""Whether a value has a derivative that may be nonzero."""

influence = _Influence()
"""Whether a value may change if another does, other than by way of a stack."""

member = _Member()
"""Whether a value may differ between the members of a batch."""
