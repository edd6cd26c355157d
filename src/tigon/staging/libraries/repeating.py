"""Library calls that take no tensor, and are made again for each call of the staged function.

Outside tensor control such a call joins the *prelude*: it is a source, and its result is guarded
like any outer value, or widened to an input if it keeps changing.

    def f(x):                                   prelude:  a = np.load(path)
        return x * np.load(path)[0]             guard:    a is as before, or is an input

Under tensor control, a call that only reads joins the prelude too, and one whose result is not used
becomes an effect of the compiled code. Where neither keeps the program's order, the call of the
staged function falls back to plain Python.
"""

from __future__ import annotations

import contextlib
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

from tigon.autodiff.watching import Watcher
from tigon.core.dispatch import Handler, handled_by
from tigon.core.errors import user_location
from tigon.core.observers import active
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.staging.arrays.inputs import inputs_among, inputs_of
from tigon.staging.libraries.call_templates import (
    CallTemplate,
    label_of,
    owner_of,
    require_no_stores,
    template_of,
)
from tigon.staging.libraries.effects import HasRead, defer, must_wait
from tigon.staging.libraries.object_states import ObjectStates, may_change_out_of_sight
from tigon.staging.libraries.reads import generator_states, try_as_read, unseen
from tigon.staging.trace.guards import EVERYTHING, Source
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, snapshot
from tigon.staging.trace.prelude import Outcome, PreludeCall, current_prelude
from tigon.staging.trace.purity import is_pure, module_of
from tigon.staging.trace.reach import LibraryReach
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.values.mutation import allocate_unknown
from tigon.staging.values.random_states import is_generator

Saving: TypeAlias = Callable[[PreludeCall], Callable[[], bool]]
"""Gives a function that takes back what the call then does, and says whether it did anything."""


class NeedsTrace(BaseException):
    """The library turns out to use Tigon's variables or a tape, so it must be traced through."""


@dataclass
class _Repeats:
    """The state of a trace's root region."""

    names: Counter[str] = field(default_factory=Counter)
    reads: list[tuple[CallTemplate, Any]] = field(default_factory=list)
    """The template and the result of each read under tensor control since the last other call."""


def repeat(call: PreludeCall, is_statement: bool, may_use_variables: bool = False) -> Any:
    """Stage the call, and give its result as converted code sees it."""
    region = current_region()
    if is_statement and not is_generator(owner_of(call.function)) and must_wait(call, region):
        return defer(call, region)
    _require_order(call, region)
    template, root = template_of(call, region), region.trace.root
    inputs = _inputs_within_reach(template.call, region)
    repeats = region.heap.state(root, _Repeats) or region.heap.attach(root, _Repeats())
    outside = root.outer if may_use_variables else _Tripwire(root.outer, bool(active(Watcher)))
    if region is not root:
        return _repeat_read(template, repeats, outside)
    repeats.reads.clear()
    with handled_by(outside), _leaving_as_they_are(inputs, call):
        if region.may_have_failed() and _may_have_effects(call):
            region.trace.bails_out_on.add(Exception)
            outcome, saving = _perform_early(template.call)
        else:
            outcome, saving = _perform(template.call, None), None
    if is_statement:
        region.heap.note_mutation(root)
    return _as_source(template, outcome, repeats, saving)


def _inputs_within_reach(call: PreludeCall, region: Region) -> list[Any]:
    """The caller's arrays that both compiled code and the library may use. None may be written."""
    if not inputs_of(region.trace).storages:
        return []
    storages = inputs_among(region.trace, LibraryReach(call).values.values())
    if any(storage.is_written for storage in storages):
        problem = f"{label_of(call)} may read an array that the function has updated"
        raise run_eagerly(problem, "move the call out of the staged function")
    return [storage.callers.value for storage in storages if storage.callers]


@contextlib.contextmanager
def _leaving_as_they_are(arrays: Sequence[Any], call: PreludeCall) -> Iterator[None]:
    """Compiled code reads its inputs only after the whole prelude."""
    before = list(map(snapshot, arrays))
    yield
    if not all(model_of(x).same_contents(x, old) for x, old in zip(arrays, before, strict=True)):
        problem = f"{label_of(call)} changes an array that the function has read"
        raise run_eagerly(problem, "move the call out of the staged function")


def _repeat_read(template: CallTemplate, repeats: _Repeats, outside: Handler) -> Any:
    """A loop's body is traced several times, and the prelude makes each of its reads only once."""
    region = current_region()
    earlier = [seen for other, seen in repeats.reads if other.is_like(template)]
    with handled_by(outside):
        outcome, is_new = try_as_read(template.call, bool(earlier))
    if earlier:
        seen = earlier[0]
    else:
        seen = _as_source(template, outcome, repeats, saving=None)
        repeats.reads.append((template, seen))
    for enclosing in region.ancestry():
        region.heap.attach(enclosing, HasRead())
    # Each run of this region would get its own container, which it is then free to change.
    return allocate_unknown(snapshot(seen)) if is_new and model_of(seen).is_container else seen


def _may_have_effects(call: PreludeCall) -> bool:
    """Python's own operations on a library's objects have none."""
    return is_generator(owner_of(call.function)) or not is_pure(
        call.function, module_of(call.function)
    )


def _perform(call: PreludeCall, saving: Saving | None) -> Outcome:
    return current_prelude().perform(call, saving and partial(saving, call))


def _perform_early(call: PreludeCall) -> tuple[Outcome, Saving]:
    """Compiled code may print or raise before this point, so the call must be one to take back.

    Also gives what later calls need to save for that.
    """
    if is_generator(owner_of(call.function)):
        return _perform(call, _save_generators), _save_generators
    objects = ObjectStates(call)
    with unseen(call, "after a possible error or output", generator_states(call), objects):
        outcome = _perform(call, _save_everything)
    return outcome, _save_everything if objects.has_changed() else _save_generators


def _save_generators(call: PreludeCall) -> Callable[[], bool]:
    return generator_states(call).undo_draws


def _save_everything(call: PreludeCall) -> Callable[[], bool]:
    generators, objects = generator_states(call), ObjectStates(call)
    return lambda: generators.undo_draws() | objects.restore()


def _require_order(call: PreludeCall, region: Region) -> None:
    """The prelude runs before the compiled code, so it must not depend on what that does."""
    label, fix = label_of(call), "move the call out of the staged function"
    if region.trace.has_library_effects:
        raise run_eagerly(f"{label} is called after compiled code has had an effect", fix)
    if region.parent is None and _cannot_be_undone(call) and region.may_have_failed():
        raise run_eagerly(f"{label} is called after an error may have been raised", fix)
    require_no_stores(call, region)


def _cannot_be_undone(call: PreludeCall) -> bool:
    if call.function is open:
        mode = call.args[1] if len(call.args) > 1 else call.kwargs.get("mode", "r")
        return not set(mode) <= set("rbt")
    advanced = call.args[0] if call.function is next else owner_of(call.function)
    is_outer = current_region().heap.origin(advanced) is Origin.OUTER
    is_stream = is_outer and isinstance(advanced, io.IOBase | Iterator)
    return is_stream or may_change_out_of_sight(call)


class _Tripwire(Handler):
    """Runs ops as `outer` does, and stops a library that needs the trace around it."""

    def __init__(self, outer: Handler, is_differentiating: bool) -> None:
        self._outer, self.base = outer, outer.base
        self._is_differentiating = is_differentiating

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if self._is_differentiating:
            raise NeedsTrace
        return self._outer.apply(primitive, inputs, attrs)

    def read(self, variable: Variable) -> Tensor:
        raise NeedsTrace

    def write(self, variable: Variable, value: Tensor) -> None:
        raise NeedsTrace


def _as_source(
    template: CallTemplate, outcome: Outcome, repeats: _Repeats, saving: Saving | None
) -> Any:
    """Add two sources: the call, which must end as it did, and then its result."""
    sources, recipe, label = (
        current_region().trace.sources,
        template.recipe,
        label_of(template.call),
    )
    if outcome.changes:
        raise run_eagerly(f"{label} changes its argument", "make the change beforehand")
    name = line = f"{label.strip('`')} at {user_location()}"
    repeats.names[name] += 1
    name += f", call {repeats.names[name]}" if repeats.names[name] > 1 else ""
    sources.guards.have_effects = True

    def perform_again(known: tuple[Sequence[Any], Sequence[Any]]) -> Outcome:
        return _perform(PreludeCall(*recipe.build(iter(()), *known)), saving)

    error = outcome.error
    kind, shown = type(error), repr(getattr(error, "args", None))

    def ends_alike(new: Any, _: object) -> bool:
        if not isinstance(new, Outcome) or new.changes:
            return False
        return type(new.error) is kind and repr(getattr(new.error, "args", None)) == shown

    expected = "made again" if error is None else f"made again, and raises {kind.__name__}"
    made = sources.add(
        Source(f"the call of {name}", EVERYTHING, perform_again, ends_alike, expected)
    )
    if error is not None:
        raise error
    # A source becomes an input by its name. If one draw of a line varies, so will all the others.
    name = line if is_generator(owner_of(template.call.function)) else name
    return sources.read(made, name, _result_of, outcome.result, made, Origin.PRELUDE)


def _result_of(outcome: Outcome) -> Any:
    return outcome.result
