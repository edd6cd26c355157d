"""Traces a function again and again, with the remedy for each refusal, until a trace works."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tigon.core.collector import rare_collections
from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.staging.arrays.inputs import (
    guardable_arrays,
)
from tigon.staging.dispatch.parameters import (
    Aliased,
)
from tigon.staging.dispatch.signatures import Arguments
from tigon.staging.dispatch.tracing import TraceRecord, trace_once
from tigon.staging.libraries.calls import evaluate, resolve_library
from tigon.staging.python.calls import convert_library, convert_own, resolve
from tigon.staging.trace.models import remembering_models
from tigon.staging.trace.patterns import Slot
from tigon.staging.trace.plan import Plan, Remedy, planning, take_remedy
from tigon.staging.trace.refusals import RunEagerly
from tigon.staging.trace.regions import FrontEnd, Region, Retrace, Strategy, Trace
from tigon.staging.values.dynamic.flattening import (
    read_flattened,
)
from tigon.staging.values.dynamic.making import make_dynamic
from tigon.staging.values.generators import generators_to_push

_FRONT_END = FrontEnd(
    resolve, resolve_library, evaluate, convert_library, convert_own, make_dynamic, read_flattened
)


class FlattenArguments(RunEagerly):
    """The call is to start again, with the arguments of these names as structures."""


def record(
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
    strategy: Strategy,
) -> tuple[TraceRecord, dict[int, Any]]:
    """Trace `f`, for arguments of which the leaves with `slots` are parameters.

    Also gives, by source, the values of the other inputs when the function read them.
    """
    plan = Plan()
    try:
        return _search(f, name, arguments, slots, strategy._replace(plan=plan))
    except FlattenArguments:
        raise
    except StagingError as error:
        if not plan.is_used:
            raise
        refusal = error
    # Without remedies, it may still be unrolled, take a number as a constant, or be plain Python.
    try:
        return _search(f, name, arguments, slots, strategy._replace(plan=Plan(is_open=False)))
    except StagingError as error:
        refusal.inputs |= error.inputs
        is_better = isinstance(error, RunEagerly) and not isinstance(refusal, RunEagerly)
        raise (RunEagerly(*refusal.args) if is_better else refusal) from None


def _search(
    f: Callable[..., Any],
    name: str,
    arguments: Arguments,
    slots: Sequence[Slot | None],
    strategy: Strategy,
) -> tuple[TraceRecord, dict[int, Any]]:
    """Trace until a strategy works."""
    first_error: BaseException | None = None
    with_first_trips = strategy
    while True:
        trace = Trace(_FRONT_END, strategy, arguments.leaves)
        try:
            with planning(strategy.plan), rare_collections(), remembering_models():
                return trace_once(trace, f, name, arguments, slots)
        except Retrace as retrace:
            strategy = retrace.strategy
            if not trace.strategy.whole_loops:
                with_first_trips = strategy._replace(whole_loops={})
        except Aliased:
            # The tensors themselves go in, and are captured like any others from outside.
            pairs = zip(slots, arguments.leaves, strict=True)
            slots = [None if type(leaf) is Tensor else slot for slot, leaf in pairs]
        except Exception as error:
            if strategy.whole_loops:  # They only save code, and the trace before this worked.
                strategy = with_first_trips
                continue
            if strategy.stages_blanks:  # That only saves traces.
                strategy = strategy._replace(stages_blanks=False)
                continue
            remedy = _remedy(error, trace)
            if remedy and (names := strategy.flattenable.intersection(remedy.flattened)):
                raise FlattenArguments(names) from None
            if strategy.plan.apply(remedy):
                continue
            _name_needed_inputs(error)
            is_refusal = isinstance(error, StagingError | RecursionError)
            is_refusal = is_refusal and not isinstance(error, RunEagerly)
            if outer := _arrays_to_guard(trace, error):
                strategy = strategy._replace(exact=strategy.exact | outer)
            elif is_refusal and trace.took_chances and not strategy.cautious:
                # Staging a long Python loop, or a recursion on numbers, may fail only further on.
                strategy, first_error = strategy._replace(cautious=True), error
            elif is_refusal and first_error is not None:
                raise first_error from None
            else:
                raise
        finally:
            # A trace has cycles, and the user's objects must not have to wait for the collector.
            trace.heap.clear()
            trace.sources.values.clear()


def _remedy(error: Exception, trace: Trace) -> Remedy | None:
    remedy = take_remedy(error)
    if remedy and any(trace.heap.site(kind) for kind in (*remedy.varying, *remedy.pooled)):
        return None  # The function defines the class, and so each trace has another.
    return generators_to_push(error, trace) or remedy


def _name_needed_inputs(error: Exception) -> None:
    if isinstance(error, StagingError) and (symbol := vars(error).pop("needed", None)) is not None:
        is_ours = isinstance(symbol.builder, Region)
        error.inputs = frozenset(symbol.builder.inputs_behind(symbol.value) if is_ours else ())


def _arrays_to_guard(trace: Trace, error: Exception) -> set[Hashable]:
    """The outer arrays that were inputs, and that may do better as constants."""
    outer = guardable_arrays(trace)
    return outer & error.inputs if isinstance(error, StagingError) and error.inputs else outer
