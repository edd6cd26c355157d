"""Values that nothing reads: what a branch gives for a name that only the other branch assigns."""

from __future__ import annotations

from tigon.core.dispatch import apply_one
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.ops.array.creation import zeros
from tigon.ops.base.shaping import conform, loosen_p


def placeholder(type: TensorType) -> Tensor:
    """Zeros of this type. A run-time dimension is zero, but any other size would do as well."""
    value = conform(zeros([dim or 0 for dim in type.shape], type.dtype), type.shape)
    # A `loosen` of no axes changes nothing. It marks the value for `makes_placeholder`, since a
    # user's own empty tensor must keep its size.
    return apply_one(loosen_p, value, axes=()) if type.size is None else value


def makes_placeholder(node: Node) -> bool:
    return node.primitive is loosen_p and not node.attrs["axes"]
