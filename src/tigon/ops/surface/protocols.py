"""How other libraries see a tensor: NumPy's protocols, DLPack, and the Array API's entry point.

Importing this module installs them. Values leave without a copy, as read-only memory. They do not
leave while a derivative is being taken through them, except by `.numpy()`.
"""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from tigon.core.devices import find_device
from tigon.core.dtypes import SUPPORTED, Array
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.ops.base.arguments import check_choice
from tigon.ops.base.conversion import asarray
from tigon.ops.surface import float_conversion  # noqa: F401
from tigon.ops.surface.inspection import API_VERSIONS
from tigon.ops.surface.numpy_counterparts import counterpart, shared_ufuncs
from tigon.ops.surface.numpy_values import is_watched, tensors_in, with_numpy, would_drop_gradient

_DLPACK_CPU = (1, 0)


def _array(x: ArrayMethods, dtype: Any = None, copy: bool | None = None) -> Array:
    values = x._numpy()
    if is_watched(x):
        raise would_drop_gradient("conversion to a NumPy array")
    return np.array(values, dtype, copy=copy)


def _is_operand(value: Any) -> bool:
    if isinstance(value, np.generic) or type(value) is np.ndarray:
        return value.dtype.newbyteorder("=") in SUPPORTED
    return isinstance(value, ArrayMethods | int | float | complex | list | tuple)


def _needs_ours(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """NumPy's own functions would not do for a tensor that is staged or watched."""
    tensors = map(asarray, tensors_in(args, kwargs))
    return any(type(x) is not Tensor or is_watched(x) for x in tensors)


def _array_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Those in `tigon` always give a tensor, since `array + tensor` comes here too."""
    ours = shared_ufuncs(_namespace()).get(ufunc)
    if ours is not None and method == "__call__" and not kwargs and all(map(_is_operand, inputs)):
        return ours(*inputs)
    if method == "at" and isinstance(inputs[0], ArrayMethods):
        # NumPy would write to it without asking whether it may.
        raise TypeError("tensors are immutable; write `x = x.at[index].add(value)`")
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return _array_function(_, function, (), inputs, kwargs)


def _array_function(
    _: Any, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if _needs_ours(args, kwargs) and (ours := counterpart(function)) is not None:
        return ours(*args, **kwargs)
    return with_numpy(function.__name__, function, args, kwargs)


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
    if is_watched(x):
        raise BufferError(*would_drop_gradient("export by DLPack").args)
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
