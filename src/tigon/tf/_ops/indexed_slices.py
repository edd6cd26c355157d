"""`tf.IndexedSlices`: the gradient of a table of which only rows were looked up."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

import tigon as tg
from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, ShapeLike
from tigon.tf._ops.conversion import convert_to_tensor, sizes


@dataclass(init=False, repr=False, eq=False)
class IndexedSlices:
    """Rows of `values` that are to be added up at their `indices`, which may repeat.

    Optimisers and clipping work on the values, as in TensorFlow. Anywhere else it stands for the
    dense tensor.
    """

    values: Tensor
    indices: Tensor
    _rows: Tensor | None
    """Empty, and as long as the table. Unlike a number, its length stays static when staged."""

    __array_priority__ = 200

    def __init__(
        self, values: ArrayLike, indices: ArrayLike, dense_shape: ShapeLike | None = None
    ) -> None:
        rows = None if dense_shape is None else tg.zeros([sizes(dense_shape)[0], 0], tg.bool)
        vars(self).update(
            values=convert_to_tensor(values), indices=convert_to_tensor(indices), _rows=rows
        )

    def _with_values(self, values: Tensor) -> IndexedSlices:
        slices = object.__new__(IndexedSlices)
        vars(slices).update(vars(self), values=values)
        return slices

    @property
    def _shape(self) -> tuple[Any, ...]:
        if self._rows is None:
            raise ValueError("these IndexedSlices were given no `dense_shape`")
        return self._rows._shape[0], *self.values._shape[self.indices.ndim :]

    @property
    def dense_shape(self) -> Tensor | None:
        """The shape of the table."""
        return None if self._rows is None else tg.asarray(list(self._shape), tg.int32)

    @property
    def shape(self) -> Any:
        """That of the dense tensor."""
        return tg.broadcast_to(False, self._shape).shape

    @property
    def dtype(self) -> Any:
        """That of the values."""
        return self.values.dtype

    def __tigon_tensor__(self) -> Tensor:
        dense: Tensor = tg.zeros(self._shape, self.dtype).at[self.indices].add(self.values)
        return dense

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.__tigon_tensor__(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"IndexedSlices have no attribute {name!r}", name=name)
        return getattr(self.__tigon_tensor__(), name)

    def __neg__(self) -> IndexedSlices:
        return self._with_values(-self.values)

    def __repr__(self) -> str:
        return f"IndexedSlices(values={self.values!r}, indices={self.indices!r})"


def densified(x: Any) -> Any:
    return x.__tigon_tensor__() if isinstance(x, IndexedSlices) else x


def dense_leaves(nest: Any) -> Any:
    if nest is None or isinstance(nest, Tensor):
        return nest
    leaves, structure = tree.flatten(nest, lambda x: isinstance(x, IndexedSlices))
    return structure.build(map(densified, leaves))


def values_of(x: Any) -> Any:
    return x.values if isinstance(x, IndexedSlices) else x


def with_values(x: Any, values: Tensor) -> Tensor:
    """IndexedSlices like `x` with these values; or if `x` is anything else, just the values."""
    return cast(Tensor, x._with_values(values)) if isinstance(x, IndexedSlices) else values


def _add_operators() -> None:
    def plain(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *operands: function(*map(densified, operands))

    def reflected(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda x, other: function(other, densified(x))

    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
    for name in (*arithmetic, "eq", "ne", "lt", "le", "gt", "ge", "abs", "pos", "getitem"):
        setattr(IndexedSlices, f"__{name}__", plain(getattr(operator, name)))
    for name in arithmetic:
        setattr(IndexedSlices, f"__r{name}__", reflected(getattr(operator, name)))
    for builtin in (len, iter):
        setattr(IndexedSlices, f"__{builtin.__name__}__", plain(builtin))


_add_operators()
