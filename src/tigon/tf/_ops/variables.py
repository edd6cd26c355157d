"""`tf.Variable`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core import variable
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike
from tigon.tf._checkpoint import restoring
from tigon.tf._ops import arrays
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.indexed_slices import IndexedSlices
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.signatures import PartialShape


class HashableReference:
    """Stands for one tensor or variable in a set, or as a key."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def deref(self) -> Any:
        """What it stands for."""
        return self._target

    def __hash__(self) -> int:
        return id(self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HashableReference) and other._target is self._target


class Variable(variable.Variable):
    """A variable whose dtype, unless it is given, is TensorFlow's default for the initial value.

    Keras's optimisers apply its `constraint` after each step.
    """

    __slots__ = ("constraint",)

    def __init__(
        self,
        initial_value: ArrayLike | Callable[[], ArrayLike],
        trainable: bool | None = None,
        *,
        name: str | None = None,
        dtype: DTypeLike | None = None,
        shape: PartialShape | None = None,
        constraint: Callable[..., Any] | None = None,
    ) -> None:
        value = convert_to_tensor(
            initial_value() if callable(initial_value) else initial_value, dtype
        )
        if shape is not None and TensorShape(shape) != value._shape:
            raise ValueError(
                f"a variable keeps its first shape, {value._shape}; `shape` is {shape}"
            )
        super().__init__(value, trainable=trainable is not False, name=f"{name or 'Variable'}:0")
        self.constraint = constraint
        restoring.note_new(self)

    def value(self) -> Tensor:
        """The current value. Later assignments do not change it."""
        if restoring.unused:
            restoring.will_use(self)
        return super().value()

    def read_value(self) -> Tensor:
        """The current value."""
        return self.value()

    def assign(
        self,
        value: ArrayLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable:
        """Replace the value with one of the same shape. The other arguments change nothing."""
        if restoring.unused:
            restoring.will_use(self)
        super().assign(value)
        return self

    def assign_add(
        self,
        delta: ArrayLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable:
        """Add to the value."""
        super().assign_add(delta)
        return self

    def assign_sub(
        self,
        delta: ArrayLike,
        use_locking: bool | None = None,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable:
        """Subtract from the value."""
        super().assign_sub(delta)
        return self

    def _scattered(self, scatter: Callable[..., Tensor], slices: IndexedSlices) -> Variable:
        if not isinstance(slices, IndexedSlices):
            raise TypeError(f"expected IndexedSlices, got {type(slices).__name__}")
        return self.assign(scatter(self, slices.indices[..., None], slices.values))

    def scatter_update(self, sparse_delta: IndexedSlices) -> Variable:
        """Replace these rows."""
        return self._scattered(arrays.tensor_scatter_nd_update, sparse_delta)

    def scatter_add(self, sparse_delta: IndexedSlices) -> Variable:
        """Add to these rows."""
        return self._scattered(arrays.tensor_scatter_nd_add, sparse_delta)

    def scatter_sub(self, sparse_delta: IndexedSlices) -> Variable:
        """Subtract from these rows."""
        return self._scattered(arrays.tensor_scatter_nd_sub, sparse_delta)

    def scatter_nd_update(self, indices: ArrayLike, updates: ArrayLike) -> Variable:
        """Replace the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_update(self, indices, updates))

    def scatter_nd_add(self, indices: ArrayLike, updates: ArrayLike) -> Variable:
        """Add to the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_add(self, indices, updates))

    def scatter_nd_sub(self, indices: ArrayLike, updates: ArrayLike) -> Variable:
        """Subtract from the slices at these coordinates."""
        return self.assign(arrays.tensor_scatter_nd_sub(self, indices, updates))

    def ref(self) -> HashableReference:
        """A key that stands for this variable."""
        return HashableReference(self)
