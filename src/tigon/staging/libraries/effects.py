"""Library calls whose results are not used, as effects of the compiled code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tigon.core.dtypes import Array
from tigon.core.errors import StagingError, staging_error
from tigon.core.portable import NotPortable
from tigon.core.tensor import ArrayMethods
from tigon.ops.base.effects import perform
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.libraries.call_templates import (
    MAX_DEPTH,
    is_stand_in,
    label_of,
    require_no_stores,
)
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.prelude import PreludeCall, made_ahead, observe
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region
from tigon.staging.values.mutation import fresh
from tigon.staging.values.output import Deferred, Output
from tigon.staging.values.text import parts_but_text


class HasRead(NamedTuple):
    """The state of a region with a read that the prelude makes for all of its runs."""


def must_wait(call: PreludeCall, region: Region) -> bool:
    """Whether a call that is made for its effect belongs in the compiled code."""
    staged = [x for x in _tensors_in(call) if is_staged(x)]
    return (
        region.parent is not None or region.may_have_failed() or not all(map(is_stand_in, staged))
    )


class _LibraryEffect(Output):
    error_type = Exception

    def __init__(self, call: PreludeCall, deferred: Deferred, label: str) -> None:
        super().__init__(self._make, deferred)
        self._library_function, self._label = call.function, label

    def __call__(self, arrays: Sequence[Array]) -> None:
        call = PreludeCall(self._library_function, *self._call.resolve(arrays))
        if (outcome := made_ahead(call)) is None:
            super().__call__(arrays)
        else:
            outcome.apply(call)

    def stands_for(self) -> Callable[..., Any]:
        return self._library_function

    def _make(self, *args: Any, **kwargs: Any) -> None:
        call = PreludeCall(self._library_function, args, kwargs)
        if (outcome := observe(call)).changes:
            raise staging_error(
                f"{self._label} changes its argument, under a tensor condition or after a `print`",
                cause="compiled code calls it at that point, and can only give it a copy",
                fix="make the call at the start of the function, or outside it",
            )
        outcome.apply(call)

    def fields(self) -> Sequence[Any]:
        raise NotPortable(f"a call of {self._label}")


def defer(call: PreludeCall, region: Region, may_take_tensors: bool = False) -> None:
    """The compiled code keeps the objects that it is given, so they must stay the same ones."""
    heap, repeated = region.heap, ("loop", "optional loop", "recursion", "batch")
    if any(r.kind in repeated and heap.state(r, HasRead) is not None for r in region.ancestry()):
        problem = f"{label_of(call)} may change what the next trip of a staged loop reads"
        raise run_eagerly(problem, "read that before the loop")
    require_no_stores(call, region)
    are_numbers = all(getattr(x, "weak", False) for x in _tensors_in(call, parts_but_text))
    if not (are_numbers or may_take_tensors):
        problem = f"{label_of(call)} is given an object that holds tensors or variables"
        raise run_eagerly(problem, "move the call out of the staged function")

    def held(value: Any) -> Any:
        model = model_of(value)
        if model.is_plain_operand:
            return value
        if (source := heap.source(value)) is not None:
            region.trace.sources.pin(value)
            return region.trace.sources.values[source]
        if model.is_mutable and heap.origin(value) is Origin.OUTER:
            return value
        return model.maker(value)([held(part) for part in model.parts(value)])

    copy = PreludeCall(*held((call.function, tuple(call.args), fresh(dict(call.kwargs)))))
    deferred = Deferred((copy.args, copy.kwargs))
    perform(_LibraryEffect(copy, deferred, label_of(call)), deferred.take_tensors())
    region.trace.has_library_effects = True
    region.trace.bails_out_on.add(StagingError)


def _tensors_in(
    call: PreludeCall, parts: Callable[[Any], Sequence[Any]] | None = None
) -> list[Any]:
    return [x for x in reachable(tuple(call), MAX_DEPTH, parts) if isinstance(x, ArrayMethods)]
