"""Finds out, by trying it, whether a library call under tensor control only reads.

Such a call stands for any number of runs, or none. It may join the prelude if it draws nothing,
changes neither a file nor its object, and gives the same when it is made twice.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.staging.libraries.call_templates import (
    MAX_DEPTH,
    label_of,
    owner_of,
)
from tigon.staging.libraries.object_states import (
    ObjectStates,
    may_change_out_of_sight,
    parts_with_fields,
    public_attributes,
)
from tigon.staging.libraries.visible_effects import VisibleEffect, without_visible_effects
from tigon.staging.trace.models import model_of, reachable
from tigon.staging.trace.prelude import Outcome, PreludeCall, alike, current_prelude, observe
from tigon.staging.trace.purity import module_of
from tigon.staging.trace.refusals import run_eagerly, under_tensor_control
from tigon.staging.values.attributes import name_of
from tigon.staging.values.library_objects import LibraryObjectModel
from tigon.staging.values.random_states import GeneratorStates, is_generator

_NEVER_READS = (open, next, os.urandom)
_NEW_IDENTIFIERS = (("uuid", "uuid1"), ("uuid", "uuid4"))  # By name, as `uuid` is slow to import.
_GENERATOR_DEPTH = 7


def generators_in(call: PreludeCall) -> list[Any]:
    return list(filter(is_generator, reachable(tuple(call), _GENERATOR_DEPTH, parts_with_fields)))


def generator_states(call: PreludeCall) -> GeneratorStates:
    return GeneratorStates(generators_in(call))


def _has_effect(call: PreludeCall) -> bool:
    owner = owner_of(call.function)
    is_stateful = is_generator(owner) or isinstance(owner, io.IOBase | Iterator)
    is_stateful |= (module_of(call.function), name_of(call.function)) in _NEW_IDENTIFIERS
    return is_stateful or any(call.function is function for function in _NEVER_READS)


def try_as_read(call: PreludeCall, is_known: bool) -> tuple[Outcome, bool]:
    """Make a call that may run any number of times, if it turns out to be a read.

    Gives its outcome, and whether each run would get a new object. One that `is_known` has a
    place in the prelude already.
    """
    prelude, effect = current_prelude(), f"{label_of(call)} has an effect or draws random numbers"
    if _has_effect(call) or any(alike(tuple(call), tuple(x)) for x in prelude.have_effects):
        raise under_tensor_control(effect)
    if may_change_out_of_sight(call):
        raise _falls_back(call, "may change its object under a tensor condition")
    generators, before, public = generator_states(call), ObjectStates(call), public_attributes(call)
    with unseen(call, "under a tensor condition", generators, before):
        first = observe(call) if is_known else prelude.perform(call)
    # The first run may fill the library's own caches. A second one must change nothing.
    between = ObjectStates(call)
    with unseen(call, "under a tensor condition", generators, between):
        second = observe(call)
    has_drawn = generators.undo_draws()
    if not has_drawn and _is_same(first, second):
        # A call that gives nothing is made for its effect, and not to fill a cache.
        strictest = before if first.result is None else between
        looks_the_same = model_of(public).same_contents(public, public_attributes(call))
        if looks_the_same and not strictest.has_changed():
            return first, first.result is not second.result
        before.restore()
        if not is_known:
            prelude.retract(None)
        raise _falls_back(call, "changes an object under a tensor condition")
    prelude.have_effects.append(call)
    if not is_known:
        prelude.retract(None if has_drawn else (call, second))
    raise under_tensor_control(effect)


@contextmanager
def unseen(
    call: PreludeCall, where: str, generators: GeneratorStates, objects: ObjectStates
) -> Iterator[None]:
    """For a call that is made ahead of its turn. If that would show, it is stopped and undone."""
    try:
        with without_visible_effects():
            yield
    except VisibleEffect as effect:
        generators.undo_draws()
        objects.restore()
        raise _falls_back(call, f"{effect} {where}") from None


def _falls_back(call: PreludeCall, deed: str) -> Exception:
    fix = "make the call a statement of its own, or move it out"
    return run_eagerly(f"{label_of(call)} {deed}", fix)


def _is_same(first: Outcome, second: Outcome) -> bool:
    if first.error is not None or second.error is not None:
        return _is_same_error(first.error, second.error)
    return alike(_outline(first.result), _outline(second.result))


def _outline(value: Any, depth: int = MAX_DEPTH) -> Any:
    """What can be compared of a result. Each use of a library's object is checked by itself."""
    model = model_of(value)
    if isinstance(value, ArrayMethods):
        return value._numpy()
    if isinstance(model, LibraryObjectModel) or not depth:
        return type(value)
    return [_outline(part, depth - 1) for part in model.parts(value)] or value


def _is_same_error(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a.args) == repr(b.args)
