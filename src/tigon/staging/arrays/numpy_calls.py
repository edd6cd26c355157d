"""A call of one of NumPy's or SciPy's functions, with staged values among its arguments.

A function that writes or gives a view has its own rule. Any other is computed on tensors by its
counterpart, and gives new arrays.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from tigon.ops.surface.numpy_counterparts import counterpart
from tigon.staging.arrays.computing import (
    as_numpy,
    as_tensors,
    is_ordered,
    leaves,
    operator_result,
)
from tigon.staging.arrays.constants import as_staged, can_be_staged, stage_instead
from tigon.staging.arrays.float_traps import check_traps
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.arrays.viewing import MAY_GIVE_VIEWS, VIEWERS, is_surely_new
from tigon.staging.arrays.writing import WRITERS, store_result, ufunc_at

_ALWAYS_ARRAYS = frozenset(
    """array asanyarray asarray astype broadcast_to copy cov empty empty_like full full_like ndarray
    ones ones_like reshape select squeeze where zeros zeros_like""".split()  # noqa: SIM905
)
"""The functions whose result without axes is an array, and not a scalar."""
_KEEP_ORDER = frozenset(
    """array astype clip copy cumprod cumsum dot empty empty_like eye full full_like identity max
    mean min ndarray ones ones_like outer prod sum where zeros zeros_like""".split()  # noqa: SIM905
)
"""Those whose result is in row-major order if their operands are."""


def call_numpy(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """NotImplemented if it is not a function of theirs that staging knows."""
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if isinstance(function, np.ufunc):
        return _call_ufunc(function, args, dict(kwargs))
    if isinstance(owner, np.ufunc) and name == "at":
        return ufunc_at(owner, writable(args[0]), *args[1:])
    key = function if isinstance(function, Hashable) else None  # A polynomial is not.
    if key in WRITERS:
        target, args, kwargs = _first_apart(function, args, kwargs)
        return WRITERS[function](writable(target), *args, **kwargs)
    if key in VIEWERS:
        array, rest, options = _first_apart(function, args, kwargs)
        if isinstance(array, StagedArray) or can_be_staged(array):
            view = VIEWERS[function](function, as_staged(array), *rest, **options)
            if view is not None:
                return view
    if (ours := counterpart(function)) is None:
        return NotImplemented
    if function is np.nan_to_num and isinstance(args[0], StagedArray):
        options = dict(zip(_parameter_names(function)[1:], args[1:], strict=False), **kwargs)
        out = None if options.pop("copy", True) else args[0]
        return computed(name, ours, args[:1], {**options, "out": out})
    may_share = key in VIEWERS or name in MAY_GIVE_VIEWS or not kwargs.get("copy", True)
    may_share = may_share and not is_surely_new(name, args, kwargs)
    args, kwargs = _with_out_by_name(key, args, kwargs)
    return computed(name, ours, args, kwargs, may_share)


def computed(
    name: str,
    ours: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    may_share: bool = False,
) -> Any:
    """Call a function of tensors. With `may_share`, NumPy's result might be a view."""
    options = {key: as_tensors(value) for key, value in kwargs.items() if key != "out"}
    out = kwargs.get("out")
    result = ours(*as_tensors(tuple(args)), **options)
    for part in leaves(result):
        check_traps(name, part, [*leaves((*args, *options.values()))], is_ufunc=False)
    if out is not None:
        out = writable(out[0] if type(out) is tuple else out)
        store_result(out, result)
        return out
    keeps_order = name in _KEEP_ORDER and options.get("order", "C") in ("C", "K")
    is_row_major = keeps_order and is_ordered([args, *kwargs.values()])
    result = as_numpy(result, is_row_major, has_scalars=name not in _ALWAYS_ARRAYS)
    if may_share:
        may_be_views(result, [args, *kwargs.values()])
    return result


def may_be_views(results: Any, operands: Any) -> None:
    """Make each array among the results a twin of each among the operands."""
    given = [
        as_staged(x) for x in leaves(operands) if isinstance(x, StagedArray) or can_be_staged(x)
    ]
    related = [each for x in given for s in x.storages for each in (s, *s.twins)]
    for result in leaves(results):
        if isinstance(result, StagedArray) and not any(result is x for x in given):
            for storage in result.storages:
                storage.may_be(related)


def written_arguments(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """Those to which a call would write."""
    function = function if isinstance(function, Hashable) else None
    if function in WRITERS or getattr(function, "__name__", "") == "at":
        return [_first_apart(function, args, kwargs)[0]]
    if isinstance(function, np.ufunc):
        return [*args[function.nin :], *leaves(kwargs.get("out", ()))]
    return [*leaves(_with_out_by_name(function, args, kwargs)[1].get("out", ()))]


def writable(target: Any) -> StagedArray:
    if isinstance(target, np.ndarray):
        stage_instead(target)
    if not isinstance(target, StagedArray):
        raise TypeError(f"only an array can be written to, not {type(target).__name__}")
    return target


def _call_ufunc(ufunc: np.ufunc, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    inputs, out = args[: ufunc.nin], kwargs.pop("out", None)
    outs = args[ufunc.nin :] or (out if type(out) is tuple else (out,))
    if (ours := counterpart(ufunc)) is None:
        return NotImplemented
    where = kwargs.pop("where", True) if any(each is not None for each in outs) else True
    options = {key: as_tensors(value) for key, value in kwargs.items()}
    result = ours(*as_tensors(tuple(inputs)), **options)
    results = list(result) if ufunc.nout > 1 else [result]
    for position, value in enumerate(results):
        check_traps(ufunc.__name__, value, inputs, is_ufunc=ufunc.signature is None)
        if position < len(outs) and outs[position] is not None:
            results[position] = target = writable(outs[position])
            store_result(target, value, where, kwargs.get("casting"), ufunc)
        else:
            results[position] = operator_result(value, [*inputs, np.bool_()])
    return tuple(results) if ufunc.nout > 1 else results[0]


@functools.cache
def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD]


def _first_apart(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The first argument, the others by position, and those by name."""
    if args:
        return args[0], args[1:], kwargs
    options = dict(kwargs)
    return options.pop(next(iter(_parameter_names(function)), "a")), (), options


def _with_out_by_name(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    names = _parameter_names(function)
    if "out" not in names[: len(args)]:
        return args, kwargs
    position = names.index("out")
    return args[:position], {**dict(zip(names[position:], args[position:], strict=False)), **kwargs}
