"""Datasets of the rows of CSV files."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import float32, float64, int32, int64
from tigon.core.typing import SizeLike
from tigon.tf._data import streams
from tigon.tf._data.arguments import UNKNOWN_CARDINALITY, thread_count
from tigon.tf._data.datasets import Dataset
from tigon.tf._data.readers import paths_of
from tigon.tf._data.rows import FieldRows
from tigon.tf._host.numerals import number_array, parse_number
from tigon.tf._io import files
from tigon.tf._io.csv_records import Dialect, RecordParser
from tigon.tf._ops.specs import TensorSpec
from tigon.tf._ops.string_tensors import blank, string
from tigon.tf.errors import InvalidArgumentError

_NARROWEST_FIRST = (int32, int64, float32, float64)


def _parsed_rows(path: str, parser: RecordParser, compression: str, header: bool) -> Iterator[Any]:
    """The values of each record. A bad one raises, and the next can still be read."""
    rows = parser.dialect.rows(path, compression)
    width = None

    def parse(row: tuple[int, list[str]]) -> list[Any]:
        try:
            return parser.parse(row[1], width)
        except InvalidArgumentError as error:
            raise InvalidArgumentError(f"{path}, line {row[0]}: {error}") from None

    def records() -> Iterator[tuple[int, list[str]]]:
        nonlocal width
        kept = (row for row in rows if not parser.skips(row[1]))
        if header:
            if (first := next(kept, None)) is None:
                raise InvalidArgumentError(f"{path} is empty, and so has no header")
            width = len(first[1])
        yield from kept

    return map(parse, records())


def _records(
    filenames: Any, parser: RecordParser, compression: str, header: bool, width: int = 1
) -> tuple[Any, ...]:
    """The arguments for a Dataset of tuples."""
    paths = paths_of(filenames)

    def items() -> Iterator[Any]:
        each = (_parsed_rows(path, parser, compression, header) for path in paths())
        return streams.interleaved(each, width, 1)

    specs = tuple(TensorSpec((), dtype) for dtype in parser.dtypes)
    return items, UNKNOWN_CARDINALITY, lambda: specs, FieldRows(parser.dtypes)


class CsvDataset(Dataset):
    """A tuple of scalars for each record. A default gives its column's dtype, and a dtype in its
    place makes the column required."""

    def __init__(
        self,
        filenames: Any,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: SizeLike | None = None,
        header: bool = False,
        field_delim: str = ",",
        use_quote_delim: bool = True,
        na_value: str = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        if exclude_cols is not None:
            if select_cols is not None:
                raise InvalidArgumentError("give `select_cols` or `exclude_cols`, and not both")
            every = range(len(record_defaults) + len(exclude_cols))
            select_cols = sorted(set(every) - set(map(int, exclude_cols)))
        dialect = Dialect(field_delim, use_quote_delim, na_value)
        parser = RecordParser(dialect, record_defaults, select_cols)
        super().__init__(
            *_records(filenames, parser, files.compression_of(compression_type), header),
            inputs=[filenames] if isinstance(filenames, Dataset) else [],
        )


def _filled_rows(path: str, dialect: Dialect, compression: str) -> Iterator[tuple[int, list[str]]]:
    return (row for row in dialect.rows(path, compression) if row[1])


def _header(paths: Sequence[str], dialect: Dialect, compression: str) -> list[str]:
    first, *others = [next(_filled_rows(path, dialect, compression), (0, []))[1] for path in paths]
    if not first:
        raise ValueError(f"{paths[0]} is empty, and so has no header")
    if hint := dialect.other_delimiter(first):
        raise ValueError(
            f"the header of {paths[0]} is one field{hint}, or else give `column_names`"
        )
    for path, other in zip(paths[1:], others, strict=True):
        if other != first:
            raise ValueError(f"{path} has another header than {paths[0]}")
    try:
        return [name.encode("latin-1").decode() for name in first]
    except UnicodeDecodeError:
        raise ValueError(f"the header of {paths[0]} is not in UTF-8; give `column_names`") from None


def _default_for(texts: list[bytes]) -> Any:
    """Zero in the narrowest dtype that holds all these, or else an empty string."""
    for dtype in _NARROWEST_FIRST if texts else ():
        with contextlib.suppress(ValueError):
            if (number_array([parse_number(text, dtype) for text in texts], dtype) < np.inf).all():
                return blank((), dtype)
    return blank((), string)


def _sample(
    paths: Sequence[str], dialect: Dialect, compression: str, header: bool, width: int
) -> Iterator[list[str]]:
    for path in paths:
        for line, fields in itertools.islice(
            _filled_rows(path, dialect, compression), header, None
        ):
            if len(fields) != width:
                raise ValueError(f"{path}, line {line}: expected {width} fields, got {len(fields)}")
            yield fields


def _selected(names: Sequence[str], columns: Sequence[Any] | None) -> list[int]:
    if columns is None:
        return list(range(len(names)))
    if unknown := [each for each in columns if each not in (*names, *range(len(names)))]:
        raise ValueError(f"`select_columns` has {unknown[0]!r}, and the columns are {names}")
    return sorted(names.index(each) if isinstance(each, str) else each for each in columns)


def make_csv_dataset(
    file_pattern: Any,
    batch_size: SizeLike,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[Any] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: SizeLike | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: SizeLike = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: SizeLike | None = None,
    num_parallel_reads: SizeLike | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
) -> Dataset:
    """Batches as dicts of columns, or as pairs of that and the column `label_name`.

    Without `column_defaults`, the first rows decide each column's dtype.
    """
    if not (paths := sorted(files.matches(file_pattern))):
        raise ValueError(f"no file matches {file_pattern}")
    if column_names is None and not header:
        raise ValueError("without a header, `column_names` must be given")
    dialect = Dialect(field_delim, use_quote_delim, na_value)
    compression = files.compression_of(compression_type)
    names = _header(paths, dialect, compression) if column_names is None else list(column_names)
    if repeats := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"{paths[0]} has more than one column named {repeats[0]!r}")
    places = _selected(names, select_columns)
    keys = [names[place] for place in places]
    if label_name not in (None, *keys):
        raise ValueError(f"`label_name` is {label_name!r}, and the columns are {keys}")
    if column_defaults is None:
        sample = _sample(paths, dialect, compression, header, len(names))
        rows = list(itertools.islice(sample, num_rows_for_inference))
        texts = (
            [row[n].encode("latin-1") for row in rows if row[n] not in dialect.missing]
            for n in places
        )
        column_defaults = list(map(_default_for, texts))
    if len(column_defaults) != len(keys):
        raise ValueError(f"there are {len(column_defaults)} defaults for the columns {keys}")

    def by_name(columns: Sequence[Any]) -> Any:
        features = collections.OrderedDict(zip(keys, columns, strict=True))
        return features if label_name is None else (features, features.pop(label_name))

    parser = RecordParser(dialect, column_defaults, None if select_columns is None else places)
    sources = Dataset.from_tensor_slices(paths)
    sources = sources.shuffle(len(paths), shuffle_seed) if shuffle else sources
    data = Dataset(
        *_records(sources, parser, compression, header, thread_count(num_parallel_reads)),
        inputs=[sources],
    )
    data = data.ignore_errors() if ignore_errors else data
    data = data.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else data
    batches = data.repeat(num_epochs).batch(batch_size, drop_remainder=num_epochs is None)
    return batches._restructured(by_name)
