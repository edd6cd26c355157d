"""`tf.SparseTensor`: the coordinates of some elements, and their values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tigon.core.dtypes import Array, float32, int64
from tigon.core.tensor import Tensor
from tigon.tf._host.composite import Composite
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import convert_to_tensor, sizes
from tigon.tf._ops.host import require_host
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.specs import TypeSpec
from tigon.tf._ops.string_tensors import blank


class SparseTensorValue(NamedTuple):
    """A sparse tensor as NumPy arrays."""

    indices: Array
    values: Array
    dense_shape: Array


class SparseTensor(Composite):
    """A tensor of `dense_shape` that has `values` at `indices`, and zeros elsewhere."""

    _how_to_densify = "`tf.sparse.to_dense`"

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        require_host()
        self.indices = convert_to_tensor(indices, int64)
        self.values = convert_to_tensor(values)
        self.dense_shape = convert_to_tensor(sizes(dense_shape), int64)
        wanted = (*self.values._shape, *self.dense_shape._shape)
        if self.values.ndim != 1 or self.dense_shape.ndim != 1 or self.indices._shape != wanted:
            raise ValueError(
                "SparseTensor: expected shapes of [n, rank], [n] and [rank], got "
                f"{self.indices._shape}, {self.values._shape} and {self.dense_shape._shape}"
            )

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        """`dense_shape`, as a TensorShape."""
        return TensorShape(self.dense_shape)

    def with_values(self, new_values: Any) -> SparseTensor:
        """Other values in the same places."""
        return SparseTensor(self.indices, new_values, self.dense_shape)

    def _at_values(self, dense: Any) -> Tensor:
        whole = arrays.broadcast_to(convert_to_tensor(dense, self.dtype), self.dense_shape)
        return arrays.gather_nd(whole, self.indices)

    def __mul__(self, dense: Any) -> SparseTensor:
        return self.with_values(self.values * self._at_values(dense))

    def __truediv__(self, dense: Any) -> SparseTensor:
        return self.with_values(self.values / self._at_values(dense))

    def __repr__(self) -> str:
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"

    def _as_numpy(self) -> SparseTensorValue:
        return SparseTensorValue(
            self.indices.numpy(), self.values.numpy(), self.dense_shape.numpy()
        )

    def _rows(self) -> list[Any]:
        indices, (count, *inner) = self.indices._numpy(), self.shape
        order = np.argsort(indices[:, 0], kind="stable")
        groups = np.split(order, np.searchsorted(indices[order, 0], np.arange(1, count)))
        return [SparseTensor(indices[g, 1:], self.values[g], inner) for g in groups[:count]]

    @classmethod
    def _stacked(cls, rows: Sequence[Any]) -> SparseTensor:
        indices = [np.insert(row.indices._numpy(), 0, n, 1) for n, row in enumerate(rows)]
        largest = np.max([row.shape for row in rows], 0).astype(int64)
        values = arrays.concat([row.values for row in rows], 0)
        return cls(np.concatenate(indices), values, [len(rows), *largest])

    def _spec(self) -> SparseTensorSpec:
        return SparseTensorSpec(self.shape, self.dtype)


class SparseTensorSpec(TypeSpec):
    """Describes a sparse tensor."""

    value_type = SparseTensor

    def __init__(self, shape: Any = None, dtype: Any = float32) -> None:
        super().__init__(shape, dtype)

    def _example(self, size: int) -> SparseTensor:
        dims = [size if dim is None else dim for dim in self.shape]
        count = min(size, int(np.prod(dims)))
        indices = np.transpose(np.unravel_index(np.arange(count), dims))
        return SparseTensor(indices, blank([count], self.dtype), dims)
