"""Taking arguments and results apart, and describing them in a few bytes."""

import copy
import dataclasses
import enum
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from . import frameworks
from .frameworks import as_array, kind_of

SKETCH = 16  # numbers that stand for an array of floats
PLAIN = (type(None), bool, int, float, complex, str, bytes)

_LONG = 256  # items from which a list of numbers counts as one array
_DEEPEST = 32
_DAY = 86_400
_signs: Any = ()


def leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """What nested containers hold, each with the Python that would pick it out."""
    parts = _parts(value) if depth < _DEEPEST else None
    if not parts:
        yield path, value
        return
    for step, _, part in parts:
        yield from leaves(part, path + step, depth + 1)


def replaced(value: Any, path: str, changes: Mapping[str, Callable[[Any], Any]]) -> Any:
    """A copy of `value` with some leaves changed. What cannot be copied stays as it is."""
    if path in changes:
        return changes[path](value)
    if not any(changed.startswith(path) for changed in changes):
        return value
    parts = {key: replaced(part, path + step, changes) for step, key, part in _parts(value) or ()}
    if parts and type(value) in (list, tuple):
        return type(value)(parts.values())
    if parts and type(value) is dict:
        return parts
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(parts.values())
    if parts and dataclasses.is_dataclass(value):
        value = copy.copy(value)
        for name, part in parts.items():
            object.__setattr__(value, name, part)
    return value


def summary(value: Any) -> list[Any]:
    """Its type; a text that must be equal; numbers that must be close; and their precision.

    The text and numbers are the same for a Python value and the tensor that it would become.
    """
    kind, array = kind_of(value), None
    if kind in ("tf", "tigon", "array", "variable"):
        array = as_array(value)
        if array is None:
            return ["tensor", "a tensor without a value", [], 0]
        dtype = "string" if array.dtype.kind in "OSU" else array.dtype.name
        name = f"{kind if kind in ('array', 'variable') else 'tensor'} of {dtype}"
    else:
        name = type(value).__name__
        if frameworks.numpy and (isinstance(value, PLAIN[1:]) or _is_long(value)):
            array = frameworks.numpy.asarray(value)
    if array is None:
        return [name, _text(value), [], 0]
    if precision := precision_of(array):
        return [name, *_sketch(array), precision]
    return [name, _exact(array), [], 0]


def precision_of(array: Any) -> float:
    """The spacing of its floats near 1; or 0 if it does not hold floats."""
    if array.dtype.kind in "fc":
        return float(frameworks.numpy.finfo(array.dtype).eps)
    return 2.0**-7 if array.dtype.name == "bfloat16" else 0.0


def widened(array: Any) -> Any:
    """Its floats, flat and in double precision."""
    np = frameworks.numpy
    if array.dtype.kind == "c":
        return array.astype(np.complex128).ravel().view(np.float64)
    return array.astype(np.float64).ravel()


def _parts(value: Any) -> list[tuple[str, Any, Any]] | None:
    if isinstance(value, list | tuple):
        return None if _is_long(value) else [(f"[{i}]", i, part) for i, part in enumerate(value)]
    if isinstance(value, dict):
        return [(f"[{_text(key)}]", key, part) for key, part in value.items()]
    if kind_of(value) == "composite":
        parts = frameworks.components(value)
        return [(f"<{i}>", i, part) for i, part in enumerate(parts) if part is not value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return [(f".{name}", name, getattr(value, name, None)) for name in names]
    return None


def _is_long(value: Any) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) > _LONG
        and all(type(item) in (int, float) for item in value)
    )


def _text(value: Any) -> str:
    if isinstance(value, (*PLAIN, enum.Enum, range)):
        return _short(repr(value))
    if isinstance(value, tuple | set | frozenset):
        return _short(f"({', '.join(sorted(map(_text, value)))})")
    return "[]" if isinstance(value, list) and not value else f"a {type(value).__name__}"


def _short(text: str) -> str:
    if len(text) <= 60:
        return text
    return f"{text[:40]}... #{_digest(text.encode('utf-8', 'backslashreplace'))}"


def _digest(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()[:16]


def _exact(array: Any) -> str:
    if array.dtype.kind in "OSU":
        items = [
            item.decode("utf-8", "replace") if isinstance(item, bytes) else item
            for item in array.ravel().tolist()
        ]
        return _short(", ".join(map(_text, items)) + _shape(array))
    if array.size <= SKETCH:
        return _short(repr(array.tolist()))
    return f"#{_digest(array.tobytes())}{_shape(array)}"


def _shape(array: Any) -> str:
    return f" of shape {array.shape}" if array.ndim else ""


def _sketch(array: Any) -> tuple[str, list[float]]:
    """Sums under random signs: two sketches are about as far apart as their arrays."""
    global _signs
    np = frameworks.numpy
    flat, text = widened(array), f"floats{_shape(array)}"
    if flat.size == 1 and abs(flat[0] - time.time()) < _DAY:
        return f"the time {flat[0]}", []  # any two readings of the clock would count as close
    if not (finite := np.isfinite(flat)).all():
        marks = np.where(finite, 0, np.nan_to_num(flat, nan=2, posinf=1, neginf=-1))
        text += f" that are not all finite #{_digest(marks.tobytes())}"
        flat = np.where(finite, flat, 0)
    if flat.size > SKETCH:
        if len(_signs) < flat.size:  # each length gives the start of one stream
            stream = hashlib.shake_128(b"signs").digest(flat.size // 4)
            _signs = np.unpackbits(np.frombuffer(stream, np.uint8)).view(np.int8) * 2 - 1
        flat = np.add.reduceat(flat * _signs[: flat.size], np.arange(SKETCH) * flat.size // SKETCH)
    return text, flat.tolist()
