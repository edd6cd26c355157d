"""Tables from strings or integers to values."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import tigon as tg
from tigon.core.tensor import Tensor, wrap
from tigon.tf._host.ragged_tensors import RaggedTensor
from tigon.tf._host.sparse_tensors import SparseTensor
from tigon.tf._ops.conversion import convert_to_tensor, named_dtype
from tigon.tf._ops.host import host_op, require_host, trial_size
from tigon.tf._ops.string_tensors import from_array, string
from tigon.tf.errors import FailedPreconditionError, InvalidArgumentError


def table_dtype(dtype: Any) -> Any:
    dtype = named_dtype(dtype)
    return dtype if dtype is string else np.dtype(dtype)


class Table:
    """What all tables share. A value has the shape of the default."""

    def __init__(self, key_dtype: Any, value_dtype: Any, default_value: Any) -> None:
        require_host()
        self.key_dtype, self.value_dtype = table_dtype(key_dtype), table_dtype(value_dtype)
        self.default_value = convert_to_tensor(default_value, self.value_dtype)
        self._entries: dict[Any, Any] = {}

    def _keys(self, keys: Any) -> Tensor:
        if isinstance(keys, Tensor) and not keys.weak and keys.dtype != self.key_dtype:
            raise TypeError(f"the keys of this table are {self.key_dtype}, and not {keys.dtype}")
        return convert_to_tensor(keys, self.key_dtype)

    def _pairs(self, keys: Any, values: Any) -> list[tuple[Any, Any]]:
        places, items = self._keys(keys)._numpy(), convert_to_tensor(values, self.value_dtype)
        inner = self.default_value._shape
        if items._shape != places.shape + inner:
            raise InvalidArgumentError(f"keys of {places.shape} have values of {items._shape}")
        rows = items._numpy().reshape(places.size, *inner)
        return list(zip(places.ravel().tolist(), rows.tolist(), strict=True))

    def _tensor(self, values: list[Any], shape: tuple[int, ...]) -> Tensor:
        return from_array(
            np.array(values, self.value_dtype).reshape(shape + self.default_value._shape)
        )

    @host_op
    def _lookup_dense(self, keys: Any) -> Tensor:
        wanted, default = self._keys(keys)._numpy(), itertools.repeat(self.default_value.tolist())
        return self._tensor(
            list(map(self._entries.get, wanted.ravel().tolist(), default)), wanted.shape
        )

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value for each key of a dense, a ragged or a sparse tensor."""
        if isinstance(keys, RaggedTensor | SparseTensor):
            return keys.with_values(self.lookup(keys.values))
        return self._lookup_dense(keys)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)

    @host_op
    def size(self, name: str | None = None) -> Tensor:
        """The number of keys."""
        return wrap(np.int64(len(self._entries)))

    @host_op
    def export(self, name: str | None = None) -> tuple[Tensor, Tensor]:
        """All the keys, and their values."""
        keys = from_array(np.array(list(self._entries), self.key_dtype))
        return keys, self._tensor(list(self._entries.values()), keys._shape)


class StaticHashTable(Table):
    """A table that is filled once. One from integers to numbers can be used in compiled code."""

    def __init__(
        self,
        initializer: Any,
        default_value: Any,
        name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:
        super().__init__(initializer.key_dtype, initializer.value_dtype, default_value)
        self._is_initialized = False
        initializer.initialize(self)
        self._sorted = None
        if self._entries and string not in (self.key_dtype, self.value_dtype):
            keys, values = (x._numpy() for x in self.export())
            order = np.argsort(keys)
            self._sorted = wrap(keys[order]), wrap(values[order])

    def _fill(self, keys: Any, values: Any) -> None:
        for key, value in self._pairs(keys, values):
            if self._entries.setdefault(key, value) != value and value == value:
                raise FailedPreconditionError(f"the key {key!r:.60} is given two values")
        self._is_initialized = True

    def _lookup_dense(self, keys: Any) -> Tensor:
        if not self._is_initialized:
            raise FailedPreconditionError("the table has no vocabulary yet")
        if self._sorted is None:
            return super()._lookup_dense(keys)
        wanted, (known, values) = self._keys(keys), self._sorted
        places = tg.minimum(tg.searchsorted(known, wanted), len(self._entries) - 1)
        return tg.where(
            tg.take(known, places) == wanted, tg.take(values, places), self.default_value
        )


class MutableHashTable(Table):
    """A table whose keys can be added and removed."""

    def __init__(
        self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str | None = None
    ) -> None:
        super().__init__(key_dtype, value_dtype, default_value)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> None:
        """Give these keys these values."""
        require_host()
        if not trial_size.get():
            self._entries.update(self._pairs(keys, values))

    def remove(self, keys: Any, name: str | None = None) -> None:
        """Drop those of these keys that are there."""
        require_host()
        for key in [] if trial_size.get() else self._keys(keys)._numpy().ravel().tolist():
            self._entries.pop(key, None)
