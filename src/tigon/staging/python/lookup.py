"""Python's containers and NumPy's arrays, indexed by staged tensors."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.errors import staging_error
from tigon.core.tensor import ArrayMethods
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import stack
from tigon.ops.math.reductions import argmax
from tigon.staging.trace.patterns import Conflict, describe, join
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.values.mutation import will_mutate


class Lookup:
    """Stands in for the container in `container[key]`."""

    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        container, kind = self._container, type(self._container)
        if (region := active_region()) and region.parent and _makes_item(container, key):
            will_mutate(container, "a defaultdict gets a new key")
        if region is None or kind not in (np.ndarray, list, tuple, dict):
            return container[key]
        if kind is np.ndarray:
            return (asarray(container) if _mentions_tensors(key) else container)[key]
        if not isinstance(key, ArrayMethods) or not container:
            return container[key]
        if kind is not dict:
            return _chosen(container, key)
        if not getattr(key, "weak", False) or not all(
            type(k) in (int, float, bool) for k in container
        ):
            return container[key]
        matches = stack([key == known for known in container])
        raise_if(~matches.any(), KeyError("a staged number is not among the dict's keys"))
        return _chosen(list(container.values()), argmax(matches))


def _makes_item(container: Any, key: Any) -> bool:
    return isinstance(container, defaultdict) and key not in container


def _mentions_tensors(key: Any) -> bool:
    parts = [
        p
        for k in tree.flatten(key)[0]
        for p in ((k.start, k.stop) if isinstance(k, slice) else (k,))
    ]
    return any(isinstance(part, ArrayMethods) for part in parts)


def _chosen(options: Sequence[Any], index: Any) -> Any:
    if index.ndim or index.dtype.kind not in "biu":
        raise TypeError(f"a list index must be an integer scalar, got {index.type}")
    try:
        pattern = functools.reduce(join, [describe(x, lambda leaf: False) for x in options])
        if any(slot.type.size is None for slot in pattern.slots()):
            raise Conflict(pattern, pattern)
    except Conflict:
        raise staging_error(
            "a tensor picks one of several Python values that differ in kind or shape",
            cause="the choice is made when the compiled code runs, so all must have one type",
            fix="choose with `if`, or make them tensors of one dtype and shape",
        ) from None
    position, count = asarray(index, "int64"), len(options)
    raise_if((position < -count) | (position >= count), IndexError("list index out of range"))
    columns = zip(*map(pattern.tensors, options), strict=True)
    return current_region().rebuilt(pattern, (stack(column)[position] for column in columns))
