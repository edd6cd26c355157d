"""Whether a user's derivative rule is linear in its tangents or cotangents, and so has a transpose.

Each value has a *form*, which follows from those of its operands:

    where(x > 0, g, 0) / x        linear, with `x` a constant
    g + 1,  clip(g, -1, 1)        not linear
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Iterable, Sequence

from tigon.core.callee import invoke_p
from tigon.core.dispatch import Handler
from tigon.core.primitive import Attrs, Derivatives, Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import Symbol
from tigon.graph.control import cond_p, gradient_p, leading_inputs, while_p
from tigon.graph.ir import Function, Node, Value, const_p
from tigon.ops.base.linear import Linear
from tigon.ops.base.linear_map import LinearMap
from tigon.transforms.simplify.rewrites import uniform


class Form(enum.Flag):
    """How a value depends on the rule's arguments. A sum has the union of its terms' forms."""

    ZERO = 0
    CONSTANT = 1
    LINEAR = 2
    OTHER = CONSTANT | LINEAR


# By name, the ops that are linear in all their float operands together, and in each by itself.
_SUMS = frozenset(
    {"add", "subtract", "negative", "identity", "sum", "where", "concat", "scatter", "complex"}
    | {"mark_live", "restore_live"}
)
_PRODUCTS = frozenset({"multiply", "scale", "chain", "dot"})
_LINEAR_IN_ONE = {"divide": 0, "solve": 1, "recurrence": 1}
_BLIND = frozenset({"dim", "is_live"})  # They read no number.


def _union(forms: Iterable[Form]) -> Form:
    return functools.reduce(operator.or_, forms, Form.ZERO)


def _given(others: Iterable[Form], form: Form) -> Form:
    """The form of a result that has `form` if the other operands are constants."""
    return Form.OTHER if Form.LINEAR in _union(others) else form


def _of_op(
    primitive: Primitive, forms: Sequence[Form], types: Sequence[TensorType], result: TensorType
) -> Form:
    name = primitive.name
    if name in _BLIND:
        return Form.CONSTANT
    if not result.differentiable:
        return _given(forms, Form.CONSTANT)
    if name in _PRODUCTS:
        if Form.ZERO in forms:
            return Form.ZERO
        a, b = forms
        return b if a is Form.CONSTANT else _given([b], a)
    if name in _SUMS or isinstance(primitive, Linear):
        is_term = [type.differentiable for type in types]
    else:
        is_term = [position == _LINEAR_IN_ONE.get(name) for position in range(len(forms))]
    terms = [form for form, flag in zip(forms, is_term, strict=True) if flag]
    others = [form for form, flag in zip(forms, is_term, strict=True) if not flag]
    return _given(others, _union(terms) if terms else Form.CONSTANT)


class _Analysis:
    """The forms of a function's results. Recursion starts from zeros, and goes to a fixed point."""

    def __init__(self, takes_best_branch: bool = False) -> None:
        self._takes_best_branch = takes_best_branch
        self._open: dict[tuple[Function, tuple[Form, ...]], list[Form]] = {}

    def results(self, function: Function, params: Sequence[Form]) -> list[Form]:
        key = function, tuple(params)
        if not function.defined:
            return [_given(params, Form.CONSTANT)] * len(function.result_types)
        if key in self._open:
            return self._open[key]
        found = [Form.ZERO] * len(function.results)
        while self._open.get(key) != found:
            self._open[key] = found
            forms: dict[Value, Form] = dict(zip(function.params, params, strict=True))
            for node in function.nodes:
                outputs = self.node(node, [forms[x] for x in node.inputs])
                forms.update(zip(node.outputs, outputs, strict=True))
            found = [old | forms[y] for old, y in zip(found, function.results, strict=True)]
            if not function.is_recursive():
                break
        del self._open[key]
        return found

    def node(self, node: Node, forms: Sequence[Form]) -> Sequence[Form]:
        if node.primitive is const_p:
            return [Form.CONSTANT if node.attrs["value"].any() else Form.ZERO]
        if not node.functions:
            types = [x.type for x in node.inputs]
            return [_of_op(node.primitive, forms, types, y.type) for y in node.outputs]
        if node.primitive is gradient_p:
            count = len(node.functions[0].params)
            return [_given(forms[:count], _union(forms[count:]))] * len(node.outputs)
        args = list(forms[leading_inputs(node) :])
        if node.primitive is while_p:
            return self._loop(node.functions[0], forms[0], args)
        results = [self.results(function, args) for function in node.functions]
        branches: Iterable[Sequence[Form]] = zip(*results, strict=True)
        choice = forms[:1] if node.primitive is cond_p else ()
        if self._takes_best_branch:
            branches = ([x for x in each if x is not Form.OTHER] or each for each in branches)
        return [_given(choice, _union(each)) for each in branches]

    def _loop(self, body: Function, start: Form, args: list[Form]) -> Sequence[Form]:
        while True:
            go, *results = self.results(body, args)
            carried = list(map(operator.or_, results, args))
            if carried == args[: len(carried)]:
                return [_given([start, go], form) for form in carried]
            args[: len(carried)] = carried


def _forms_of_params(function: Function, count: int) -> list[Form]:
    return [
        Form.LINEAR if position < count and type.differentiable else Form.CONSTANT
        for position, type in enumerate(function.param_types)
    ]


def is_linear(function: Function, count: int, on_some_path: bool = False) -> bool:
    """Whether it is so in its first `count` parameters, as far as those are floats."""
    results = _Analysis(on_some_path).results(function, _forms_of_params(function, count))
    return Form.CONSTANT not in _union(results)


def first_nonlinear_branch(function: Function, count: int) -> Node | None:
    """The first `cond` on a constant that has a result which is not linear."""
    forms = dict(zip(function.params, _forms_of_params(function, count), strict=True))
    for node in function.nodes:
        given = [forms[x] for x in node.inputs]
        outputs = _Analysis().node(node, given)
        if node.primitive is cond_p and given[0] is Form.CONSTANT and Form.OTHER in outputs:
            return node
        forms.update(zip(node.outputs, outputs, strict=True))
    return None


class CheckedLinearMap(LinearMap):
    """A `LinearMap` that does not take the linearity of its block on trust."""

    def __init__(self, arguments: Derivatives) -> None:
        super().__init__(arguments)
        self._forms = {id(x): (x, Form.LINEAR) for x in arguments if x is not None}
        self._may_be_steered = False
        """Whether eager code has tested an argument, and so may have branched on it unseen."""

    def form_of(self, x: Tensor) -> Form:
        return Form.OTHER if self._may_be_steered else self._form(x)

    def _form(self, x: Tensor) -> Form:
        if id(x) in self._forms:
            return self._forms[id(x)][1]
        is_zero = uniform(x.value) == 0 if isinstance(x, Symbol) else not x._buffer.any()
        return Form.ZERO if is_zero else Form.CONSTANT

    def depends(self, x: Tensor) -> bool:
        return id(x) in self._forms and Form.LINEAR in self._forms[id(x)][1]

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = super()._apply(outer, primitive, inputs, attrs)
        if not any(map(self.depends, inputs)):
            return outputs
        # Eager code knows of zeros that staged code does not, so only a sum looks for them.
        is_sum = primitive is invoke_p or primitive.name in _SUMS
        forms = [self._form(x) if is_sum or self.depends(x) else Form.CONSTANT for x in inputs]
        if primitive is invoke_p:
            found = _Analysis().results(attrs["callee"].function, forms)
        else:
            types = [x.type for x in inputs]
            found = [_of_op(primitive, forms, types, y.type) for y in outputs]
        for y, form in zip(outputs, found, strict=True):
            self._forms[id(y)] = y, form
            is_test = form is Form.OTHER and not y.type.differentiable
            self._may_be_steered |= is_test and type(y) is Tensor
        return outputs
