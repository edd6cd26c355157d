"""Batches for the trainer: from whatever Keras takes, and from `tigon.tf.data`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from keras.src import tree
from keras.src.trainers.data_adapters import data_adapter_utils as utilities
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

from keras_tigon.src.tensors import convert_to_tensor
from tigon import tf
from tigon.core.tensor import ArrayMethods


def as_tensors(batch: Any) -> Any:
    return tree.map_structure(lambda x: None if x is None else convert_to_tensor(x), batch)


def _as_arrays(data: Any) -> Any:
    """Keras would index a tensor with a list of rows, which under `tigon run` is one element."""
    if not any(isinstance(x, ArrayMethods) for x in tree.flatten(data)):
        return data
    return tree.map_structure(lambda x: x._numpy() if isinstance(x, ArrayMethods) else x, data)


def weighted(batch: Any, class_weight: Any) -> Any:
    """The batch, with sample weights from the weights of its classes."""
    if class_weight is None:
        return batch
    x, y, sample_weight = utilities.unpack_x_y_sample_weight(batch)
    if sample_weight is not None or y is None or tree.is_nested(y):
        raise ValueError("`class_weight` needs one tensor of targets, and no `sample_weight`")
    return x, y, utilities.class_weight_to_sample_weights(y, class_weight)


class _DatasetAdapter(DataAdapter):  # type: ignore[misc]
    batch_size = has_partial_batch = partial_batch_size = None

    def __init__(self, dataset: tf.data.Dataset, class_weight: Any) -> None:
        self._dataset, self._class_weight = dataset, class_weight

    @property
    def num_batches(self) -> int | None:
        count = int(self._dataset.cardinality())
        return count if count >= 0 else None

    def get_numpy_iterator(self) -> Iterator[Any]:
        return (weighted(batch, self._class_weight) for batch in self._dataset)


class Batches(EpochIterator):  # type: ignore[misc]
    """Each pass gives the first and last step of each execution, and its batches as tensors."""

    def __init__(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        **options: Any,
    ) -> None:
        if isinstance(x, tf.data.Dataset):
            if y is not None or sample_weight is not None:
                raise ValueError("a Dataset brings its own `y` and `sample_weight`; pass neither")
            if x.cardinality() == tf.data.INFINITE_CARDINALITY and not options["steps_per_epoch"]:
                raise ValueError("this Dataset has no end, so the number of steps must be given")
            x, class_weight = _DatasetAdapter(x, class_weight), None
        x, y, sample_weight = map(_as_arrays, (x, y, sample_weight))
        super().__init__(x, y, sample_weight, class_weight=class_weight, **options)

    def _get_iterator(self) -> Iterator[Any]:
        return map(as_tensors, self.data_adapter.get_numpy_iterator())
