"""The op that gives some values a gradient of the user's choosing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tigon.core.dispatch import apply
from tigon.core.portable import Portable, expect
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor, wrap
from tigon.core.type_rules import (
    check_attribute,
    is_index,
)
from tigon.core.types import TensorType
from tigon.ops.base.shaping import zeros_like
from tigon.ops.base.structural_zeros import all_live, any_live, mark_live

Rule: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Sequence[bool]], Derivatives]
"""From the cotangents, the dependencies and which of them are wanted, to a term for each."""


class _Custom(Primitive):
    """`custom(*values, *dependencies)` gives the first `count` inputs back.

    No derivative passes from them to what they were computed from: it goes to the dependencies, by
    the `rule`. In the IR this is the `custom` node, which `reverse` removes.
    """

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        return [wrap(value._buffer) for value in inputs[: attrs["count"]]]

    def passes_derivative(self, index: int) -> bool:
        return True

    def vjp_reads(self, active: tuple[bool, ...]) -> tuple[()]:
        return ()  # Eagerly, the rule's closure holds what it needs.

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        raise NotImplementedError(
            f"`{op.attrs['name']}` has a custom gradient, and so has no derivative in forward "
            f"mode; use reverse mode, or give it a true derivative with `tigon.define_op`"
        )

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        count = op.attrs["count"]
        if not any(wanted[count:]):
            return [None] * len(wanted)
        pairs = zip(cotangents, op.inputs, strict=False)
        weights = [zeros_like(y) if weight is None else all_live(weight) for weight, y in pairs]
        terms, live = (
            op.attrs["rule"](weights, op.inputs[count:], wanted[count:]),
            any_live(cotangents),
        )
        return [*[None] * count, *[None if x is None else mark_live(live, x) for x in terms]]


def _infer_custom(*types: TensorType, count: int, name: str, rule: Rule) -> Sequence[TensorType]:
    check_attribute("custom", "count", is_index(count, len(types) + 1))
    check_attribute("custom", "name", isinstance(name, str))
    check_attribute("custom", "rule", callable(rule))
    return types[:count]


custom_p = _Custom("custom", infer=_infer_custom, multiple_results=True)


def with_gradient(
    name: str, values: Sequence[Tensor], dependencies: Sequence[Tensor], rule: Rule
) -> Sequence[Tensor]:
    attrs = {"count": len(values), "name": name, "rule": rule}
    return apply(custom_p, [*values, *dependencies], attrs)


def without_gradient(
    name: str, values: Sequence[Tensor], dependencies: Sequence[Tensor], cause: str
) -> Sequence[Tensor]:
    """The values, for use in a gradient. Differentiating them in turn raises."""
    return with_gradient(name, values, [*values, *dependencies], NoGradientRule(name, cause))


class NoGradientRule(Portable, tag="no_gradient"):
    """The rule of values that must not be differentiated."""

    def __init__(self, name: str, cause: str) -> None:
        self._reason = expect("a gradient rule", (name, cause), tuple, str)

    def __call__(self, *_: object) -> Derivatives:
        raise no_second_derivative(*self._reason)

    def fields(self) -> Sequence[Any]:
        return list(self._reason)


def no_second_derivative(name: str, cause: str) -> Exception:
    return NotImplementedError(
        f"cannot differentiate the custom gradient of `{name}`: {cause}; "
        f"give it a true derivative with `tigon.define_op`"
    )
