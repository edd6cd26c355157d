"""`custom_gradient`, and how its rule is staged."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, ParamSpec, TypeVar

from tigon.autodiff.custom import CustomCall
from tigon.core.authorship import claim_package
from tigon.core.dispatch import Handler, handled_by
from tigon.core.errors import staging_error
from tigon.core.observers import Observer
from tigon.core.primitive import Derivatives
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.core.wrappers import FunctionWrapper
from tigon.graph.ir import Function
from tigon.ops.base.custom_gradient import with_gradient, without_gradient
from tigon.ops.base.shaping import zeros_like
from tigon.staging.api.custom_rules import EagerRule, TracedRule
from tigon.staging.control.raising import attempt
from tigon.staging.control.recursion import apart_from_callers
from tigon.staging.trace.regions import Region, active_region
from tigon.staging.trace.rule_state import RuleState
from tigon.transforms.replay import compact, present

_MAX_NESTED_RULES = 3  # A rule that calls its own function would be traced without end.

_being_staged: ContextVar[tuple[object, ...]] = ContextVar("tigon.gradients", default=())
"""The functions whose custom gradients are being traced."""


class _VariableReads(Observer):
    def __init__(self) -> None:
        super().__init__()
        self.variables: dict[int, Variable] = {}

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        self.variables[id(variable)] = variable
        return outer.read(variable)


class _StagedRule(TracedRule):
    """The rule as it is traced, while the user's own function is still at hand."""

    def __init__(self, call: CustomCall) -> None:
        self._call, region = call, Region("custom gradient")
        with region.running(), apart_from_callers(region), _VariableReads() as reads:
            weights = [region.parameter(value.type) for value in call.values]
            reached, terms = attempt(lambda: call.gradients(weights))
        for place, _ in region.changes.values():
            raise staging_error(
                f"the custom gradient of `{call.name}` assigns to {place.name}",
                cause="a staged gradient is a pure function of its cotangents and its closure",
                fix="do that in the function itself, or after the gradient has been taken",
            )
        with handled_by(region):
            terms = terms if reached else list(map(zeros_like, call.sources))
            results = [region.value_of(term) for term in compact(terms)]
        self.captured = region.captured
        self.state = RuleState(call.name, call.grad_fn, [*reads.variables.values()], region.trace)
        region.trace.has_custom_gradients = True
        function = region.finish(Function(f"{call.name}.vjp", (), ()), results, self.captured)
        super().__init__(function, present(terms), len(call.others))

    def gradients(
        self, weights: Sequence[Tensor], dependencies: Sequence[Tensor], wanted: Sequence[bool]
    ) -> Derivatives:
        self._call.refuse_others(wanted)
        if active_region() is not None and all(map(operator.is_, dependencies, self._call.sources)):
            # A tape in the same trace: the gradient runs now, as it would in eager code.
            return EagerRule(self._call).gradients(weights, dependencies, wanted)
        return super().gradients(weights, dependencies, wanted)


def result_with_gradient(call: CustomCall, f: Callable[..., Any]) -> Any:
    """What the call of the user's function `f` gives, with its gradient attached."""
    dependencies = [*call.sources, *call.others]
    if active_region() is None:
        return call.result(with_gradient(call.name, call.values, dependencies, EagerRule(call)))
    # By its code, since a function that is defined inside another is new each time.
    key = getattr(f, "__code__", f)
    if _being_staged.get().count(key) >= _MAX_NESTED_RULES:
        cause = (
            f"it is staged, and calls the function itself, which serves {_MAX_NESTED_RULES} orders"
        )
        return call.result(without_gradient(call.name, call.values, dependencies, cause))
    token = _being_staged.set((*_being_staged.get(), key))
    try:
        rule = _StagedRule(call)
    finally:
        _being_staged.reset(token)
    return call.result(with_gradient(call.name, call.values, [*dependencies, *rule.captured], rule))


P = ParamSpec("P")
R = TypeVar("R")


class CustomGradient(FunctionWrapper, Generic[P, R]):
    """What `custom_gradient` returns. Call it like the function that it wraps."""

    def __init__(self, f: Callable[..., Any], instance: tuple[Any, ...] = ()) -> None:
        super().__init__(f, CustomGradient, instance)
        self._instance = instance

    def __get__(self, instance: Any, owner: type | None = None) -> CustomGradient[..., R]:
        return self if instance is None else CustomGradient(self._f, (instance,))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        call = CustomCall(self._f, (*self._instance, *args), kwargs, len(self._instance))
        result: R = result_with_gradient(call, self._f)
        return result


def custom_gradient(f: Callable[P, tuple[R, Callable[..., Any]]]) -> CustomGradient[P, R]:
    """Give `f` a gradient of your own. `f` returns `(value, grad_fn)`, and callers get `value`.

    `grad_fn` takes a cotangent for each tensor in `value`, and returns a gradient, or None, for
    each positional argument. If `f` reads trainable variables, `grad_fn` also takes the keyword
    `variables`, and returns a pair: those gradients, and a list of one for each variable.

    >>> @custom_gradient
    ... def clip_gradient(x):
    ...     return x, lambda upstream: tigon.clip(upstream, -1, 1)

    The rule need not be a true derivative. If it is linear in the cotangents, forward mode uses
    its transpose, and otherwise raises.
    """
    if not callable(f):
        raise TypeError(f"custom_gradient: expected a function, got {type(f).__name__}")
    claim_package(getattr(f, "__module__", None))
    return CustomGradient(f)
