"""`tf.sparse`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import convert_to_tensor, sizes
from tigon.tf._ops.host import host_op
from tigon.tf._ops.string_tensors import empty_value
from tigon.tf.errors import InvalidArgumentError


def _places(x: SparseTensor) -> Any:
    """The position of each value in the flattened tensor."""
    try:
        return np.ravel_multi_index(tuple(x.indices._numpy().T), x.shape)
    except ValueError:
        raise InvalidArgumentError(f"an index is outside the shape {x.shape}") from None


@host_op
def from_dense(tensor: Any, name: str | None = None) -> SparseTensor:
    """The elements that are not zero or empty."""
    dense = convert_to_tensor(tensor)
    indices = np.argwhere(dense._numpy() != empty_value(dense.dtype))
    return SparseTensor(indices, dense[tuple(indices.T)], dense._shape)


@host_op
def to_dense(
    sp_input: SparseTensor,
    default_value: Any = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """A dense tensor, with `default_value` where there is no value."""
    if validate_indices and (np.diff(_places(sp_input)) <= 0).any():
        raise InvalidArgumentError("to_dense: an index is repeated or out of order; see `reorder`")
    default = empty_value(sp_input.dtype) if default_value is None else default_value
    background = arrays.fill(sp_input.shape, convert_to_tensor(default, sp_input.dtype))
    return arrays.tensor_scatter_nd_update(background, sp_input.indices, sp_input.values)


@host_op
def reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same tensor, with its indices in row-major order."""
    order = np.lexsort(sp_input.indices._numpy().T[::-1])
    return SparseTensor(sp_input.indices[order], sp_input.values[order], sp_input.dense_shape)


@host_op
def reshape(sp_input: SparseTensor, shape: Any, name: str | None = None) -> SparseTensor:
    """The same elements in a new shape."""
    dims = np.broadcast_to(False, sp_input.shape).reshape(sizes(shape)).shape
    return SparseTensor(
        np.stack(np.unravel_index(_places(sp_input), dims), 1), sp_input.values, dims
    )


@host_op
def expand_dims(sp_input: SparseTensor, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Insert an axis of size 1; by default, last."""
    place = range(len(sp_input.shape) + 1)[-1 if axis is None else axis]
    indices = np.insert(sp_input.indices._numpy(), place, 0, 1)
    return SparseTensor(indices, sp_input.values, np.insert(sp_input.shape, place, 1))


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """`op` on the values of the sparse arguments, which must have the same indices."""
    first, *others = [x for x in (*args, *kwargs.values()) if isinstance(x, SparseTensor)]
    if not all(np.array_equal(x.indices._numpy(), first.indices._numpy()) for x in others):
        raise InvalidArgumentError("map_values: the sparse tensors have different indices")

    def values(x: Any) -> Any:
        return x.values if isinstance(x, SparseTensor) else x

    return first.with_values(op(*map(values, args), **{k: values(x) for k, x in kwargs.items()}))


@host_op
def sparse_dense_matmul(sp_a: SparseTensor, b: Any, *, name: str | None = None) -> Tensor:
    """The product of a sparse matrix and a dense one."""
    dense, (rows, columns) = convert_to_tensor(b, sp_a.dtype), sp_a.indices._numpy().T
    if dense.ndim != 2 or dense._shape[0] != sp_a.shape[1]:
        raise InvalidArgumentError(f"cannot multiply the shapes {sp_a.shape} and {dense._shape}")
    terms = sp_a.values[:, None] * arrays.gather(dense, columns)
    return arrays.scatter_nd(tg.asarray(rows[:, None]), terms, [sp_a.shape[0], dense._shape[1]])


__all__ = [
    "SparseTensor",
    "expand_dims",
    "from_dense",
    "map_values",
    "reorder",
    "reshape",
    "sparse_dense_matmul",
    "to_dense",
]
