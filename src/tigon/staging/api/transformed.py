"""Calls a function under `grad`, its kin or an eager `batch`, with arrays of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tigon.autodiff.functional import TransformedCall
from tigon.core import tree
from tigon.core.dispatch import chain, is_staging
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import is_weak
from tigon.staging.arrays.own import OwnArrays
from tigon.staging.arrays.shadows import shadowing
from tigon.staging.arrays.staged_array import is_numpy
from tigon.staging.python.calls import call_carrying
from tigon.staging.values.mutation import allocate_unknown


def call_with_own_arrays(call: TransformedCall) -> Any:
    arrays = OwnArrays(call.transform, may_add=call.transform == "batch")
    pairs = zip(call.args, call.given, strict=True)
    args = [_own(arrays, argument, given) for argument, given in pairs]
    kwargs = {name: _own(arrays, value, value) for name, value in call.kwargs.items()}
    if is_staging():
        return arrays.result(chain.get().base.call(call.f, args, kwargs))
    with shadowing():
        try:
            return arrays.result(call_carrying(call.f, args, kwargs))
        finally:
            arrays.write_back()


def call_with_arrays(
    caller: str,
    f: Callable[[Any], Any],
    structure: tree.Structure,
    leaves: Sequence[Tensor],
    are_numpy: Sequence[bool],
) -> Any:
    """`f` of one nest of tensors, some of which it is to see as NumPy's arrays."""
    given = [np.empty(0) if flag else x for x, flag in zip(leaves, are_numpy, strict=True)]
    nest, like = structure.build(leaves), structure.build(given)
    return call_with_own_arrays(TransformedCall(caller, f, [nest], {}, [like]))


def _own(arrays: OwnArrays, argument: Any, given: Any) -> Any:
    leaves, structure = tree.flatten(argument)
    if argument is given:
        own = list(map(arrays.copy_of, leaves))
    else:
        # A Python number meets an array as a NumPy scalar does, and leaves it an array.
        pairs = zip(leaves, tree.flatten(given)[0], strict=True)
        own = [arrays.holding(x, is_numpy(old) or is_weak(old)) for x, old in pairs]
    is_changed = any(new is not old for new, old in zip(own, leaves, strict=True))
    if not is_changed:
        return argument
    copy = structure.build(own)
    return allocate_unknown(copy, containers_only=True) if is_staging() else copy
