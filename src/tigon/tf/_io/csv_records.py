"""CSV, as RFC 4180 has it. Bytes pass through Python's `csv` as Latin-1, which changes none."""

from __future__ import annotations

import codecs
import csv
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core.tensor import Tensor
from tigon.tf._host.numerals import number_array, parse_number
from tigon.tf._io import files
from tigon.tf._ops.conversion import convert_to_tensor, named_dtype
from tigon.tf._ops.host import host_op, trial_size
from tigon.tf._ops.string_tensors import (
    StringDType,
    blank,
    bytes_array,
    from_array,
    naming,
    one_string,
    string,
)
from tigon.tf.errors import InvalidArgumentError

_DTYPES = (string, *map(np.dtype, ("int32", "int64", "float32", "float64")))
_DELIMITERS = ",;\t|"


def _as_latin1(text: Any, name: str) -> str:
    return one_string(text, name).decode("latin-1")


def _column(default: Any) -> tuple[Any, Any]:
    """Its dtype, and its default or None."""
    if isinstance(default, np.dtype | StringDType | type):
        default = convert_to_tensor([], named_dtype(default))
    values = convert_to_tensor(default)
    if values.dtype not in _DTYPES or values.size > 1:
        raise InvalidArgumentError(f"a default is a dtype, a number or a string: {default!r:.60}")
    return values.dtype, values.item() if values.size else None


class Dialect:
    """How a record is cut into fields."""

    def __init__(self, field_delim: Any, use_quote_delim: bool, na_value: Any) -> None:
        self.delimiter = _as_latin1(field_delim, "field_delim")
        if len(self.delimiter) != 1:
            raise InvalidArgumentError(f"`field_delim` must be one byte, got {field_delim!r}")
        self._quoting: Any = csv.QUOTE_MINIMAL if use_quote_delim else csv.QUOTE_NONE
        self.missing = {"", _as_latin1(na_value, "na_value")}
        csv.field_size_limit(max(csv.field_size_limit(), files.MAX_RECORD_BYTES))

    def reader(self, lines: Iterable[bytes]) -> Any:
        texts = (line.decode("latin-1") for line in lines)
        return csv.reader(texts, delimiter=self.delimiter, quoting=self._quoting, strict=True)

    def rows(self, path: str, compression: str) -> Iterator[tuple[int, list[str]]]:
        """The fields of each record of a file, with the number of the line on which it starts."""
        lines = files.lines_of(path, compression)
        first = [line.removeprefix(codecs.BOM_UTF8) for line in itertools.islice(lines, 1)]
        whole = itertools.chain(first, lines)  # A lone carriage return ends a line too.
        reader, number = self.reader(part for line in whole for part in line.splitlines(True)), 1
        try:
            for fields in reader:
                yield number, fields
                number = reader.line_num + 1
        except csv.Error as error:
            raise InvalidArgumentError(f"{path}, line {number}: {error}") from None

    def other_delimiter(self, fields: Sequence[str]) -> str:
        """Advice, if a record is one field and has a usual delimiter in it."""
        found = [
            d for d in _DELIMITERS if len(fields) == 1 and d in fields[0] and d != self.delimiter
        ]
        return f"; if {found[0]!r} parts the fields, pass it as `field_delim`" if found else ""


class RecordParser:
    """Turns the fields of a record into Python's numbers and bytes."""

    def __init__(
        self, dialect: Dialect, record_defaults: Sequence[Any], chosen: Any = None
    ) -> None:
        self.dialect, self._columns = dialect, list(map(_column, record_defaults))
        self.dtypes = [dtype for dtype, _ in self._columns]
        self._chosen = None if chosen is None else list(map(int, chosen))
        if self._chosen is not None:
            is_rising = all(a < b for a, b in itertools.pairwise([-1, *self._chosen]))
            if not is_rising or len(self._chosen) != len(self._columns):
                raise ValueError("`select_cols` must rise from 0 or more, with a default for each")

    def skips(self, fields: Sequence[str]) -> bool:
        """Whether this is a blank line, in a file where that cannot be a record."""
        return not fields and (self._chosen or range(len(self._columns)))[-1] > 0

    def parse(self, fields: Sequence[str], width: int | None = None) -> list[Any]:
        """`width` is the number of fields that each record has, if only some are chosen."""
        fields, count = fields or [""], len(self._columns)
        expected = (
            count if self._chosen is None else width or max(len(fields), self._chosen[-1] + 1)
        )
        if len(fields) != expected:
            hint = self.dialect.other_delimiter(fields)
            raise InvalidArgumentError(f"expected {expected} fields, got {len(fields)}{hint}")
        values = []
        for place, (dtype, default) in zip(
            self._chosen or range(count), self._columns, strict=True
        ):
            if fields[place] in self.dialect.missing:
                if default is None:
                    raise InvalidArgumentError(f"field {place} is empty, and has no default")
                values.append(default)
                continue
            text = fields[place].encode("latin-1")
            try:
                values.append(text if dtype is string else parse_number(text, dtype))
            except ValueError:
                raise InvalidArgumentError(f"field {place} is no {dtype}: {text!r:.60}") from None
        return values


@host_op
def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column. A default gives its dtype; an empty one makes it required."""
    dialect, strings = Dialect(field_delim, use_quote_delim, na_value), bytes_array(records)
    parser, rows = RecordParser(dialect, record_defaults, select_cols), []
    if trial_size.get():
        return [blank(strings.shape, dtype) for dtype in parser.dtypes]
    with naming(records):
        for record in strings.flat:
            try:
                rows.append(parser.parse(next(dialect.reader([record]))))
            except (csv.Error, InvalidArgumentError) as error:
                raise InvalidArgumentError(f"in the record {record!r:.60}: {error}") from None
    return [
        from_array(number_array([row[place] for row in rows], dtype).reshape(strings.shape))
        for place, dtype in enumerate(parser.dtypes)
    ]
