"""`tf.train.Example`s as tensors, by a description of their features."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from tigon.core.dtypes import Array
from tigon.tf._host.composite import Composite
from tigon.tf._host.ragged_tensors import RaggedTensor, splits_of
from tigon.tf._io.example_messages import Example, SequenceExample
from tigon.tf._ops.conversion import convert_to_tensor, named_dtype
from tigon.tf._ops.host import host_op, trial_size
from tigon.tf._ops.shapes import TensorShape
from tigon.tf._ops.string_tensors import (
    bytes_array,
    empty_value,
    from_array,
    naming,
    one_string,
    string,
)
from tigon.tf.errors import InvalidArgumentError

_LISTS = {string: "bytes_list", np.dtype("float32"): "float_list", np.dtype("int64"): "int64_list"}
Rows = list[list[Any] | None]
"""The values of one feature in each example, or None where it is missing."""


class FixedLenFeature(NamedTuple):
    """A feature of one shape. Without a `default_value`, every example must have it."""

    shape: Any
    dtype: Any
    default_value: Any = None


class FixedLenSequenceFeature(NamedTuple):
    """Any number of items of one shape. In a batch, `default_value` pads them."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class VarLenFeature(NamedTuple):
    """Any number of values, as a sparse tensor."""

    dtype: Any


class RaggedFeature(NamedTuple):
    """Any number of values, as a row of a ragged tensor."""

    dtype: Any
    value_key: str | None = None


def _dtype(feature: Any) -> Any:
    dtype = named_dtype(feature.dtype)
    if (dtype := dtype if dtype is string else np.dtype(dtype)) not in _LISTS:
        raise ValueError(f"a feature holds string, float32 or int64, and not {dtype}")
    return dtype


def _values(stored: Any, key: str, dtype: Any) -> list[Any] | None:
    if stored is None or (kind := stored.WhichOneof("kind")) is None:
        return None
    if kind != _LISTS[dtype]:
        raise InvalidArgumentError(f"the feature {key!r} holds a {kind}, and not {dtype}")
    return getattr(stored, kind).value[:]  # type: ignore[no-any-return]


def _fixed(rows: Rows, key: str, feature: FixedLenFeature, dtype: Any) -> Array:
    shape, filled = TensorShape(feature.shape), []
    for row in rows:
        if row is None and feature.default_value is None:
            raise InvalidArgumentError(f"the feature {key!r} is missing, and has no default")
        if row is None:
            row = convert_to_tensor(feature.default_value, dtype)._numpy().ravel().tolist()
        if len(row) != math.prod(shape):
            raise InvalidArgumentError(f"the feature {key!r} has {len(row)} values for {shape}")
        filled.append(row)
    return np.array(filled, dtype).reshape(len(rows), *shape)


def _ragged(rows: Rows, key: str, dtype: Any, shape: Sequence[int] = ()) -> RaggedTensor:
    counts = np.array([len(row or ()) for row in rows], np.int64)
    if (counts % math.prod(shape)).any():
        raise InvalidArgumentError(
            f"the values of the feature {key!r} do not fill items of {shape}"
        )
    values = np.array([value for row in rows for value in row or ()], dtype)
    return RaggedTensor(
        from_array(values.reshape(-1, *shape)), splits_of(counts // math.prod(shape))
    )


def _batch_of(stored: Sequence[Any], key: str, feature: Any) -> Any:
    """One feature of several examples, from each one's `Feature` message or None."""
    dtype = _dtype(feature)
    rows = [_values(each, key, dtype) for each in stored]
    if size := trial_size.get():
        count = math.prod(TensorShape(getattr(feature, "shape", ())))
        count *= 1 if isinstance(feature, FixedLenFeature) else size
        rows = [[empty_value(dtype)] * count] * len(rows)
    if isinstance(feature, FixedLenFeature):
        return from_array(_fixed(rows, key, feature, dtype))
    if isinstance(feature, FixedLenSequenceFeature):
        if not feature.allow_missing:
            raise ValueError(f"the FixedLenSequenceFeature {key!r} needs `allow_missing=True`")
        return _ragged(rows, key, dtype, TensorShape(feature.shape)).to_tensor(
            feature.default_value
        )
    if isinstance(feature, VarLenFeature | RaggedFeature):
        ragged = _ragged(rows, key, dtype)
        return ragged.to_sparse() if isinstance(feature, VarLenFeature) else ragged
    raise ValueError(f"{feature!r:.60} does not describe a feature")


def _first(batch: Any) -> Any:
    return batch._rows()[0] if isinstance(batch, Composite) else from_array(batch._numpy()[0, ...])


def _stored_key(key: str, feature: Any) -> str:
    return getattr(feature, "value_key", None) or key


def _features(maps: Sequence[Any], features: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _batch_of([each.get(_stored_key(key, feature)) for each in maps], key, feature)
        for key, feature in sorted(features.items())
    }


def _parsed(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InvalidArgumentError(f"{data!r:.40} is not a serialised {kind.__name__}") from None


@host_op
def parse_example(
    serialized: Any, features: Mapping[str, Any], *, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each of the `features`, from one serialised Example or a vector of them."""
    if not features:
        raise ValueError("parse_example: `features` is empty")
    with naming(serialized):
        if (strings := bytes_array(serialized)).ndim > 1:
            raise InvalidArgumentError(f"expected a string or a vector, got {strings.shape}")
        maps = [_parsed(Example, data).features.feature for data in strings.flat]
        batches = _features(maps, features)
    return batches if strings.ndim else {key: _first(batch) for key, batch in batches.items()}


@host_op
def parse_single_example(
    serialized: Any, features: Mapping[str, Any], *, name: str | None = None
) -> dict[str, Any]:
    """`parse_example`, of just one."""
    one_string(serialized, "serialized")
    return parse_example(serialized, features)


@host_op
def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    *,
    name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The context of a serialised SequenceExample, and its lists with a row for each step."""
    with naming(serialized):
        example, lists = _parsed(SequenceExample, one_string(serialized, "serialized")), {}
        context = _features([example.context.feature], context_features or {})
        for key, feature in sorted((sequence_features or {}).items()):
            stored = example.feature_lists.feature_list.get(_stored_key(key, feature))
            steps = [None] * size if (size := trial_size.get()) else stored and stored.feature
            if isinstance(feature, FixedLenSequenceFeature):
                if steps is None and not feature.allow_missing:
                    raise InvalidArgumentError(f"the feature list {key!r} is missing")
                feature = FixedLenFeature(feature.shape, feature.dtype)
            lists[key] = _batch_of(steps or [], key, feature)
    return {key: _first(batch) for key, batch in context.items()}, lists
