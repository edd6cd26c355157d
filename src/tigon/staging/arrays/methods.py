"""Gives staged arrays the operators, methods and protocols of `ndarray`. Importing it does so."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.tensor import ArrayMethods
from tigon.ops.base.conversion import asarray
from tigon.ops.surface.numpy_counterparts import method_counterpart
from tigon.staging.arrays import indexing, viewing
from tigon.staging.arrays.computing import as_tensors, assigned, before_cast, operator_result
from tigon.staging.arrays.float_traps import check_traps
from tigon.staging.arrays.numpy_calls import call_numpy, computed, written_arguments
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.writing import store_result
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region

ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_OTHER_OPERATORS = ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert")
# `a.name(...)` is `numpy.name(a, ...)`.
_LIKE_FUNCTIONS = """all any argmax argmin argpartition argsort choose clip cumprod cumsum diagonal
    dot max mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take
    trace var""".split()  # noqa: SIM905


class FlatIterator(StagedArray):
    """`a.flat`, which writes through to the array but gives copies."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        item = indexing.get_item(self, key)
        return viewing.copy_of(item) if isinstance(item, StagedArray) else item


def _operator(name: str) -> Callable[..., Any]:
    def method(array: StagedArray, *others: Any) -> Any:
        result = getattr(ArrayMethods, name)(array.read(), *as_tensors(others))
        if (plain := name.strip("_"))[1:] in ARITHMETIC:  # It is reflected.
            check_traps(plain[1:], result, [*others, array])
        else:
            check_traps(plain, result, [array, *others])
        return operator_result(result, [array, *others])

    return method


def _in_place(name: str) -> Callable[..., Any]:
    def method(array: StagedArray, other: Any) -> Any:
        result = getattr(operator, f"__{name}__")(array.read(to_update=True), as_tensors(other))
        check_traps(name, result, [array, other])
        if not np.can_cast(result.dtype, array.dtype, "same_kind"):  # For NumPy's own error.
            getattr(operator, f"__i{name}__")(*(np.ones((1, 1), x.dtype) for x in (array, result)))
        store_result(array, result)
        return array

    return method


def _like(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: call_numpy(function, args, kwargs)


def _by_counterpart(name: str, may_share: bool = False) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        ours = method_counterpart(name)
        assert ours is not None
        return computed(name, ours, args, kwargs, may_share)

    return method


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _reshape(array: StagedArray, *shape: Any, **options: Any) -> Any:
    return call_numpy(np.reshape, (array, _one_or_many(shape)), options)


def _transpose(array: StagedArray, *axes: Any) -> Any:
    return call_numpy(np.transpose, (array, _one_or_many(axes) if axes else None), {})


def _copy(array: StagedArray, order: str = "C") -> Any:
    return viewing.copy_of(array) if order == "C" else call_numpy(np.copy, (array, order), {})


def _flatten(array: StagedArray, order: str = "C") -> Any:
    if order != "C":
        return viewing.copy_of(call_numpy(np.ravel, (array, order), {}))
    return viewing.copy_of(viewing.always_reshaped(array, -1))


def _astype(array: StagedArray, dtype: Any, *args: Any, copy: bool = True, **options: Any) -> Any:
    if not (copy or args or options) and np.dtype(dtype) == array.dtype:
        return array
    if not (args or options) and (wide := before_cast(array, dtype)) is not array:
        check_traps("astype", wide, [array])
        array = StagedArray.of(wide, array.is_ordered)
    return _by_counterpart("astype", not copy)(array, dtype, *args, **options)


def _conjugate(array: StagedArray) -> Any:
    return _by_counterpart("conj")(array) if array.dtype.kind == "c" else array


def _view(array: StagedArray, dtype: Any = None) -> Any:
    if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != array.dtype:
        raise run_eagerly("an array is viewed with another dtype", "use `astype`")
    return StagedArray(array.views, array.selector)


def _fill(array: StagedArray, value: Any) -> None:
    array.write(assigned(value, array.dtype, 0))


def _sort(array: StagedArray, *args: Any, **options: Any) -> None:
    array.write(asarray(call_numpy(np.sort, (array.read(to_update=True), *args), options)))


def _flat(array: StagedArray) -> FlatIterator:
    flat = viewing.always_reshaped(array, -1)
    return FlatIterator(flat.views, flat.selector)


def _missing(array: StagedArray, name: str) -> Any:
    if name.startswith("_") or not hasattr(np.ndarray, name):
        raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
    raise run_eagerly(f"`{name}` of an array is used", "do that outside the staged function")


def _array_function(_: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    targets = written_arguments(function, args, kwargs)
    is_real = active_region() is None and any(isinstance(x, np.ndarray) for x in targets)
    result = NotImplemented if is_real else call_numpy(function, args, kwargs)
    if result is not NotImplemented:
        return result
    return function(*as_tensors(args), **{k: as_tensors(v) for k, v in kwargs.items()})


def _array_ufunc(_: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return _array_function(_, function, (), inputs, kwargs)


def _install() -> None:
    specials = [*ARITHMETIC, *[f"r{name}" for name in ARITHMETIC], *_OTHER_OPERATORS]
    methods: dict[str, Any] = {
        **{f"__{name}__": _operator(f"__{name}__") for name in specials},
        **{f"__i{name}__": _in_place(name) for name in ARITHMETIC},
        **{name: _like(getattr(np, name)) for name in _LIKE_FUNCTIONS},
        **{name: _by_counterpart(name) for name in ("compress", "tolist")},
        **{name: property(_like(getattr(np, name))) for name in ("real", "imag")},
        "T": property(_like(np.transpose)),
        "mT": property(_like(np.matrix_transpose)),
        "flat": property(_flat),
        "itemsize": property(lambda array: array.dtype.itemsize),
        "nbytes": property(lambda array: array.dtype.itemsize * array.size),
        "astype": _astype,
        "conj": _conjugate,
        "conjugate": _conjugate,
        "copy": _copy,
        "fill": _fill,
        "flatten": _flatten,
        "reshape": _reshape,
        "sort": _sort,
        "transpose": _transpose,
        "view": _view,
        "__array_function__": _array_function,
        "__array_ufunc__": _array_ufunc,
        "__copy__": _like(np.copy),
        "__deepcopy__": lambda array, memo: call_numpy(np.copy, (array,), {}),
        "__getattr__": _missing,
        "__getitem__": indexing.get_item,
        "__setitem__": indexing.set_item,
    }
    for name, method in methods.items():
        setattr(StagedArray, name, method)


_install()
