"""`tf.string`, and its tensors: NumPy arrays whose elements are `bytes` objects."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import PYTHON_NUMBERS, Array
from tigon.core.tensor import ArrayMethods, Tensor, wrap
from tigon.tf._ops.host import HostValue, NotNumbersError, host_op, require_host
from tigon.tf.errors import InvalidArgumentError


class StringDType:
    """The dtype of strings of bytes. NumPy takes it for `object`."""

    name, kind, dtype = "string", "O", np.dtype(object)
    as_numpy_dtype = np.object_
    is_bool = is_complex = is_floating = is_integer = is_unsigned = False
    base_dtype = real_dtype = property(lambda self: self, doc="Itself.")

    def __eq__(self, other: object) -> bool:
        return is_string_dtype(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> str:
        return "string"

    def __repr__(self) -> str:
        return "tf.string"

    def __str__(self) -> str:
        return self.name


string: Any = StringDType()
_NAMES = frozenset({"string", str, bytes, object, np.str_, np.bytes_, np.object_})


def is_string_dtype(dtype: Any) -> bool:
    if isinstance(dtype, np.dtype | StringDType):
        return dtype.kind in "OSTU"
    return isinstance(dtype, str | type) and dtype in _NAMES


def holds_text(value: Any) -> bool:
    """Whether it would convert to a tensor of strings. Its first element decides."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if type(value) in PYTHON_NUMBERS:
        return False
    if isinstance(value, str | bytes | StringTensor):
        return True
    if isinstance(value, ArrayMethods | HostValue) or not hasattr(value, "__array__"):
        return False
    if hasattr(value, "__tigon_tensor__"):  # It holds numbers, which may be staged.
        return False
    array = np.asarray(value)
    if array.dtype.kind == "O":
        return all(map(holds_text, array.flat[:1]))
    return array.dtype.kind in "STU"


def _encoded(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, list | tuple):
        raise ValueError("cannot make a tensor from lists of different lengths")
    raise TypeError(f"cannot put {value!r:.40} in a tensor of strings")


def _unwrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_unwrapped(item) for item in value]
    return value.tolist() if isinstance(value, StringTensor | np.ndarray) else value


def bytes_array(value: Any) -> Array:
    """The strings of a tensor, an array, a string or lists of those. Text is encoded as UTF-8."""
    if isinstance(value, StringTensor):
        return value._numpy()
    if isinstance(value, ArrayMethods | HostValue):
        raise NotNumbersError(f"expected a dense tensor of strings, got {value!r:.60}")
    given = np.array(_unwrapped(value) if isinstance(value, list | tuple) else value, object)
    return np.asarray(_encode_each(given), object)


_encode_each = np.frompyfunc(_encoded, 1, 1)


def string_tensor(strings: Any, origin: str | None = None) -> StringTensor:
    """A tensor over `bytes`, or a list or an array of them, that nobody will write to."""
    tensor = object.__new__(StringTensor)
    tensor._strings, tensor._origin = np.asarray(strings, object), origin
    return tensor


@contextlib.contextmanager
def naming(strings: Any) -> Iterator[None]:
    """A block that parses these strings. Its errors name the file that they were read from."""
    try:
        yield
    except InvalidArgumentError as error:
        if not isinstance(strings, StringTensor) or strings._origin is None:
            raise
        raise InvalidArgumentError(f"{strings._origin}: {error}") from None


def from_array(array: Any) -> Tensor:
    """`wrap`, for numbers or strings."""
    is_text = type(array) is bytes or array.dtype.kind == "O"
    return string_tensor(array) if is_text else wrap(array)


def empty_value(dtype: Any) -> Any:
    """What pads a tensor of this dtype."""
    return b"" if dtype is string else np.zeros((), dtype)


def blank(shape: Sequence[int], dtype: Any) -> Tensor:
    """Zeros, or empty strings."""
    return from_array(np.full(shape, empty_value(dtype), dtype))


def one_string(value: Any, name: str) -> bytes:
    if (strings := bytes_array(value)).ndim:
        raise InvalidArgumentError(f"`{name}` must be one string, got the shape {strings.shape}")
    return strings.item()  # type: ignore[no-any-return]


def _broadcast(operation: Callable[[Array, Array], Any], x: Any, y: Any) -> Tensor:
    operands = bytes_array(x), bytes_array(y)
    try:
        return from_array(operation(*operands))
    except ValueError as error:
        raise InvalidArgumentError(*error.args) from None


def _operator(operation: Callable[[Array, Array], Any]) -> Any:
    @host_op
    def method(self: StringTensor, other: Any) -> Any:
        return _broadcast(operation, self, other) if holds_text(other) else NotImplemented

    return method


class StringTensor(Tensor, HostValue):
    """What `tf.constant("text")` gives. It can be indexed, compared and joined with `+`."""

    __slots__ = ("_origin", "_strings")
    _strings: Array
    _origin: str | None
    __array_ufunc__ = None  # Makes `ndarray == tensor` call our operator.
    __hash__ = object.__hash__

    def _refuse(self) -> NoReturn:
        raise NotNumbersError("expected numbers, got a tensor of strings; see `tf.strings`")

    type = _buffer = property(_refuse)
    dtype = string

    def _numpy(self) -> Array:
        require_host()
        return self._strings

    def numpy(self) -> Any:
        """The `bytes` of a scalar, or else an array of them."""
        return self._numpy().copy()[()]

    _shape = property(lambda self: self._numpy().shape)
    ndim = property(lambda self: self._numpy().ndim)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The dimensions, in the form in which any other tensor gives them."""
        return wrap(np.broadcast_to(False, self._shape)).shape

    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)
    __add__, __radd__ = _operator(operator.add), _operator(lambda x, y: y + x)

    @host_op
    def __getitem__(self, key: Any) -> Tensor:
        def plain(part: Any) -> Any:
            return part._numpy()[()] if isinstance(part, ArrayMethods) else part

        try:
            return string_tensor(self._strings[tree.map_leaves(plain, key)])
        except IndexError as error:
            raise InvalidArgumentError(*error.args) from None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._numpy(), dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = tree.map_leaves(
            lambda x: x._numpy().copy() if isinstance(x, ArrayMethods) else x, (args, kwargs)
        )
        return getattr(function, "_implementation", function)(*args, **kwargs)

    def __float__(self) -> float:
        return float(self.item())

    def __copy__(self) -> StringTensor:
        return self

    def __deepcopy__(self, memo: Any) -> StringTensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return string_tensor, (self._strings,)

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)

    def __repr__(self) -> str:
        values = np.array2string(self._numpy(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, dtype=string)"
