"""`is`, for objects of which staged code may hold a copy or a number."""

from __future__ import annotations

from typing import Any

from tigon.staging.pools.pool import address_of
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of
from tigon.staging.trace.plan import with_remedy
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region


def may_be_one(a: Any, b: Any) -> bool:
    """Whether they may be one object on some path, of which a staged construct has made a copy."""
    heap = current_region().heap
    return (
        a is not b and type(a) is type(b) and any(x in heap and heap[x].may_alias for x in (a, b))
    )


def _may_be_outer(*values: Any) -> bool:
    """Whether they are of one class, and none is known to be new."""
    heap, addresses = current_region().heap, map(address_of, values)
    pairs = zip(values, addresses, strict=True)
    are_outer = all(
        x.pool.is_input if x else heap.origin(v) is not Origin.ALLOCATED for v, x in pairs
    )
    return are_outer and len({type(model_of(x).examples(x)[0]) for x in values}) == 1


def same_object(a: Any, b: Any) -> Any:
    """A boolean, or the scalar that stands for it. Neither is a `Choice`."""
    assert Choice not in (type(a), type(b))
    first, second = address_of(a), address_of(b)
    if first is not None and second is not None and first.pool is second.pool:
        return (first.row == second.row)._with_weak(True)
    if any(x is not None and x.pool.is_input for x in (first, second)) and _may_be_outer(a, b):
        problem = "`is` compares objects from outside, of which tensors choose one"
        raise run_eagerly(problem, "reach both through one argument")
    if may_be_one(a, b):
        error = run_eagerly(
            f"tensors decide whether `is` holds for a {type(a).__name__}",
            "keep a flag that says which it is",
        )
        raise with_remedy(error, model_of(a).remedy_for_change(a))
    return current_region().trace.sources.are_same(a, b)
