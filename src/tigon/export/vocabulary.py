"""The part of the IR that a saved file may hold: what tracing makes, and nothing of the passes.

Whether a node is well typed is for its primitive's type rule to say. But some well-typed nodes are
safe only as the compiler's passes arrange them: stacks, and ops that have taken on the axes of a
batch. And an attribute may be any Python object in memory, but only one of a few kinds in a file.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tigon.core.dtypes import bool_, int64
from tigon.core.primitive import Primitive
from tigon.core.type_rules import check_attribute, check_operands, check_shapes, may_agree
from tigon.core.types import TensorType
from tigon.formats.tensors import MAX_ELEMENTS
from tigon.graph.ir import Node
from tigon.ops.base.custom_gradient import NoGradientRule
from tigon.staging.api.custom_rules import TracedRule
from tigon.staging.control.raising import Raise
from tigon.staging.values.output import Output

_NAMES = """
    absolute add any arccos arccosh arcsin arcsinh arctan arctan2 arctanh argsort assigned batch
    bitwise_and bitwise_or bitwise_xor broadcast call ceil check cholesky cofactors complete_basis
    complete_singular_basis
    complex concat cond const convert copysign cos cosh cumulative_prod cumulative_sum custom det
    digamma dim divide dot draw effect eig eigh eigvalsh equal erf erfc erfinv exp expm1 floor
    floor_divide fourier gamma_slope gather gradient hypot identity imag invert iota left_shift less
    less_equal lgamma log log10 log1p log2 logaddexp logistic loosen max maximum min minimum
    multiply negative nextafter nonzero not_equal pad pinv power prod qr recurrence remainder
    reshape right_shift rint scale scatter searchsorted sign sin sinh slice slogdet solve sort sqrt
    stop_gradient subtract sum svd svdvals tan tanh threefry transpose trunc where while zeta
    chain is_live mark_live restore_live ndtri
"""
OPS = frozenset(_NAMES.split())


def check_op(primitive: Primitive) -> None:
    if primitive.name not in OPS:
        raise ValueError("this op is the compiler's own, and cannot be in a file")


def check_as_traced(node: Node) -> None:
    """Raise TypeError or ValueError for a well-typed node that tracing does not make."""
    if (restriction := _RESTRICTIONS.get(node.primitive.name)) is not None:
        restriction(node, [value.type for value in node.inputs])


def _assigned(node: Node, types: Sequence[TensorType]) -> None:
    new, old = types
    check_shapes("assigned", may_agree(new.shape, old.shape), new, old)


def _check(node: Node, types: Sequence[TensorType]) -> None:
    check_attribute("check", "error", isinstance(node.attrs["error"], Exception))


def _cond(node: Node, types: Sequence[TensorType]) -> None:
    check_operands("cond", types[0].dtype in (bool_, int64), types[0])


def _custom(node: Node, types: Sequence[TensorType]) -> None:
    rule, count = node.attrs["rule"], node.attrs["count"]
    is_traced = isinstance(rule, TracedRule) and _fits(rule, types[:count], types[count:])
    check_attribute("custom", "rule", is_traced or isinstance(rule, NoGradientRule))


def _fits(
    rule: TracedRule, values: Sequence[TensorType], dependencies: Sequence[TensorType]
) -> bool:
    """Whether the rule takes cotangents for the values, and gives terms for the dependencies."""
    takes, gives = rule.function.param_types, rule.function.result_types
    captured = len(takes) - len(values)
    if min(captured, rule.uncovered) < 0:
        return False
    if len(rule.given) + rule.uncovered + captured != len(dependencies):
        return False
    if list(takes) != [*values, *dependencies[len(dependencies) - captured :]]:
        return False
    sources = [x for x, given in zip(dependencies, rule.given, strict=False) if given]
    return len(sources) == len(gives) and all(
        source.dtype == term.dtype and may_agree(source.shape, term.shape)
        for source, term in zip(sources, gives, strict=True)
    )


def _draw(node: Node, types: Sequence[TensorType]) -> None:
    key = types[0]
    check_operands("draw", not key.shape, *types)


def _effect(node: Node, types: Sequence[TensorType]) -> None:
    (mask, *values), action = types, node.attrs["action"]
    check_operands("effect", not mask.shape, *types)
    check_attribute("effect", "action", isinstance(action, Output | Raise) and action.takes(values))


def _searchsorted(node: Node, types: Sequence[TensorType]) -> None:
    table = types[0]
    check_operands("searchsorted", len(table.shape) == 1, *types)


def _window(node: Node, types: Sequence[TensorType]) -> None:
    """Compiled code works out where a window ends in 64 bits, which must not overflow."""
    op, start = node.primitive.name, node.attrs["sizes"][0] or 0
    check_attribute(op, "sizes", abs(start) <= MAX_ELEMENTS)
    check_attribute(op, "step", abs(node.attrs["step"]) <= MAX_ELEMENTS)


_RESTRICTIONS: dict[str, Callable[[Node, Sequence[TensorType]], None]] = {
    "assigned": _assigned,
    "check": _check,
    "cond": _cond,
    "custom": _custom,
    "draw": _draw,
    "effect": _effect,
    "pad": _window,
    "searchsorted": _searchsorted,
    "slice": _window,
}
