"""`tf.data`."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from tigon.tf._compat.namespaces import lazy_names as _lazy_names
from tigon.tf._data.arguments import AUTOTUNE, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from tigon.tf._data.datasets import Dataset
from tigon.tf._data.iterators import Iterator
from tigon.tf._data.options import Options

if _TYPE_CHECKING:
    from tigon.tf._data import experimental
    from tigon.tf._data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "FixedLengthRecordDataset",
    "Iterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "experimental",
]

_READERS = ("FixedLengthRecordDataset", "TFRecordDataset", "TextLineDataset")
__getattr__, __dir__ = _lazy_names(
    globals(),
    experimental="tigon.tf._data.experimental",
    **{name: f"tigon.tf._data.readers:{name}" for name in _READERS},
)
