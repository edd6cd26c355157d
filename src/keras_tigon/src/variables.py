"""Keras's variables, which are Tigon's too: tapes watch them, and staged functions take them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from keras.src.backend.common import variables
from keras.src.backend.common.stateless_scope import get_stateless_scope

import tigon as tg
from keras_tigon.src.tensors import as_dtype, convert_to_tensor
from tigon import Tensor
from tigon.core.claims import atomically
from tigon.core.dispatch import chain
from tigon.core.types import TensorType
from tigon.tf._checkpoint import restoring
from tigon.tf._ops.variables import HashableReference

_numbers = itertools.count()


class _DTypeName(str):
    """Keras wants a variable's dtype to be a name, and Tigon a NumPy dtype."""

    __slots__ = ()

    kind = property(lambda self: np.dtype(self).kind)
    itemsize = property(lambda self: np.dtype(self).itemsize)
    name = property(str.__str__)


class Variable(variables.Variable, tg.Variable):  # type: ignore[misc]
    """Keras's methods come first. Its `value` is a property, so Tigon reads by the protocol."""

    __hash__ = object.__hash__
    __array__ = tg.Variable.__array__
    _shape: Any = None  # Keras stores it, where Tigon's variables compute it.

    @property
    def shape(self) -> tuple[Any, ...]:
        """Of the same class as a tensor's, which `tigon run` changes."""
        return super(variables.Variable, self).shape

    @property
    def type(self) -> TensorType:
        return TensorType(as_dtype(self._dtype), self._shape)

    @property
    def dtype(self) -> Any:
        return _DTypeName(super().dtype)

    @property
    def value(self) -> Any:
        if restoring.unused:
            restoring.will_use(self)
        scope = get_stateless_scope()
        if self._value is None or (scope and scope.get_current_value(self) is not None):
            return super().value
        return self._maybe_autocast(tg.Variable.value(self))

    def __tigon_tensor__(self) -> Any:
        return self.value

    def numpy(self) -> Any:
        """A copy of the value."""
        return self.value._numpy().copy()

    _numpy = numpy

    def assign_add(self, value: Any) -> Any:
        return atomically(super().assign_add, self._to_claim, value)

    def assign_sub(self, value: Any) -> Any:
        return atomically(super().assign_sub, self._to_claim, value)

    def ref(self) -> HashableReference:
        """A key that stands for this variable."""
        return HashableReference(self)

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Tensor:
        return convert_to_tensor(value, dtype)

    def _initialize(self, value: Tensor) -> None:
        chain.get().create(self, convert_to_tensor(value, self._dtype))
        self._number = next(_numbers)  # A checkpoint orders unnamed weights by it.
        restoring.note_new(self)

    def _direct_assign(self, value: Tensor) -> None:
        if restoring.unused:
            restoring.will_use(self)
        if self._value is None:  # Made in a stateless scope, and not initialised yet.
            self._deferred_initialize()
        tg.Variable.assign(self, value)
