"""Python data as an `AttrValue`, and back.

What has a field of its own goes there. Anything else is a *record*: a `func` whose name is
`tigon.` and a tag, and whose attributes "0", "1", ... are its fields. Reading one makes only the
objects that this module and `Portable` list, and never imports or calls what the data names.
"""

from __future__ import annotations

import builtins
import dataclasses
import functools
from collections import OrderedDict, namedtuple
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.core import tensorflow_errors, tree
from tigon.core.dtypes import SUPPORTED, Array
from tigon.core.errors import StagingError
from tigon.core.portable import KINDS, NotPortable, Portable, expect
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.formats import tensors
from tigon.graph.ir import Function

MAX_DEPTH = 24
"""Of nested values. Protocol buffers nest 100 deep, and a record takes three levels."""

NEWER = "a newer Tigon may have written it"

_PREFIX = "tigon."
_COMMON_ERRORS = (StagingError, np.linalg.LinAlgError, *tensorflow_errors.CLASSES)
_ERRORS: dict[str, type[BaseException]] = {
    kind.__name__: kind
    for kind in (*vars(builtins).values(), *_COMMON_ERRORS)
    if isinstance(kind, type) and issubclass(kind, Exception)
    # Python shows a SyntaxError with a line from whichever file it names.
    if not issubclass(kind, ExceptionGroup | SyntaxError)
}


def _is_int64(value: Any) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


class AttrWriter:
    def __init__(self, name_of: Callable[[Function], str]) -> None:
        self._name_of = name_of

    def array(self, message: Any, array: Array) -> None:
        tensors.write_array(message, array)

    def write(self, message: Any, value: Any, depth: int = 0) -> None:
        """Fill an empty `AttrValue`, which as it is stands for None. May raise `NotPortable`."""
        kind = type(value)
        if depth > MAX_DEPTH:
            raise NotPortable(f"a value that is nested more than {MAX_DEPTH} deep")
        if value is None:
            message.SetInParent()
        elif kind is bool:
            message.b = value
        elif _is_int64(value):
            message.i = value
        elif kind is str:
            message.s = value.encode("utf-8", "surrogatepass")
        elif isinstance(value, np.dtype) and value in SUPPORTED:
            message.type = tensors.DTYPE_NUMBERS[value]
        elif kind is np.ndarray and value.dtype in SUPPORTED:
            self.array(message.tensor, value)
        elif kind is Function:
            message.func.name = self._name_of(value)
        elif kind is tuple and all(map(_is_int64, value)):
            message.list.SetInParent()
            message.list.i.extend(value)
        else:
            tag, fields = _as_record(value)
            message.func.name = _PREFIX + tag
            for number, field in enumerate(fields):
                self.write(message.func.attr[str(number)], field, depth + 1)


def _as_record(value: Any) -> tuple[str, Sequence[Any]]:
    """The tag and the fields of a value's record. `_MAKERS` has the inverse for each tag."""
    kind = type(value)
    if isinstance(value, Portable):
        return value.tag, value.fields()
    if kind in (tuple, list):
        return kind.__name__, value
    if kind in (dict, OrderedDict):
        return kind.__name__, [part for item in value.items() for part in item]
    if kind in (int, float):
        return kind.__name__, [hex(value) if kind is int else value.hex()]
    if kind is complex:
        return "complex", [value.real, value.imag]
    if kind is bytes:
        return "bytes", [value.hex()]
    if isinstance(value, np.generic) and value.dtype in SUPPORTED:
        return "scalar", [np.asarray(value)]
    if kind is Tensor:
        return "tensor", [value._buffer]
    if kind is TensorType:
        return "type", value
    if isinstance(value, BaseException):
        return "error", [kind, value.args, vars(value)]
    if isinstance(value, type) and issubclass(value, BaseException):
        if _ERRORS.get(value.__name__) is not value:
            raise NotPortable(
                f"the exception class {value.__name__}, which is not a common built-in one"
            )
        return "error_class", [value.__name__]
    if (parts := tree.split(value)) is not None:
        names = getattr(kind, "_fields", parts[0])
        tag = "namedtuple" if isinstance(value, tuple) else "dataclass"
        return tag, [kind.__name__, tuple(names), *parts[1]]
    name = getattr(value, "__name__", None)
    raise NotPortable(f"the {kind.__name__} `{name}`" if name else f"a {kind.__name__} object")


class AttrReader:
    def __init__(self, function_named: Callable[[str], Function]) -> None:
        self._function_named = function_named

    def array(self, message: Any) -> Array:
        return tensors.read_array(message)

    def read(self, message: Any) -> Any:
        """The inverse of `AttrWriter.write`. Anything else raises ValueError or TypeError."""
        match message.WhichOneof("value"):
            case None:
                return None
            case "b" | "i" as field:
                return getattr(message, field)
            case "s":
                return message.s.decode("utf-8", "surrogatepass")
            case "type":
                return tensors.read_dtype(message.type)
            case "tensor":
                return self.array(message.tensor)
            case "list":
                return tuple(message.list.i)
            case "func":
                return self._record(message.func)
            case field:
                raise ValueError(f"an attribute uses the field `{field}`")

    def _record(self, record: Any) -> Any:
        if not record.name.startswith(_PREFIX):
            return self._function_named(record.name)
        tag, keys = record.name.removeprefix(_PREFIX), list(map(str, range(len(record.attr))))
        make = KINDS[tag].from_fields if tag in KINDS else _MAKERS.get(tag)
        if make is None:
            raise ValueError(f"unknown kind of value {tag!r:.60}; {NEWER}")
        if set(record.attr) != set(keys):
            raise ValueError(f"the fields of a {tag} are not numbered from 0")
        return make(*[self.read(record.attr[key]) for key in keys])


def _error_class(name: Any) -> type[BaseException]:
    if (kind := _ERRORS.get(expect("the name of an exception", name, str))) is None:
        raise ValueError(f"unknown exception class {name!r:.60}")
    return kind


def _error(kind: Any, args: Any, attributes: Any) -> BaseException:
    error: BaseException = expect("an exception", kind, type)(*args)
    vars(error).update(expect("an exception", attributes, dict, str))
    return error


def _type(dtype: Any, shape: Any, linear: Any) -> TensorType:
    expect("a shape", shape, tuple, int | None)
    shape = tensors.check_shape(tuple(dim if dim is None else int(dim) for dim in shape))
    return TensorType(expect("a dtype", dtype, np.dtype), shape, expect("a type", linear, bool))


@functools.lru_cache(maxsize=1024)
def _record_class(make: Callable[..., type], name: str, fields: tuple[str, ...]) -> Any:
    """A class with the name and fields of the user's, whose own code cannot be loaded."""
    for word in (name, *fields):
        if not word.isidentifier() or word.startswith("__"):
            raise ValueError(f"{word!r:.60} cannot name a class or a field")
    return make(name, fields)


def _instance(make: Callable[..., type], name: Any, fields: Any, *values: Any) -> Any:
    kind = _record_class(make, expect("a class", name, str), expect("a class", fields, tuple, str))
    return kind(*values)


def _mapping(kind: type, *parts: Any) -> Any:
    return kind(zip(parts[::2], parts[1::2], strict=True))


_MAKERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "dict": functools.partial(_mapping, dict),
    "OrderedDict": functools.partial(_mapping, OrderedDict),
    "int": lambda digits: int(digits, 16),
    "float": float.fromhex,
    "complex": complex,
    "bytes": bytes.fromhex,
    "scalar": lambda array: expect("a scalar", array, np.ndarray).reshape(())[()],
    "tensor": lambda array: wrap(expect("a tensor", array, np.ndarray)),
    "type": _type,
    "error": _error,
    "error_class": _error_class,
    "namedtuple": functools.partial(_instance, namedtuple),
    "dataclass": functools.partial(_instance, dataclasses.make_dataclass),
}
