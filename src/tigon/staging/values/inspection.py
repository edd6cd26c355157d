"""Guards for what Python or a library may read of a value: to compare, hash, format or copy it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import active_region

_MAX_DEPTH = 7


def inspected(value: Any, names: Collection[str] | None = (), only_copies: bool = False) -> Any:
    """A value that code which is not converted may now look into.

    That code may also ask the parts for the attributes in `names`, or for any if it is None.
    """
    if not model_of(value).is_constant and active_region() is not None:
        for found in reachable(value, _MAX_DEPTH, lambda part: model_of(part).inspect(part, names)):
            if model_of(found).needs_loading and not only_copies:
                raise run_eagerly(
                    "Python looks into a container, and tensors decide what one of its items is",
                    "take that item out, and use it by itself",
                )
    return value
