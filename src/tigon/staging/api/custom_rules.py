"""The rule of a `custom` node: a user's gradient, as Python or as IR, in both modes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from tigon.autodiff.custom import CustomCall, Substitution, with_custom_derivatives
from tigon.core.portable import Portable, expect
from tigon.core.primitive import Derivatives, Op
from tigon.core.tensor import Tensor
from tigon.graph.builder import Body, build_together
from tigon.graph.control import call_p, cond_p
from tigon.graph.ir import Function
from tigon.ops.array.creation import ones_like
from tigon.ops.base.custom_gradient import Rule
from tigon.ops.base.elementwise import identity_p
from tigon.ops.base.shaping import zeros_like
from tigon.ops.base.structural_zeros import all_live, any_live, has_no_zeros, is_live, mark_live
from tigon.staging.trace.callee import apply_control
from tigon.transforms.linear_paths import split_by_linearity
from tigon.transforms.linear_rules import CheckedLinearMap, Form, is_linear
from tigon.transforms.replay import compact, present, scattered


class UsersRule(Rule):
    """Reverse mode calls the user's gradient, and forward mode transposes it."""

    @abstractmethod
    def gradients(
        self, weights: Sequence[Tensor], dependencies: Sequence[Tensor], wanted: Sequence[bool]
    ) -> Derivatives:
        """A term for each dependency, from a cotangent for each value."""

    @abstractmethod
    def input_count(self) -> int:
        """How many of the dependencies the function uses. Only the rule uses the rest."""

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        """The user's code knows nothing of structural zeros. If it is linear, it is run over again
        by the rules of its ops, which tell where they go."""
        given = [None if c is None else identity_p(all_live(c)) for c in cotangents]
        weights = [
            zeros_like(y) if w is None else w for w, y in zip(given, op.inputs, strict=False)
        ]
        with CheckedLinearMap(given) as linear_map:
            terms = self.gradients(weights, op.inputs[len(weights) :], wanted)
        if all(map(has_no_zeros, compact([*cotangents, *terms]))):
            return terms
        linear = [
            x if x is not None and linear_map.form_of(x) is Form.LINEAR else None for x in terms
        ]
        alive = any_live(cotangents)
        return [
            None if term is None else mark_live(alive if again is None else is_live(again), term)
            for term, again in zip(terms, linear_map.applied(cotangents, linear), strict=True)
        ]

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        name, count = op.attrs["name"], op.attrs["count"]
        values, dependencies = op.inputs[:count], op.inputs[count:]
        probes = [identity_p(ones_like(y)) for y in values]
        replace = with_custom_derivatives(
            name, values, op.outputs, dependencies[: self.input_count()]
        )
        floats = [x if x.type.differentiable else None for x in probes]
        with Substitution(replace), CheckedLinearMap(floats) as linear_map:
            terms = self.gradients(probes, dependencies, present(tangents))
        used = [None if t is None else term for term, t in zip(terms, tangents, strict=True)]
        if any(Form.CONSTANT in linear_map.form_of(term) for term in compact(used)):
            raise NotImplementedError(
                f"the custom gradient of `{name}` is not linear in its cotangents, so it has no "
                f"forward mode, nor a second derivative inside staged code; write it as a sum of "
                f"products in Tigon's ops, or use reverse mode"
            )
        with Substitution(replace):
            return linear_map.transposed(used, tangents)


class EagerRule(UsersRule):
    def __init__(self, call: CustomCall) -> None:
        self._call = call

    def input_count(self) -> int:
        return len(self._call.sources) + len(self._call.others)

    def has_forward_mode(self, count: int) -> bool:
        return self._call.is_true_derivative

    def gradients(
        self, weights: Sequence[Tensor], dependencies: Sequence[Tensor], wanted: Sequence[bool]
    ) -> Derivatives:
        self._call.refuse_others(wanted)
        terms = self._call.gradients(weights)
        return [*terms, *[None] * (len(wanted) - len(terms))]


class TracedRule(UsersRule, Portable, tag="gradient_rule"):
    """A custom gradient as an IR function of the cotangents, then of the last dependencies.

    It has a result for each of the first dependencies that is `given`. The next `uncovered` must
    not be differentiated.
    """

    def __init__(self, function: Function, given: tuple[bool, ...], uncovered: int) -> None:
        self.function: Function = expect("a gradient rule", function, Function)
        self.given: tuple[bool, ...] = expect("a gradient rule", given, tuple, bool)
        self.uncovered: int = expect("a gradient rule", uncovered, int)

    def fields(self) -> Sequence[Any]:
        return self.function, self.given, self.uncovered

    def input_count(self) -> int:
        return len(self.given) + self.uncovered

    def has_forward_mode(self, count: int) -> bool:
        return is_linear(self.function, count)

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        count = len(cotangents)
        if (split := split_by_linearity(self.function, count)) is None:
            return super().vjp(op, cotangents, wanted)
        has_term = [*self.given, *[False] * (len(wanted) - len(self.given))]

        def on(path: Function) -> Body:
            rule = TracedRule(path, self.given, self.uncovered)
            return lambda: compact(rule.vjp(op, cotangents, wanted))

        inputs = [*op.inputs[:count], *op.inputs[count + self.input_count() :]]
        (index,) = apply_control(call_p, inputs, {"functions": (split.chooser,)})
        branches, captured = build_together("rule", [], list(map(on, split.paths)))
        terms = apply_control(cond_p, [index, *captured], {"functions": branches})
        return scattered(terms, has_term)

    def gradients(
        self, weights: Sequence[Tensor], dependencies: Sequence[Tensor], wanted: Sequence[bool]
    ) -> Derivatives:
        if any(wanted[len(self.given) :][: self.uncovered]):
            raise TypeError(
                f"custom_gradient: `{self.function.name.removesuffix('.vjp')}` uses a tensor or "
                f"variable that is being differentiated, and that its gradient does not cover"
            )
        # A transform may have copied the node, so the captured tensors are taken from it.
        inputs = [*weights, *dependencies[self.input_count() :]]
        terms = apply_control(call_p, inputs, {"functions": (self.function,)})
        return [*scattered(terms, self.given), *[None] * (len(wanted) - len(self.given))]
