"""Datasets of the lines or the records of files."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tigon.core.typing import SizeLike
from tigon.tf._data import streams
from tigon.tf._data.arguments import UNKNOWN_CARDINALITY, positive, thread_count
from tigon.tf._data.datasets import Dataset
from tigon.tf._data.rows import RecordRows
from tigon.tf._io import files
from tigon.tf._io.records import read_records
from tigon.tf._ops.specs import TensorSpec
from tigon.tf._ops.string_tensors import string
from tigon.tf.errors import DataLossError


def paths_of(filenames: Any) -> Callable[[], Iterator[str]]:
    """The paths for each pass, from a name, a list or a tensor of names, or a dataset of them."""
    if isinstance(filenames, Dataset):
        return lambda: itertools.chain.from_iterable(map(files.local_paths, filenames._elements()))
    return files.local_paths(filenames).__iter__


class _FileDataset(Dataset):
    def __init__(
        self,
        read: Callable[[str], Iterator[bytes]],
        filenames: Any,
        width: SizeLike | None,
        noun: str,
        first_number: int,
    ) -> None:
        paths = paths_of(filenames)

        def items(path: str) -> Iterator[tuple[bytes, str, int]]:
            return zip(read(path), itertools.repeat(path), itertools.count(first_number))

        super().__init__(
            lambda: streams.interleaved(map(items, paths()), thread_count(width), 1),
            UNKNOWN_CARDINALITY,
            lambda: TensorSpec((), string),
            RecordRows(noun),
            inputs=[filenames] if isinstance(filenames, Dataset) else [],
        )


class TextLineDataset(_FileDataset):
    """The lines of files, without their ends. `num_parallel_reads` files take turns."""

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: SizeLike | None = None,
        num_parallel_reads: SizeLike | None = None,
        name: str | None = None,
    ) -> None:
        compression = files.compression_of(compression_type)
        read = functools.partial(files.bare_lines, compression=compression)
        super().__init__(read, filenames, num_parallel_reads, "line", 1)


class TFRecordDataset(_FileDataset):
    """The records of TFRecord files. `num_parallel_reads` files take turns."""

    def __init__(
        self,
        filenames: Any,
        compression_type: str | None = None,
        buffer_size: SizeLike | None = None,
        num_parallel_reads: SizeLike | None = None,
        name: str | None = None,
    ) -> None:
        read = functools.partial(read_records, compression=files.compression_of(compression_type))
        super().__init__(read, filenames, num_parallel_reads, "record", 0)


class FixedLengthRecordDataset(_FileDataset):
    """The records of `record_bytes` each that lie between a header and a footer."""

    def __init__(
        self,
        filenames: Any,
        record_bytes: SizeLike,
        header_bytes: SizeLike | None = None,
        footer_bytes: SizeLike | None = None,
        buffer_size: SizeLike | None = None,
        compression_type: str | None = None,
        num_parallel_reads: SizeLike | None = None,
        name: str | None = None,
    ) -> None:
        size, footer = positive(record_bytes, "record_bytes"), int(footer_bytes or 0)
        compression = files.compression_of(compression_type)

        def read(path: str) -> Iterator[bytes]:
            with files.reading(path, compression) as stream:
                stream.read(int(header_bytes or 0))
                held = stream.read(footer)
                while len(held := held + stream.read(size)) == size + footer:
                    yield held[:size]
                    held = held[size:]
            if len(held) != footer:
                raise DataLossError(f"{path} does not hold whole records of {size} bytes")

        super().__init__(read, filenames, num_parallel_reads, "record", 0)
