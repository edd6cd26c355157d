"""The op that gives some values a gradient of the user's choosing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tigon.core.dispatch import apply
from tigon.core.portable import Portable, expect
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor, wrap
from tigon.core.type_rules import (
    check_attribute,
    is_index,
)
from tigon.core.types import TensorType


class Rule(ABC):
    """The derivatives of a `custom` op. Tangents and wanted flags are those of its dependencies."""

    @abstractmethod
    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives: ...

    @abstractmethod
    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives: ...

    def has_forward_mode(self, count: int) -> bool:
        """Whether `jvp` is known to work, for an op with so many values."""
        return False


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
        count = op.attrs["count"]
        if all(tangent is None for tangent in tangents[count:]):
            return [None] * count
        rule: Rule = op.attrs["rule"]
        return rule.jvp(op, tangents[count:])

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        count = op.attrs["count"]
        if not any(wanted[count:]):
            return [None] * len(wanted)
        return [*[None] * count, *op.attrs["rule"].vjp(op, cotangents, wanted[count:])]


def _infer_custom(*types: TensorType, count: int, name: str, rule: Rule) -> Sequence[TensorType]:
    check_attribute("custom", "count", is_index(count, len(types) + 1))
    check_attribute("custom", "name", isinstance(name, str))
    check_attribute("custom", "rule", isinstance(rule, Rule))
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


class NoGradientRule(Rule, Portable, tag="no_gradient"):
    """The rule of values that must not be differentiated."""

    def __init__(self, name: str, cause: str) -> None:
        self._reason = expect("a gradient rule", (name, cause), tuple, str)

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        raise self._error()

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        raise self._error()

    def _error(self) -> Exception:
        name, cause = self._reason
        return NotImplementedError(
            f"cannot differentiate the custom gradient of `{name}`: {cause}; "
            f"give it a true derivative with `tigon.custom_jvp`"
        )

    def fields(self) -> Sequence[Any]:
        return list(self._reason)


def has_forward_mode(primitive: Primitive, attrs: Attrs) -> bool:
    """Whether the op is known to have a forward rule, as all have but some custom gradients."""
    return primitive is not custom_p or attrs["rule"].has_forward_mode(attrs["count"])
