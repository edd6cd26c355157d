"""Records of 8-byte fields, which compiled code, the runtime and Python all index by position."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.toolchain.ir_builder import I64, WORD, WORD_BYTES, Code, Type, Val


class RecordField(int):
    """A position in a record, and the type that is there. A class of these lays a record out."""

    type: Type

    def __new__(cls, position: int, type: Type = WORD) -> RecordField:
        field = int.__new__(cls, position)
        field.type = type
        return field

    def address(self, record: Val) -> Val:
        return record.offset(self, I64)

    def get(self, record: Val) -> Val:
        return load(self.address(record), self.type)

    def set(self, record: Val, value: int | Val) -> None:
        """For a pointer, 0 stands for null."""
        value = value if isinstance(value, Val) else record.code.constant(value, self.type)
        assert value.type == self.type, (self, str(value))
        store(self.address(record), value)


def _width(type: Type) -> int:
    """How many fields a value takes. A vector or a complex128 takes several."""
    return -(-type.lanes * type.dtype.itemsize // WORD_BYTES)


def new_record(code: Code, values: Sequence[int | Val], spare_fields: int = 0) -> Val:
    """A record in the function's frame, from which a `RecordCursor` reads these values."""
    count = sum(_width(code.word(value).type) for value in values)
    record = code.scratch(WORD_BYTES * (count + spare_fields))
    fields = RecordCursor(record)
    for value in values:
        fields.write(value)
    return record


class RecordCursor:
    """Reads or writes the fields of a record in turn."""

    def __init__(self, record: Val, position: int = 0) -> None:
        self._record, self._position = record, position

    def skip(self, fields: int = 1) -> Val:
        """Pass over some fields, and give the address of the first."""
        address = self._record.offset(self._position, I64)
        self._position += fields
        return address

    def read(self, type: Type = WORD) -> Val:
        return load(self.skip(_width(type)), type)

    def write(self, value: int | Val) -> None:
        store(self.skip(_width(self._record.code.word(value).type)), value)

    def read_dims(self, shape: Sequence[int | None]) -> tuple[int | Val, ...]:
        """A field for each dimension. Those that the shape knows stay static."""
        fields = [self.skip() for _ in shape]
        return tuple(
            load(field) if n is None else n for n, field in zip(shape, fields, strict=True)
        )
