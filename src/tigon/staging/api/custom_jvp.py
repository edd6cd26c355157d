"""`custom_jvp`: a custom gradient whose rule is the transpose of the user's forward rule."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from types import MethodType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from tigon.autodiff.custom import CustomCall, is_numeric
from tigon.autodiff.watching import gradient_term
from tigon.core import tree
from tigon.core.authorship import claim_package
from tigon.core.dispatch import chain, is_staging
from tigon.core.observers import active
from tigon.core.tensor import Tensor
from tigon.core.wrappers import FunctionWrapper, keep_findable
from tigon.ops.array.creation import ones_like
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import identity_p, stop_gradient_p
from tigon.ops.base.followed_numbers import python_number
from tigon.staging.api.custom_gradient import result_with_gradient
from tigon.staging.python.calls import call_carrying
from tigon.staging.trace.eager_needs import needs_of
from tigon.transforms.linear_rules import CheckedLinearMap, Form
from tigon.transforms.replay import compact

P = ParamSpec("P")
R = TypeVar("R")
RuleT = TypeVar("RuleT", bound=Callable[..., Any])


class _Point(NamedTuple):
    """A call whose rule is running. The rule gets its value again if it makes the same call."""

    function: CustomJVP[..., Any]
    nesting: tree.Structure
    originals: Sequence[Any]
    """The leaves of the arguments and keywords, as the outermost such call was given them."""
    primals: Sequence[Any]
    """What stands for those in the rule."""
    value: Any


_points: ContextVar[tuple[_Point, ...]] = ContextVar("tigon.points", default=())


def _original(leaf: Any) -> Any:
    pairs = (pair for p in _points.get() for pair in zip(p.primals, p.originals, strict=True))
    return next((original for primal, original in pairs if primal is leaf), leaf)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, str) and a == b)


def is_float(leaf: Any) -> bool:
    return leaf.type.differentiable if isinstance(leaf, Tensor) else type(leaf) in (float, complex)


def call_user(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A rule is differentiated in turn, so derivatives must pass through its `math`."""
    if not is_staging() and needs_of(f, args, kwargs).math:
        return call_carrying(f, args, kwargs)
    return chain.get().base.call(f, args, kwargs)


class CustomJVP(FunctionWrapper, Generic[P, R]):
    """What `custom_jvp` returns. Call it like the function that it wraps."""

    def __init__(self, f: Callable[P, R], rule: Callable[..., Any] | None = None) -> None:
        super().__init__(f, type(self))
        self._rule = rule

    def __reduce__(self) -> tuple[Any, ...]:
        # As state, since the rule may name this very object.
        keep_findable(self._rule)
        return *super().__reduce__(), {"_rule": self._rule}

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def defjvp(self, rule: RuleT) -> RuleT:
        """Use `rule(primals, tangents)`, which returns `(value, tangent)`. It is a decorator."""
        if not callable(rule):
            raise TypeError(f"defjvp: expected a function, got {type(rule).__name__}")
        if self._rule is not None:
            raise TypeError(f"defjvp: `{self._name}` has a rule already")
        claim_package(getattr(rule, "__module__", None))
        self._rule = rule
        return rule

    @property
    def _name(self) -> str:
        return getattr(self._f, "__name__", type(self._f).__name__)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._call(args, kwargs)
        return result

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._rule is None:
            raise TypeError(f"custom_jvp: give `{self._name}` its rule first, with `defjvp`")
        leaves, nesting = tree.flatten((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(rule.depends(x) for rule in active(CheckedLinearMap) for x in tensors):
            return self._value(args, kwargs)  # A rule applies it to a tangent, and transposes it.
        originals = list(map(_original, leaves))
        for point in _points.get():
            is_alike = point.function is self and point.nesting == nesting
            if is_alike and all(map(_is_same, point.originals, originals)):
                return tree.map_leaves(lambda leaf: leaf, point.value)
        # A Python float that has a derivative gets its gradient as a tensor.
        is_number = [
            isinstance(x, Tensor) and x.weak and is_float(x) for x in tree.flatten(args)[0]
        ]
        strong = tree.map_leaves(
            lambda x: asarray(x) if isinstance(x, Tensor) and is_float(x) else x, args
        )

        def with_rule(*own: Any, **keywords: Any) -> tuple[Any, Callable[..., Any]]:
            constants = tree.map_leaves(
                lambda x: stop_gradient_p(x) if isinstance(x, Tensor) and not x.weak else x, own
            )
            value = self._value(_with_numbers(constants, is_number), keywords)
            value = tree.map_leaves(lambda y: asarray(y) if is_numeric(y) else y, value)
            point = _Point(self, nesting, originals, (), value)
            # As a `partial`, so that staging sees what the rule reads.
            return value, functools.partial(_pull_back, self._rule, point, own, keywords, is_number)

        with_rule.__name__ = self._name
        return result_with_gradient(CustomCall(with_rule, strong, kwargs, 0, True), self._f)

    def _value(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return call_user(self._f, *args, **kwargs)

    def _tangent(self, value: Any, primals: Any, tangents: Any, kwargs: Mapping[str, Any]) -> Any:
        assert self._rule is not None
        pair = call_user(self._rule, primals, tangents, **kwargs)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError(
                f"custom_jvp: the rule of `{self._name}` must return a pair (value, tangent), "
                f"got {type(pair).__name__}"
            )
        return pair[1]


def _with_numbers(args: Any, is_number: Sequence[bool]) -> Any:
    leaves, nesting = tree.flatten(args)
    pairs = zip(leaves, is_number, strict=True)
    return nesting.build(python_number(x) if flag else x for x, flag in pairs)


def _pull_back(
    rule: object, point: _Point, args: Any, kwargs: Any, is_number: Sequence[bool], /, *weights: Any
) -> Any:
    """Run the forward rule on arbitrary tangents, and pull the weights back through what it did."""
    name, (leaves, nesting) = point.function._name, tree.flatten(args)
    probes = [identity_p(ones_like(x)) if is_float(x) else None for x in leaves]
    primals, (values, results) = _with_numbers(args, is_number), tree.flatten(point.value)
    # An op gets the value that has the rule in place of the bare one, so these copies have it too.
    value = results.build(identity_p(y) if is_float(y) else y for y in values)
    here = point._replace(primals=tree.flatten((primals, kwargs))[0], value=value)
    token = _points.set((*_points.get(), here))
    try:
        with CheckedLinearMap(probes) as linear_map:
            found = point.function._tangent(value, primals, nesting.build(probes), kwargs)
            try:
                pairs = zip(values, results.leaves_of(found), strict=True)
            except ValueError as error:
                raise ValueError(f"custom_jvp: the tangent of `{name}`: {error}") from None
            role = f"the tangent that the rule of `{name}` gives"
            tangents = [
                gradient_term(y, t, role) if is_float(y) and t is not None else None
                for y, t in pairs
            ]
    finally:
        _points.reset(token)
    if any(Form.CONSTANT in linear_map.form_of(tangent) for tangent in compact(tangents)):
        raise TypeError(
            f"custom_jvp: the rule of `{name}` is not linear in its tangents; write it as a sum "
            f"of products in Tigon's ops, with no test on a tangent"
        )
    return [*nesting.build(linear_map.transposed(tangents, weights))]


def custom_jvp(f: Callable[P, R]) -> CustomJVP[P, R]:
    """Give `f` a derivative of your own, in forward mode. Reverse mode and every order follow.

    The rule takes a tuple of the positional arguments, and one of their tangents, with None for
    what is not a float. It gets keyword arguments as they are. It must be linear in the tangents.

    >>> @custom_jvp
    ... def softplus(x):
    ...     return tigon.log1p(tigon.exp(x))
    >>> @softplus.defjvp
    ... def softplus_jvp(primals, tangents):
    ...     return softplus(*primals), tangents[0] * tigon.nn.sigmoid(primals[0])
    """
    if not callable(f):
        raise TypeError(f"custom_jvp: expected a function, got {type(f).__name__}")
    claim_package(getattr(f, "__module__", None))
    return CustomJVP(f)
