"""The arguments and results of a SavedModel's functions: nested Python values and tensor specs."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from tigon.core.dtypes import DType
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.types import Shape, TensorType
from tigon.formats import tensors
from tigon.ops.base.conversion import asarray, is_weak
from tigon.staging.dispatch.signatures import fit


@dataclass(frozen=True)
class SavedSpec:
    """A tensor among the arguments or the results. A shape of None admits any rank."""

    dtype: DType
    shape: Shape | None

    def accept(self, value: Any) -> Tensor:
        shape = (None,) * asarray(value).ndim if self.shape is None else self.shape
        return asarray(fit(value, TensorType(self.dtype, shape), "an argument"))

    def __repr__(self) -> str:
        return (
            f"{self.dtype}[...]" if self.shape is None else str(TensorType(self.dtype, self.shape))
        )


@functools.lru_cache(maxsize=256)
def _record(name: str, fields: tuple[str, ...]) -> Any:
    """`namedtuple` takes only identifiers, so no text from the file runs."""
    return collections.namedtuple(name, fields)


def decode(message: Any) -> Any:
    """A `StructuredValue`. Raises ValueError for what Tigon lacks, such as a ragged tensor."""
    kind = message.WhichOneof("kind")
    value = kind and getattr(message, kind)
    match kind:
        case "none_value":
            return None
        case "float64_value" | "int64_value" | "string_value" | "bool_value":
            return value
        case "tensor_dtype_value":
            return tensors.read_dtype(value)
        case "tensor_spec_value":
            shape = None if value.shape.unknown_rank else tensors.read_shape(value.shape)
            return SavedSpec(tensors.read_dtype(value.dtype), shape)
        case "list_value":
            return list(map(decode, value.values))
        case "tuple_value":
            return tuple(map(decode, value.values))
        case "dict_value":
            return {key: decode(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            record = _record(value.name, tuple(pair.key for pair in value.values))
            return record(*[decode(pair.value) for pair in value.values])
    raise ValueError("its signature holds something other than tensors, numbers and text")


def specs_in(saved: Any) -> list[SavedSpec]:
    """In the order of the function's parameters or results."""
    if isinstance(saved, dict | list | tuple):
        parts = saved.values() if isinstance(saved, dict) else saved
        return [spec for part in parts for spec in specs_in(part)]
    return [saved] if isinstance(saved, SavedSpec) else []


def match(saved: Any, value: Any) -> list[Tensor]:
    """The tensors for its specs. Raises TypeError or ValueError unless all the rest is the same."""
    if isinstance(saved, SavedSpec):
        return [saved.accept(value)]
    if isinstance(saved, dict):
        if isinstance(value, Mapping) and value.keys() == saved.keys():
            return [x for key, part in saved.items() for x in match(part, value[key])]
    elif isinstance(saved, list | tuple):
        if isinstance(value, list | tuple) and len(value) == len(saved):
            return [x for pair in zip(saved, value, strict=True) for x in match(*pair)]
    elif not (isinstance(value, ArrayMethods) and not is_weak(value)) and saved == value:
        return []
    raise TypeError(f"expected {saved!r:.60}")


def filled(saved: Any, values: Iterator[Any]) -> Any:
    """With the next of `values` for each spec."""
    if isinstance(saved, dict):
        return {key: filled(part, values) for key, part in saved.items()}
    if isinstance(saved, list | tuple):
        make: Any = getattr(saved, "_make", type(saved))
        return make([filled(part, values) for part in saved])
    return next(values) if isinstance(saved, SavedSpec) else saved
