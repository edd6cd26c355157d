"""`tf.lookup`."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.tf import strings
from tigon.tf._compat.namespaces import Namespace
from tigon.tf._host.tables import MutableHashTable, StaticHashTable, table_dtype
from tigon.tf._io import files
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.string_tensors import one_string, string
from tigon.tf.errors import InvalidArgumentError


class KeyValueTensorInitializer:
    """Fills a table from a vector of keys and one of values."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = convert_to_tensor(keys, key_dtype)
        self._values = convert_to_tensor(values, value_dtype)

    key_dtype = property(lambda self: self._keys.dtype, doc="The dtype of the keys.")
    value_dtype = property(lambda self: self._values.dtype, doc="The dtype of the values.")

    def initialize(self, table: StaticHashTable) -> None:
        """The table calls this."""
        table._fill(self._keys, self._values)


class TextFileIndex:
    """What a key or a value is taken from, if it is not a numbered column."""

    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer:
    """Fills a table from the lines of a file."""

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        self.key_dtype, self.value_dtype = table_dtype(key_dtype), table_dtype(value_dtype)
        self._path, self._delimiter = files.local_path(filename), one_string(delimiter, "delimiter")
        self._indices, self._count = (key_index, value_index), vocab_size
        self._offset = value_index_offset

    def _column(self, lines: list[bytes], index: int, dtype: Any) -> Tensor:
        if index == TextFileIndex.LINE_NUMBER:
            return tg.arange(self._offset, self._offset + len(lines), dtype=dtype)
        texts = []
        for number, line in enumerate(lines, 1):
            fields = [line] if index == TextFileIndex.WHOLE_LINE else line.split(self._delimiter)
            if not line or len(fields) <= index:
                raise InvalidArgumentError(f"line {number} is empty, or has too few columns")
            texts.append(fields[max(index, 0)])
        column = convert_to_tensor(texts, string)
        return column if dtype is string else strings.to_number(column, dtype)

    def initialize(self, table: StaticHashTable) -> None:
        """The table calls this."""
        lines = list(files.bare_lines(self._path))[: self._count]
        try:
            if len(lines) < (self._count or 0):
                raise InvalidArgumentError(f"it has {len(lines)} lines, and not {self._count}")
            pairs = zip(self._indices, (self.key_dtype, self.value_dtype), strict=True)
            table._fill(*[self._column(lines, index, dtype) for index, dtype in pairs])
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{self._path}: {error}") from None


class StaticVocabularyTable(StaticHashTable):
    """A table of numbers, which hashes other keys to one of so many numbers after its own."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError(f"`num_oov_buckets` must be positive, got {num_oov_buckets}")
        super().__init__(initializer, -1)
        self._bucket_count = num_oov_buckets

    def _lookup_dense(self, keys: Any) -> Tensor:
        found, texts = super()._lookup_dense(keys), strings.as_string(self._keys(keys))
        hashed = strings.to_hash_bucket_fast(texts, self._bucket_count) + len(self._entries)
        return tg.where(found == -1, hashed, found)

    def size(self, name: str | None = None) -> Tensor:
        """The number of keys and of buckets."""
        return super().size() + self._bucket_count


experimental = Namespace("tf.lookup.experimental", MutableHashTable=MutableHashTable)

__all__ = [
    "KeyValueTensorInitializer",
    "StaticHashTable",
    "StaticVocabularyTable",
    "TextFileIndex",
    "TextFileInitializer",
    "experimental",
]
