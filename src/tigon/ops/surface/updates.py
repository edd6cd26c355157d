"""`x.at[key]`, with the updates that combine a value with the old element."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.ops.array.indexing import At, Update
from tigon.ops.base.conversion import storable
from tigon.ops.math.arithmetic import maximum, minimum, multiply
from tigon.ops.surface.numpy_counterparts import lookups


class CombiningUpdate(Update):
    """The chosen elements of a tensor. Where an index repeats, all its values count."""

    def max(self, value: ArrayLike) -> Tensor:
        """Raise the chosen elements to at least the value."""
        return self._combined(maximum, value)

    def min(self, value: ArrayLike) -> Tensor:
        """Lower the chosen elements to at most the value."""
        return self._combined(minimum, value)

    def multiply(self, value: ArrayLike) -> Tensor:
        """Multiply the chosen elements, once for each time that they are chosen."""
        return self._combined(multiply, value)

    def _combined(self, combine: Callable[..., Tensor], value: ArrayLike) -> Tensor:
        values = storable(value, self._x.dtype, "at")
        result: Tensor = lookups[0]().ufuncs.updated_at(combine, self._x, self._key, values)
        return result


class CombiningAt(At):
    """`x.at[key].set(value)`, `add`, `multiply`, `max` and `min` give an updated copy of `x`."""

    def __getitem__(self, key: Any) -> CombiningUpdate:
        return CombiningUpdate(self._x, key)
