"""One of several Python values, picked by a tensor."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tigon.core.errors import staging_error
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import stack
from tigon.staging.trace.patterns import Conflict, describe, join
from tigon.staging.trace.regions import current_region


def chosen(options: Sequence[Any], index: Any) -> Any:
    """`options[index]`. What differs among the options is stacked, and the stacks are indexed."""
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
