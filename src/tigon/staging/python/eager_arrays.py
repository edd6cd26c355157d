"""Calls that NumPy code makes under an eager `grad`, where it runs converted but not staged."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.autodiff.functional import takes_arrays
from tigon.staging.arrays.computing import as_tensors, map_leaves
from tigon.staging.arrays.numpy_calls import call_numpy, written_arguments
from tigon.staging.arrays.shadows import has_derivative, shadowed
from tigon.staging.arrays.staged_array import StagedArray
from tigon.staging.trace.purity import is_ours, module_of
from tigon.staging.trace.user_code import is_forwarding


def with_shadows(function: Any) -> Callable[..., Any] | None:
    """What to call in place of a function of NumPy's, SciPy's or ours. Any other gives None."""
    if function is isinstance:
        return _is_instance
    module = module_of(function)
    if is_ours(module):
        is_converting = not (takes_arrays(function) or is_forwarding(function))
        is_method = isinstance(getattr(function, "__self__", None), StagedArray)
        return functools.partial(_call_ours, function, is_converting and not is_method)
    is_numerical = module.partition(".")[0] in ("numpy", "scipy")
    return functools.partial(_call_numpy, function) if is_numerical else None


def _is_instance(value: Any, kinds: Any) -> bool:
    return isinstance(np.empty(0) if isinstance(value, StagedArray) else value, kinds)


def _shadowed(args: Any, kwargs: Any) -> tuple[Any, dict[str, Any]]:
    return map_leaves(shadowed, args), {k: map_leaves(shadowed, v) for k, v in kwargs.items()}


def _call_ours(function: Any, is_converting: bool, /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _shadowed(args, kwargs)
    if is_converting:
        args, kwargs = as_tensors(args), {k: as_tensors(v) for k, v in kwargs.items()}
    return function(*args, **kwargs)


def _call_numpy(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    given, owner = _shadowed(args, kwargs), getattr(function, "__self__", None)
    operands = [given[0], *given[1].values()]
    if not has_derivative(operands):
        return function(*given[0], **given[1])
    if isinstance(owner, np.ndarray):
        is_written = function.__name__ in ("fill", "put")
        array = shadowed(owner, operands if is_written else None)
        if isinstance(array, StagedArray):
            return getattr(array, function.__name__)(*given[0], **given[1])
    for target in written_arguments(function, args, kwargs):
        shadowed(target, will_get=operands)
    args, kwargs = _shadowed(args, kwargs)
    result = call_numpy(function, args, kwargs)
    return function(*args, **kwargs) if result is NotImplemented else result
