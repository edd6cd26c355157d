"""The immutable array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from tigon.core.dtypes import Array, DType
from tigon.core.types import TensorType

Dim: TypeAlias = "int | Tensor"
Binary: TypeAlias = "Callable[[Any, Any], Tensor]"
Unary: TypeAlias = "Callable[[Any], Tensor]"

row_hooks: list[Callable[[ArrayMethods, Any], None]] = []
"""Each is told of every trip of a loop over a tensor. `tigon.tf` then renews its seeded draws."""


class ArrayMethods:
    """What tensors and variables share. `tigon.ops.surface` supplies the rest."""

    __slots__ = ()
    __array_priority__ = 100  # Makes `ndarray + tensor` call our reflected operator.
    __hash__ = object.__hash__

    if TYPE_CHECKING:
        __add__: ClassVar[Binary]
        __radd__: ClassVar[Binary]
        __sub__: ClassVar[Binary]
        __rsub__: ClassVar[Binary]
        __mul__: ClassVar[Binary]
        __rmul__: ClassVar[Binary]
        __truediv__: ClassVar[Binary]
        __rtruediv__: ClassVar[Binary]
        __floordiv__: ClassVar[Binary]
        __rfloordiv__: ClassVar[Binary]
        __mod__: ClassVar[Binary]
        __rmod__: ClassVar[Binary]
        __pow__: ClassVar[Binary]
        __rpow__: ClassVar[Binary]
        __matmul__: ClassVar[Binary]
        __rmatmul__: ClassVar[Binary]
        __and__: ClassVar[Binary]
        __rand__: ClassVar[Binary]
        __or__: ClassVar[Binary]
        __ror__: ClassVar[Binary]
        __xor__: ClassVar[Binary]
        __rxor__: ClassVar[Binary]
        __lshift__: ClassVar[Binary]
        __rlshift__: ClassVar[Binary]
        __rshift__: ClassVar[Binary]
        __rrshift__: ClassVar[Binary]
        __lt__: ClassVar[Binary]
        __le__: ClassVar[Binary]
        __gt__: ClassVar[Binary]
        __ge__: ClassVar[Binary]
        __eq__: ClassVar[Binary]  # type: ignore[assignment]
        __ne__: ClassVar[Binary]  # type: ignore[assignment]
        __getitem__: ClassVar[Binary]
        __neg__: ClassVar[Unary]
        __pos__: ClassVar[Unary]
        __abs__: ClassVar[Unary]
        __invert__: ClassVar[Unary]
        astype: ClassVar[Binary]
        reshape: ClassVar[Callable[..., Tensor]]
        flatten: ClassVar[Callable[..., Tensor]]
        ravel: ClassVar[Callable[..., Tensor]]
        squeeze: ClassVar[Callable[..., Tensor]]
        swapaxes: ClassVar[Callable[..., Tensor]]
        transpose: ClassVar[Callable[..., Tensor]]
        clip: ClassVar[Callable[..., Tensor]]
        copy: ClassVar[Callable[..., Tensor]]
        cumsum: ClassVar[Callable[..., Tensor]]
        cumprod: ClassVar[Callable[..., Tensor]]
        dot: ClassVar[Callable[..., Tensor]]
        sum: ClassVar[Callable[..., Tensor]]
        mean: ClassVar[Callable[..., Tensor]]
        max: ClassVar[Callable[..., Tensor]]
        min: ClassVar[Callable[..., Tensor]]
        any: ClassVar[Callable[..., Tensor]]
        all: ClassVar[Callable[..., Tensor]]
        prod: ClassVar[Callable[..., Tensor]]
        std: ClassVar[Callable[..., Tensor]]
        var: ClassVar[Callable[..., Tensor]]
        argmax: ClassVar[Callable[..., Tensor]]
        argmin: ClassVar[Callable[..., Tensor]]
        argsort: ClassVar[Callable[..., Tensor]]
        diagonal: ClassVar[Callable[..., Tensor]]
        repeat: ClassVar[Callable[..., Tensor]]
        round: ClassVar[Callable[..., Tensor]]
        take: ClassVar[Callable[..., Tensor]]
        trace: ClassVar[Callable[..., Tensor]]
        nonzero: ClassVar[Callable[..., tuple[Tensor, ...]]]
        conjugate: ClassVar[Unary]
        __array__: ClassVar[Callable[..., Array]]
        __float__: ClassVar[Callable[[Any], float]]
        __complex__: ClassVar[Callable[[Any], complex]]
        conj: ClassVar[Unary]
        real: Tensor
        imag: Tensor
        T: Tensor
        mT: Tensor
        at: Any

    @property
    def type(self) -> TensorType:
        raise NotImplementedError

    def numpy(self) -> Array:
        """The values, as a read-only NumPy array."""
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        """The type of the elements: one of NumPy's dtype objects."""
        return self.type.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """The dimensions. In a staged function, one that is left open is a scalar tensor."""
        return self.type.shape

    # `tigon run` patches `shape` and `numpy`, and so does a trace of Keras. Tigon's own code uses
    # these names, which no patch changes. A subclass that overrides one must set its twin too.
    _shape = shape
    _numpy = numpy

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.shape)

    @property
    def size(self) -> Any:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def device(self) -> str:
        """The device that computed it. Its values are in this process's memory in any case."""
        return getattr(self, "_device", "CPU:0")

    def item(self) -> Any:
        """The one element, as a Python number."""
        return self._numpy().item()

    def tolist(self) -> Any:
        """The values, as nested lists of Python numbers."""
        return self._numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self._numpy())

    def __int__(self) -> int:
        return int(self._numpy())

    def __index__(self) -> int:
        return self._numpy().__index__()

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item(), ndigits)

    def __trunc__(self) -> int:
        return math.trunc(self.item())  # type: ignore[no-any-return]

    def __divmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tensor, Tensor]:
        return other // self, other % self

    def __format__(self, spec: str) -> str:
        return format(self._numpy(), spec)

    def __str__(self) -> str:
        return str(self._numpy())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError(f"{self.type} is a scalar, and has no length")
        return int(self._shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self._row(i) for i in range(len(self)))

    def _row(self, index: Any) -> Tensor:
        """The item for one trip of a `for` loop."""
        for hook in row_hooks:
            hook(self, index)
        return self[index]

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("tensors are immutable; write `x = x.at[index].set(value)`")

    def __repr__(self) -> str:
        name = type(self).__name__
        values = np.array2string(self._numpy(), separator=", ", prefix=f"{name}(")
        return f"{name}({values}, dtype={self.dtype})"


_value_watcher: ContextVar[Callable[[Tensor], None] | None] = ContextVar(
    "tigon.value_watcher", default=None
)


@contextmanager
def watching_values(watcher: Callable[[Tensor], None]) -> Iterator[None]:
    """In this block, `watcher` is told of each tensor whose values Python takes."""
    token = _value_watcher.set(watcher)
    try:
        yield
    finally:
        _value_watcher.reset(token)


class Tensor(ArrayMethods):
    """An immutable array. Make one with `tigon.asarray` or another creation function."""

    __slots__ = ("__weakref__", "_buffer", "_device")
    _buffer: Array
    _device: str  # Unset for the local CPU.

    weak = False
    """Whether this stands for a Python number. That happens while staging, and under `grad`."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("make a tensor with `tigon.asarray(values)`")

    @property
    def type(self) -> TensorType:
        # Several times as fast as the constructor, and every op asks.
        return tuple.__new__(TensorType, (self._buffer.dtype, self._buffer.shape, False))

    @property
    def dtype(self) -> DType:
        """The type of the elements: one of NumPy's dtype objects."""
        dtype: DType = self._buffer.dtype
        return dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """The dimensions. In a staged function, one that is left open is a scalar tensor."""
        shape: tuple[int, ...] = self._buffer.shape
        return shape

    def numpy(self) -> Array:
        """The values, as a read-only NumPy array."""
        if (watcher := _value_watcher.get()) is not None:
            watcher(self)
        view = self._buffer.view()
        view.setflags(write=False)  # Several times as quick as assigning the flag.
        return view

    _shape = shape
    _numpy = numpy

    def _with_weak(self, weak: bool) -> Tensor:
        """The same value, marked as a Python number or not. Only a staged tensor has the mark."""
        return self


def shape_of(array: Any) -> tuple[Any, ...]:
    """The unpatched shape of a tensor or a variable, that of another array, or else ()."""
    return array._shape if isinstance(array, ArrayMethods) else tuple(getattr(array, "shape", ()))


_new, _ndarray = object.__new__, np.ndarray  # Every op and call ends here, so each lookup counts.


def wrap(buffer: Any) -> Tensor:
    """A tensor over an array that nobody will write to."""
    tensor = _new(Tensor)
    tensor._buffer = buffer if type(buffer) is _ndarray else np.asarray(buffer)
    return tensor


def computed_on(device: str, buffer: Any) -> Tensor:
    """`wrap`, for an array that another device has computed."""
    tensor = wrap(buffer)
    tensor._device = device
    return tensor
