"""`define_op`: an op from a NumPy function, a type rule and a derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tigon.autodiff.tape import GradientTape
from tigon.autodiff.watching import gradient_term
from tigon.core.dispatch import Handler, is_staging
from tigon.core.observers import Observer
from tigon.core.primitive import PRIMITIVES, Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.types import TensorSpec
from tigon.core.typing import ArrayLike
from tigon.core.variable import Variable
from tigon.ops.base.foreign import Foreign
from tigon.ops.base.shaping import zeros_like
from tigon.ops.base.structural_zeros import all_live, any_live, mark_live
from tigon.ops.surface.by_name import list_ops


class _SelfContained(Observer):
    """Keeps a user's rule from depending on anything but its operands.

    The rule may be traced long after its op was, when nothing can be captured or guarded. So a
    tensor from its closure becomes a constant, and reading a variable raises.
    """

    def __init__(self, name: str, operands: Sequence[Tensor]) -> None:
        super().__init__()
        self._name, self._operands = name, set(map(id, operands))

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if is_staging():
            inputs = [outer.constant(x._buffer) if self._is_outside(x) else x for x in inputs]
        return outer.apply(primitive, inputs, attrs)

    def _is_outside(self, x: Tensor) -> bool:
        return type(x) is Tensor and id(x) not in self._operands

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        raise TypeError(f"the `vjp` of {self._name} reads a variable; make that an input of the op")


class _UserOp(Foreign):
    def __init__(
        self,
        name: str,
        numpy: Callable[..., Any],
        result: Callable[..., Any],
        vjp: Callable[..., Any] | None,
    ) -> None:
        super().__init__(name, numpy, result)
        self._vjp = vjp

    def passes_derivative(self, index: int) -> bool:
        return True  # Even without a rule: asking for the derivative must raise, not give zero.

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        """Call the user's rule, and check what it gives."""
        if self._vjp is None:
            raise NotImplementedError(
                f"{self.name} has no derivative; give `define_op` a `vjp`, or put "
                f"`stop_gradient` around the op's inputs"
            )
        (cotangent,), role = cotangents, f"the result of the `vjp` of {self.name}"
        assert cotangent is not None
        operands = [all_live(cotangent), *op.outputs, *op.inputs]
        with _SelfContained(self.name, operands):
            terms = self._vjp(*operands, **op.attrs)
            terms = terms if isinstance(terms, tuple | list) else [terms]
            if len(terms) != len(op.inputs):
                raise ValueError(
                    f"the `vjp` of {self.name} must give a gradient or None for each of its "
                    f"{len(op.inputs)} inputs, got {len(terms)}"
                )
            live = any_live(cotangents)
            return [
                mark_live(live, gradient_term(x, term, role)) if want and term is not None else None
                for x, term, want in zip(op.inputs, terms, wanted, strict=True)
            ]

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        """Forward mode, from the reverse rule.

        That rule is linear in its cotangent, so its gradient at any cotangent is its transpose.
        """
        cotangent = zeros_like(op.outputs[0]) + 1
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(cotangent)
            terms = self.vjp(op, [cotangent], [tangent is not None for tangent in tangents])
        weights = [None if term is None else t for term, t in zip(terms, tangents, strict=True)]
        found = tape.gradient(list(terms), cotangent, weights, unconnected_gradients="zero")
        return [mark_live(any_live(tangents), found)]


def define_op(
    name: str,
    numpy: Callable[..., ArrayLike],
    result: Callable[..., TensorSpec],
    vjp: Callable[..., ArrayLike | Sequence[ArrayLike | None] | None] | None = None,
) -> Callable[..., Tensor]:
    """Make an op with one result, and return the function that applies it.

    That function takes the inputs by position, and hashable attributes by keyword. Each of the
    three rules gets the attributes by keyword too.

    `numpy(*arrays)` computes the result. It must be pure, and may be called from any thread. In a
    batch it is called for each member that reaches the op, and for no other.
    `result(*specs)` gives the result's `TensorSpec` from those of the inputs.
    `vjp(cotangent, result, *inputs)` gives a gradient or None for each input, using Tigon's ops
    and nothing that changes. Forward mode and higher derivatives follow from it.

    >>> erf = define_op("my_erf", scipy.special.erf, lambda x: x,
    ...                 lambda g, y, x: g * 2 / math.sqrt(math.pi) * tigon.exp(-x * x))
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"define_op: the name must be an identifier, got {name!r}")
    if (name in PRIMITIVES or name in list_ops()) and type(PRIMITIVES.get(name)) is not _UserOp:
        raise ValueError(f"define_op: {name!r} is the name of one of Tigon's own ops")
    for role, rule in (("numpy", numpy), ("result", result), ("vjp", vjp or numpy)):
        if not callable(rule):
            raise TypeError(f"define_op: `{role}` must be a function, got {type(rule).__name__}")
    return _UserOp(name, numpy, result, vjp).function
