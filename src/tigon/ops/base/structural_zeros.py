"""Tells the zeros of a derivative that nothing flows through from those that arithmetic made.

A *structural* zero belongs to the side that `where` does not choose, an untaken branch or an unused
value. Times an infinite slope it stays zero. Any other zero then gives NaN, since the true
derivative may be anything: that of `sqrt(x)**2` at 0 is 1.

In a tangent or a cotangent, -0.0 is the structural zero, and every other element is *live*. A
complex number goes by its real part. Moving and adding elements keeps the two apart, since only
-0.0 + -0.0 is -0.0. A rule that does anything else says which elements of its result are live:

    dx = mark_live(is_live(dy), dy * cos(x))

Users never see the difference. What they give and what they get passes through `all_live`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core.dispatch import apply_one, chain
from tigon.core.dtypes import Array, DType, bool_
from tigon.core.primitive import Derivatives, Members, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.core.type_rules import check_dtypes, check_operands
from tigon.core.types import TensorType, broadcast_shapes

STRUCTURAL_ZERO = -0.0

_BITS = {size: np.array(STRUCTURAL_ZERO, f"f{size}").view(f"u{size}") for size in (4, 8)}
_SIGN_BYTES = _BITS[4].tobytes()  # Also half of the bytes of a double that is -0.0.
_MAX_COUNTED_SIZE = 512  # NumPy counts floats one by one, but starts sooner than it compares.
_EVERYWHERE = np.array(True)


def live_elements(derivative: Array) -> Any:
    bits = _BITS[(part := derivative.real).itemsize]
    return part.view(bits.dtype) != bits


def _infer_is_live(derivative: TensorType, /) -> TensorType:
    check_dtypes("is_live", "fc", derivative)
    return TensorType(bool_, derivative.shape)


is_live_p = Primitive(
    "is_live",
    infer=_infer_is_live,
    numpy=live_elements,
    batch=lambda members, batched, derivative: is_live(derivative),
)


class Marking(Primitive):
    """Takes a mask, and numbers of at least its shape. Those in the mask become live."""

    def __init__(self, name: str, outside: Callable[[Array], Any]) -> None:
        def mark(live: Array, x: Array) -> Array:
            return x + 0 if not live.ndim and live else np.where(live, x + 0, outside(x))

        super().__init__(name, infer=self._result_type, numpy=mark, batch=self._batch)

    def _result_type(self, live: TensorType, x: TensorType, /) -> TensorType:
        check_operands(self.name, live.dtype == bool_ and x.differentiable, live, x)
        return TensorType(x.dtype, broadcast_shapes(self.name, [live, x]))

    def _batch(self, members: Members, batched: Sequence[bool], live: Tensor, x: Tensor) -> Tensor:
        if not batched[0] and live.ndim:
            live = live.reshape((*live._shape, 1))
        return apply_one(self, live, x if batched[1] else members.spread(x))

    def passes_derivative(self, index: int) -> bool:
        return index == 1

    def vjp_reads(self, active: tuple[bool, ...]) -> tuple[int]:
        return (0,)

    def _passed(self, live: Tensor, derivative: Tensor | None) -> Tensor:
        assert derivative is not None
        if self is restore_live_p:
            return derivative
        return apply_one(self, live & is_live(derivative), derivative)

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return [self._passed(op.inputs[0], tangents[1])]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        return [None, self._passed(op.inputs[0], cotangents[0])]


mark_live_p = Marking("mark_live", lambda x: STRUCTURAL_ZERO)
# For numbers that are zero outside the mask already. It changes nothing but the signs of zeros, so
# it can be dropped where nothing looks at those.
restore_live_p = Marking("restore_live", lambda x: -(x + 0))


def is_live(derivative: Tensor) -> Tensor:
    return apply_one(is_live_p, derivative)


def mark_live(live: Tensor, x: Tensor) -> Tensor:
    """`x` where it is live, and structural zeros elsewhere, whatever `x` holds there."""
    return apply_one(mark_live_p, live, x)


def restore_live(live: Tensor, x: Tensor) -> Tensor:
    """As `mark_live`, for an `x` that is zero where it is not live."""
    return apply_one(restore_live_p, live, x)


def has_no_zeros(x: Tensor) -> bool:
    """Whether that is plain to see, so that eager code can skip the marking."""
    if type(x) is not Tensor:
        return False
    part = x._buffer.real
    if part.size > _MAX_COUNTED_SIZE:
        return not (part == 0).any()
    return 0 < int(np.count_nonzero(part)) == part.size


def all_live(x: Tensor) -> Tensor:
    """`x` without structural zeros: for a derivative that comes from the user, or goes there."""
    if type(x) is Tensor and (array := x._buffer).size <= _MAX_COUNTED_SIZE:
        # Every eager gradient comes this way, and no call of NumPy's is as quick as this search.
        is_live_already = array.tobytes().find(_SIGN_BYTES) < 0
    else:
        is_live_already = has_no_zeros(x)
    return x if is_live_already else restore_live(chain.get().constant(_EVERYWHERE), x)


def any_live(derivatives: Derivatives) -> Tensor:
    """Whether any element of any of them is live."""
    first, *others = (is_live(x).any() for x in derivatives if x is not None)
    for other in others:
        first |= other
    found: Tensor = first
    return found


def structural_zero(dtype: DType) -> Tensor:
    return chain.get().constant(np.array(STRUCTURAL_ZERO, dtype))


def sum_derivative(derivative: Tensor, axes: int | tuple[int, ...]) -> Tensor:
    """A sum that is structural where all its terms are. `sum` starts from 0.0, which is live."""
    if not derivative.type.differentiable:  # A batch sums counts too.
        return derivative.sum(axis=axes, dtype=derivative.dtype)
    total: Tensor = derivative.sum(axis=axes)
    if total is derivative or has_no_zeros(total):
        return total
    return restore_live(is_live(derivative).any(axis=axes), total)
