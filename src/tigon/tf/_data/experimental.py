"""`tf.data.experimental`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tigon.core.typing import SizeLike
from tigon.tf._data import streams
from tigon.tf._data.arguments import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from tigon.tf._data.csv_datasets import CsvDataset, make_csv_dataset
from tigon.tf._data.datasets import Dataset
from tigon.tf._data.options import AutoShardPolicy
from tigon.tf._io import records
from tigon.tf.errors import FailedPreconditionError

Transformation = Callable[[Dataset], Dataset]

cardinality = Dataset.cardinality
choose_from_datasets = Dataset.choose_from_datasets
Counter = Dataset.counter
get_single_element = Dataset.get_single_element


def sample_from_datasets(
    datasets: Sequence[Dataset],
    weights: Any = None,
    seed: int | None = None,
    stop_on_empty_dataset: bool = False,
) -> Dataset:
    """`Dataset.sample_from_datasets`."""
    return Dataset.sample_from_datasets(datasets, weights, seed, stop_on_empty_dataset)


def assert_cardinality(expected_cardinality: SizeLike) -> Transformation:
    """For `apply`: gives a dataset its length. A pass raises if that turns out to be wrong."""
    expected = int(expected_cardinality)

    def checked(source: Iterator[Any]) -> Iterator[Any]:
        count = 0

        def note(item: Any) -> None:
            nonlocal count
            if (count := count + 1) > expected >= 0:
                raise FailedPreconditionError(f"the dataset has more than {expected} elements")

        def finish() -> None:
            if count != expected:
                raise FailedPreconditionError(f"the dataset has {count} elements, not {expected}")

        return streams.recorded(source, note, finish)

    return lambda data: data._derived(lambda: checked(data._elements()), expected, data._spec)


def dense_to_ragged_batch(batch_size: SizeLike, drop_remainder: bool = False) -> Transformation:
    """`ragged_batch`, for `apply`."""
    return lambda data: data.ragged_batch(batch_size, drop_remainder)


def ignore_errors(log_warning: bool = False) -> Transformation:
    """`Dataset.ignore_errors`, for `apply`."""
    return lambda data: data.ignore_errors(log_warning)


class TFRecordWriter:
    """Writes a dataset of strings as one TFRecord file."""

    def __init__(self, filename: Any, compression_type: str | None = None) -> None:
        self._arguments = filename, compression_type

    def write(self, dataset: Dataset) -> None:
        """Write a record for each element."""
        with records.TFRecordWriter(*self._arguments) as writer:
            for element in dataset:
                writer.write(element)


__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "Counter",
    "CsvDataset",
    "TFRecordWriter",
    "assert_cardinality",
    "cardinality",
    "choose_from_datasets",
    "dense_to_ragged_batch",
    "get_single_element",
    "ignore_errors",
    "make_csv_dataset",
    "sample_from_datasets",
]
