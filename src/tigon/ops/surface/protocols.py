"""How other libraries see a tensor: NumPy's protocols, DLPack, and the Array API's entry point.

Importing this module installs them. Values leave without a copy, as read-only memory. They do not
leave while a derivative is being taken through them, except by `.numpy()`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from tigon.core.devices import find_device
from tigon.core.dispatch import derivative_elsewhere, open_derivatives
from tigon.core.dtypes import SUPPORTED, Array
from tigon.core.observers import Observer, active
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.arguments import check_choice
from tigon.ops.base.conversion import asarray
from tigon.ops.surface import float_conversion  # noqa: F401
from tigon.ops.surface.inspection import API_VERSIONS
from tigon.ops.surface.numpy_counterparts import counterparts

_DLPACK_CPU = (1, 0)


def _is_watched(x: ArrayMethods) -> bool:
    if open_derivatives and isinstance(x, Tensor) and derivative_elsewhere([x]) is not None:
        return True
    observers = active(Observer)
    tensor = asarray(x) if observers else None
    return tensor is not None and any(observer._follows(tensor) for observer in observers)


def _would_drop_gradient(what: str) -> TypeError:
    return TypeError(
        f"{what} would drop the gradient of a watched tensor; use tigon's functions, or call "
        f"`.numpy()` on the tensor to treat it as a constant"
    )


def _array(x: ArrayMethods, dtype: Any = None, copy: bool | None = None) -> Array:
    values = x._numpy()
    if _is_watched(x):
        raise _would_drop_gradient("conversion to a NumPy array")
    return np.array(values, dtype, copy=copy)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _tensors(args: Sequence[Any], kwargs: dict[str, Any]) -> list[ArrayMethods]:
    return [x for x in _leaves([args, *kwargs.values()]) if isinstance(x, ArrayMethods)]


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_as_numpy, value))
    return value._numpy() if isinstance(value, ArrayMethods) else value


def _with_numpy(
    name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Let NumPy do the work. From a watched tensor, it may make only booleans, integers or text."""
    values, options = _as_numpy(args), {key: _as_numpy(value) for key, value in kwargs.items()}
    if not any(map(_is_watched, _tensors(args, kwargs))):
        return function(*values, **options)
    if "out" not in kwargs:
        result = function(*values, **options)
        if all(np.asarray(leaf).dtype.kind in "biuU" for leaf in _leaves(result)):
            return result
    raise _would_drop_gradient(f"this call of `numpy.{name}`")


def _is_operand(value: Any) -> bool:
    if isinstance(value, np.generic) or type(value) is np.ndarray:
        return value.dtype.newbyteorder("=") in SUPPORTED
    return isinstance(value, ArrayMethods | int | float | complex | list | tuple)


def _array_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Ours whenever possible, since `array + tensor` comes here too."""
    ours = counterparts(_namespace()).get(ufunc)
    if ours is not None and method == "__call__" and not kwargs and all(map(_is_operand, inputs)):
        return ours(*inputs)
    if method == "at" and isinstance(inputs[0], ArrayMethods):
        # NumPy would write to it without asking whether it may.
        raise TypeError("tensors are immutable; write `x = x.at[index].add(value)`")
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return _with_numpy(name, getattr(ufunc, method), inputs, kwargs)


def _array_function(
    _: Any, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Ours only where NumPy's would not do: for a tensor that is staged or watched."""
    ours = counterparts(_namespace()).get(function)
    tensors = [asarray(x) for x in _tensors(args, kwargs)]
    if ours is not None and any(type(x) is not Tensor or _is_watched(x) for x in tensors):
        return ours(*args, **kwargs)
    # The function itself would dispatch again, to a tensor in a container that we do not know.
    return _with_numpy(
        function.__name__, getattr(function, "_implementation", function), args, kwargs
    )


array_namespaces: list[ModuleType] = []
"""`tigon`, which is written over this module, registers itself here."""


def _namespace(_: Any = None, /, *, api_version: str | None = None) -> Any:
    """The `tigon` module."""
    check_choice("__array_namespace__", "api_version", api_version, (None, *API_VERSIONS))
    return array_namespaces[0]


def _dlpack(
    x: ArrayMethods,
    /,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule. It shares memory if the consumer's version can mark that read-only."""
    values: Any = x._numpy()
    if _is_watched(x):
        raise BufferError(*_would_drop_gradient("export by DLPack").args)
    is_plain = values.flags.c_contiguous or values.flags.f_contiguous
    if copy is None and (max_version is None or max_version[0] < 1 or not is_plain):
        copy = True
    if copy is False and (max_version is None or max_version[0] < 1):
        raise BufferError("__dlpack__: sharing a tensor's memory needs `max_version` 1.0 or later")
    exported = values.copy() if copy else values
    return exported.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)


class SupportsDLPack(Protocol):
    def __dlpack__(self, /, *, stream: None = None) -> Any: ...


def from_dlpack(
    x: SupportsDLPack | Tensor, /, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor with the values of another library's array, which are copied so that they stay."""
    if isinstance(x, ArrayMethods):
        return asarray(x, device=device)
    if copy is False:
        raise BufferError("from_dlpack: a tensor must not change, so it cannot share this memory")
    return asarray(np.from_dlpack(x), device=device)


def _to_device(x: ArrayMethods, device: str, /, *, stream: None = None) -> Tensor:
    """The same values on this device."""
    find_device("to_device", device)
    check_choice("to_device", "stream", stream, (None,))
    return asarray(x)


for _name, _method in {
    "__array__": _array,
    "__array_ufunc__": _array_ufunc,
    "__array_function__": _array_function,
    "__array_namespace__": _namespace,
    "__dlpack__": _dlpack,
    "__dlpack_device__": lambda x: _DLPACK_CPU,
    "to_device": _to_device,
}.items():
    setattr(ArrayMethods, _name, _method)
