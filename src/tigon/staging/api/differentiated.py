"""Calls a function under `grad` or its kin as converted code, with arrays of its own."""

from __future__ import annotations

from typing import Any

from tigon.autodiff.functional import DifferentiatedCall
from tigon.core import tree
from tigon.core.dispatch import chain, is_staging
from tigon.ops.base.conversion import is_weak
from tigon.staging.arrays.own import OwnArrays
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.python.calls import call_carrying
from tigon.staging.values.mutation import allocate_unknown


def call_converted(call: DifferentiatedCall) -> Any:
    if not is_staging():
        return call_carrying(call.f, call.args, call.kwargs)
    arrays = OwnArrays(call.transform)
    pairs = zip(call.args, call.given, strict=True)
    args = [_own(arrays, argument, given) for argument, given in pairs]
    kwargs = {name: _own(arrays, value, value) for name, value in call.kwargs.items()}
    return arrays.result(chain.get().base.call(call.f, args, kwargs))


def _own(arrays: OwnArrays, argument: Any, given: Any) -> Any:
    leaves, structure = tree.flatten(argument)
    if argument is given:
        own = list(map(arrays.copy_of, leaves))
    else:
        # A Python number meets an array as a NumPy scalar does, and leaves it an array.
        pairs = zip(leaves, tree.flatten(given)[0], strict=True)
        own = [arrays.holding(x, is_numpy(old) or is_weak(old)) for x, old in pairs]
    is_changed = any(new is not old for new, old in zip(own, leaves, strict=True))
    return allocate_unknown(structure.build(own), containers_only=True) if is_changed else argument
