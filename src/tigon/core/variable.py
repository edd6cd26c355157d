"""The one mutable thing: a holder of a tensor whose dtype and shape never change."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, ClassVar

from tigon.core.claims import atomically
from tigon.core.dispatch import EAGER, chain, open_derivatives
from tigon.core.dtypes import Array
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.typing import ArrayLike, DTypeLike


class Variable(ArrayMethods):
    """Mutable state, such as a model's weights. It can stand wherever a tensor can.

    Tapes watch a trainable variable without being asked. No gradient flows through an assignment.
    """

    __slots__ = ("__weakref__", "_value", "name", "trainable")
    _value: Tensor

    _is_shared: ClassVar[bool] = True
    """Whether all threads see one value, and so must take turns to update it."""

    # Supplied by `tigon.ops.surface.methods`, like the operators.
    _initial: ClassVar[Callable[[Any, Any], Tensor]]
    _identity: ClassVar[Callable[[Tensor], Tensor]]
    _assignable: ClassVar[Callable[[Variable, Any], Tensor]]

    def __init__(
        self,
        value: ArrayLike,
        dtype: DTypeLike | None = None,
        *,
        trainable: bool = True,
        name: str | None = None,
    ) -> None:
        self.trainable, self.name = trainable, name
        chain.get().create(self, Variable._initial(value, dtype))

    @property
    def type(self) -> TensorType:
        return self._value.type

    def value(self) -> Tensor:
        """The current value. Later assignments do not change it."""
        handler = chain.get()
        value = handler.read(self)
        # A tensor of its own: to a tape that starts later, this read is a constant.
        is_unseen = handler is EAGER and not open_derivatives
        return wrap(value._buffer) if is_unseen else Variable._identity(value)

    def numpy(self) -> Array:
        """The current value, as a read-only NumPy array."""
        return self.value()._numpy()

    _numpy = numpy

    def assign(self, value: ArrayLike) -> Variable:
        """Replace the value with one of the same shape."""
        return atomically(Variable._write, Variable._to_claim, self, value)

    def assign_add(self, delta: ArrayLike) -> Variable:
        """Add to the value, in one step as far as other threads can tell."""
        return atomically(Variable._update, Variable._to_claim, self, operator.add, delta)

    def assign_sub(self, delta: ArrayLike) -> Variable:
        """Subtract from the value, in one step as far as other threads can tell."""
        return atomically(Variable._update, Variable._to_claim, self, operator.sub, delta)

    def _update(self, operation: Callable[[Any, Any], Any], delta: ArrayLike) -> Variable:
        return self._write(operation(self, delta))

    def _write(self, value: ArrayLike) -> Variable:
        chain.get().write(self, self._assignable(value))
        return self

    def _to_claim(self, *_: object) -> list[Variable]:
        """A trace only records an update, and so claims nothing."""
        return [self] if self._is_shared and chain.get().base is EAGER else []
