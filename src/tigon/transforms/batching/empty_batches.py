"""Gives the results of a batch with no members the shapes that a member would have given.

A run-time dimension of a result is otherwise learnt from the members. When there are none, the
compiled code calls Python, which specialises the body for the shapes of the arguments. If a size
depends on data, all the run-time dimensions are zero.

    y = batch[f](xs)        =>      y = batch[f](xs)
                                    dims = result_dims[f](xs.shape[1:]) if empty else y.shape[1:]
                                    y = reshape(y, (len(xs), *dims))
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, int64
from tigon.core.primitive import PRIMITIVES, Primitive, RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.ir import Function, Node, all_nodes
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import conform, reshape
from tigon.transforms.replay import Flags, Rewriter, chosen, scattered


def with_shapes_when_empty(function: Function) -> Function:
    if not any(map(_may_lose_shapes, all_nodes(function))):
        return function
    return _Shaper(inner=_Shaper()).function(function)


def _may_lose_shapes(node: Node) -> bool:
    """Whether it is a batch that may be empty, and has a result of run-time size."""
    if node.primitive is not control.batch_p:
        return False
    size = chosen(node.inputs, node.attrs["mapped"])[0].type.shape[0]
    return not size and any(type.size is None for type in node.functions[0].result_types)


class _Shaper(Rewriter):
    """The pass. `inner` rewrites the bodies of batches, and has no `inner` itself.

    Only an outermost batch tells Python the values of its shared integer scalars, which may be
    sizes. Inside another batch, they may differ between the outer members.
    """

    def __init__(self, inner: _Shaper | None = None) -> None:
        super().__init__()
        self._inner = inner

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Emit a batch, then reshape its results to dimensions that hold even if it is empty."""
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        outputs = Rewriter.node(self._inner or self, node, inputs)
        if not _may_lose_shapes(node):
            return outputs
        (body,), mapped, summed = node.functions, node.attrs["mapped"], node.attrs["summed"]
        size = chosen(inputs, mapped)[0]._shape[0]
        by_value = tuple(
            bool(self._inner) and not (flag or x.type.shape or x.type.differentiable)
            for x, flag in zip(inputs, mapped, strict=True)
        )

        def from_members() -> list[Tensor]:
            pairs = zip(outputs, summed, strict=True)
            shapes = [y._shape if is_summed else y._shape[1:] for y, is_summed in pairs]
            return [asarray(dim) for shape in shapes for dim in shape]

        def from_arguments() -> list[Tensor]:
            pairs = zip(inputs, mapped, strict=True)
            shapes = [x._shape[1:] if is_mapped else x._shape for x, is_mapped in pairs]
            operands = [
                *[asarray(dim) for shape in shapes for dim in shape],
                *chosen(inputs, by_value),
            ]
            return list(apply_one(_result_dims_p, *operands, body=body, by_value=by_value))

        dims = iter(control.cond(asarray(size == 0), [from_members, from_arguments]))

        def shaped(y: Tensor, type: TensorType, is_summed: bool) -> Tensor:
            own: list[Dim] = [next(dims) for _ in type.shape]
            if is_summed or type.size is not None:  # `batch_vjp` shapes the sums itself.
                return y
            return conform(reshape(y, [size, *own]), y.type.shape)

        return list(map(shaped, outputs, body.result_types, summed))


def _infer(*operands: TensorType, body: Function, by_value: Flags) -> TensorType:
    return TensorType(int64, (sum(len(type.shape) for type in body.result_types),))


def _result_dims(*operands: Array, body: Function, by_value: Flags) -> Array:
    from tigon.transforms.specialise import result_shapes  # Most programs never need it.

    rest = iter(operands)
    types = [t.with_shape([int(next(rest)) for _ in t.shape]) for t in body.param_types]
    shapes = result_shapes(body, types, scattered(rest, by_value))
    return np.array([dim for shape in shapes for dim in shape], int64)


def _batch(*operands: object, **attrs: object) -> Tensor:
    raise RaggedError


# Takes the dimensions of each argument of `body`, then the arguments that are flagged `by_value`.
_result_dims_p = Primitive("result_dims", infer=_infer, numpy=_result_dims, batch=_batch)
_result_dims_p.foreign = True
del PRIMITIVES["result_dims"]  # Only back ends see it.
