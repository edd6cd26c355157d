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

import io
import os
import types
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tigon.autodiff.watching import Watcher
from tigon.core.dispatch import Handler, handled_by
from tigon.core.errors import StagingError, staging_error, user_location
from tigon.core.observers import active
from tigon.core.portable import NotPortable
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import ArrayMethods, Tensor
from tigon.core.variable import Variable
from tigon.ops.base.effects import perform
from tigon.staging.trace.guards import EVERYTHING, Source
from tigon.staging.trace.heap import Origin
from tigon.staging.trace.models import model_of, reachable, snapshot
from tigon.staging.trace.prelude import Call, Outcome, alike, current_prelude, observe
from tigon.staging.trace.purity import is_pure_module, module_of
from tigon.staging.trace.recipes import Assembled, Found, Recipe, from_sources
from tigon.staging.trace.refusals import run_eagerly, under_tensor_control
from tigon.staging.trace.regions import Region, current_region
from tigon.staging.trace.sources import StandIn
from tigon.staging.trace.user_code import is_users_function
from tigon.staging.values.attributes import name_of
from tigon.staging.values.library_objects import LibraryObjectModel, hides_state
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.output import Deferred, Output
from tigon.staging.values.random_states import GeneratorStates, is_generator

_MAX_DEPTH = 5
_NEVER_READS = (open, next, os.urandom, uuid.uuid1, uuid.uuid4)


class NeedsTrace(BaseException):
    """The library turns out to use Tigon's variables or a tape, so it must be traced through."""


class _Template(NamedTuple):
    """How each call of the staged function makes a library call again."""

    recipe: Recipe
    call: Call
    """As it is made while tracing."""
    inputs: list[Any]
    """The objects in it that each call finds for itself."""

    def is_like(self, other: _Template) -> bool:
        same_inputs = list(map(id, self.inputs)) == list(map(id, other.inputs))
        return same_inputs and alike(tuple(self.call), tuple(other.call))


@dataclass
class _Repeats:
    """The state of a trace's root region."""

    names: Counter[str] = field(default_factory=Counter)
    reads: list[tuple[_Template, Any]] = field(default_factory=list)
    """The template and the result of each read under tensor control since the last other call."""


class _HasRead(NamedTuple):
    """The state of a region with a read that the prelude makes for all of its runs."""


def is_stand_in(tensor: Any) -> bool:
    """Whether it is an input for a Python number or a library's array, and so has a value."""
    stand_in = current_region().heap.state(tensor, StandIn)
    return stand_in is not None and (tensor.weak or not stand_in.is_argument)


def repeat(call: Call, is_statement: bool, may_use_variables: bool = False) -> Any:
    """Stage the call, and give its result as converted code sees it."""
    region = current_region()
    owner = getattr(call.function, "__self__", None) if _is_method(call.function) else None
    if is_statement and not is_generator(owner) and _must_wait(call, region):
        return _defer(call, region)
    _require_order(call, region, owner)
    template = _template(call, region)
    repeats = region.heap.state(region.trace.root, _Repeats)
    repeats = repeats or region.heap.attach(region.trace.root, _Repeats())
    is_read = region.parent is not None
    earlier = [seen for other, seen in repeats.reads if is_read and other.is_like(template)]
    outside, may_not_be_reached = region.trace.root.outer, not is_read and region.may_have_failed()
    if may_not_be_reached and _draws(call, owner):
        region.trace.bails_out_on.add(Exception)
    else:
        may_not_be_reached = False
    with handled_by(outside if may_use_variables else _Tripwire(outside, bool(active(Watcher)))):
        if is_read:
            outcome, is_new = _read(template.call, owner, bool(earlier))
        else:
            outcome, is_new = _perform(template.call, may_not_be_reached), False
    if outcome.changes:
        raise run_eagerly(f"{_label(call)} changes its argument", "make the change beforehand")
    seen = (
        earlier[0]
        if earlier
        else _as_source(template.recipe, outcome, _label(call), repeats, may_not_be_reached)
    )
    if not is_read:
        repeats.reads.clear()
        if is_statement:
            region.heap.note_mutation(region.trace.root)
        return seen
    if not earlier:
        repeats.reads.append((template, seen))
    for enclosing in region.ancestry():
        region.heap.attach(enclosing, _HasRead())
    # Each run of this region would get its own container, which it is then free to change.
    return allocate_unknown(snapshot(seen)) if is_new and model_of(seen).is_container else seen


def _generator_states(call: Call) -> GeneratorStates:
    return GeneratorStates(filter(is_generator, reachable(tuple(call), 4, _fields)))


def _draws(call: Call, owner: Any) -> bool:
    """Whether it may draw random numbers. Python's own operations on a library's objects do not."""
    return is_generator(owner) or not is_pure_module(module_of(call.function))


def _perform(call: Call, may_not_be_reached: bool) -> Outcome:
    """If an error may come first, draws are made so that they can be taken back."""
    saving = (lambda: _generator_states(call).undo_draws) if may_not_be_reached else None
    return current_prelude().perform(call, saving)


def _is_method(function: Any) -> bool:
    return isinstance(function, types.MethodType | types.BuiltinMethodType)


def _label(call: Call) -> str:
    function = call.function
    if function is getattr:
        return f"`{name_of(call.args[0])}.{call.args[1]}`"
    return f"`{function.__name__ if _is_method(function) else name_of(function)}`"


def _template(call: Call, region: Region) -> _Template:
    """What the trace has made is copied as it is now, and the rest is found again."""
    heap, inputs = region.heap, []

    def visit(value: Any) -> tuple[Recipe, Any]:
        model = model_of(value)
        if (stand_in := heap.state(value, StandIn)) is not None:
            inputs.append(value)
            return Found(stand_in.get), stand_in.value
        if (source := heap.source(value)) is not None:
            inputs.append(value)
            return Found(from_sources(source)), region.trace.sources.values[source]
        if model.is_constant or (model.is_mutable and heap.origin(value) is Origin.OUTER):
            return Found(lambda leaves, sources: value), value
        if _cannot_be_copied(value):
            raise run_eagerly(
                f"{_label(call)} is given a {type(value).__name__} that the function has made",
                "make that outside the staged function, or pass a list",
            )
        make, parts = model.maker(value), list(map(visit, model.parts(value)))
        return Assembled(make, [recipe for recipe, _ in parts]), make([now for _, now in parts])

    try:
        recipe, now = visit((call.function, tuple(call.args), fresh(dict(call.kwargs))))
    except RecursionError:
        problem = f"{_label(call)} is given an object that refers to itself"
        raise run_eagerly(problem, "make the call outside the staged function") from None
    return _Template(recipe, Call(*now), inputs)


def _cannot_be_copied(value: Any) -> bool:
    is_stateful = hides_state(type(value)) or isinstance(value, Iterator)
    return isinstance(model_of(value), LibraryObjectModel) and is_stateful


def _require_order(call: Call, region: Region, owner: Any) -> None:
    """The prelude runs before the compiled code, so it must not depend on what that does."""
    trace, fix = region.trace, "move the call out of the staged function"
    if trace.has_library_effects:
        raise run_eagerly(f"{_label(call)} is called after compiled code has had an effect", fix)
    if region.parent is None and _cannot_be_undone(call, owner) and region.may_have_failed():
        raise run_eagerly(f"{_label(call)} is called after an error may have been raised", fix)
    if not trace.heap.stores:
        return
    written = {id(store.place.owner) for store in trace.heap.stores.values()}
    for part in reachable(tuple(call), _MAX_DEPTH):
        function = part.__func__ if isinstance(part, types.MethodType) else part
        if id(part) in written or is_users_function(function):
            raise run_eagerly(f"{_label(call)} may read what the function has assigned", fix)


def _cannot_be_undone(call: Call, owner: Any) -> bool:
    if call.function is open:
        mode = call.args[1] if len(call.args) > 1 else call.kwargs.get("mode", "r")
        return not set(mode) <= set("rbt")
    advanced = call.args[0] if call.function is next else owner
    is_outer = current_region().heap.origin(advanced) is Origin.OUTER
    return is_outer and isinstance(advanced, io.IOBase | Iterator)


def _has_effect(call: Call, owner: Any) -> bool:
    is_stateful = is_generator(owner) or isinstance(owner, io.IOBase | Iterator)
    return is_stateful or any(call.function is function for function in _NEVER_READS)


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


def _read(call: Call, owner: Any, is_known: bool) -> tuple[Outcome, bool]:
    """Make a call that may run any number of times, if it turns out to be a read.

    Gives its outcome, and whether each run would get a new object.
    """
    prelude, effect = current_prelude(), f"{_label(call)} has an effect or draws random numbers"
    if _has_effect(call, owner) or any(alike(tuple(call), tuple(x)) for x in prelude.have_effects):
        raise under_tensor_control(effect)
    states = _generator_states(call)
    first = observe(call) if is_known else prelude.perform(call)
    second = observe(call)
    has_drawn = states.undo_draws()
    if not has_drawn and _is_same(first, second):
        return first, first.result is not second.result
    prelude.have_effects.append(call)
    if not is_known:
        prelude.retract(None if has_drawn else (call, second))
    raise under_tensor_control(effect)


def _fields(value: Any) -> Sequence[Any]:
    model = model_of(value)
    has_fields = isinstance(model, LibraryObjectModel) and hasattr(value, "__dict__")
    return list(vars(value).values()) if has_fields else model.parts(value)


def _is_same(first: Outcome, second: Outcome) -> bool:
    if first.error is not None or second.error is not None:
        return _is_same_error(first.error, second.error)

    return alike(_outline(first.result), _outline(second.result))


def _outline(value: Any, depth: int = _MAX_DEPTH) -> Any:
    """What can be compared of a result. Each use of a library's object is checked by itself."""
    model = model_of(value)
    if isinstance(value, ArrayMethods):
        return value._numpy()
    if isinstance(model, LibraryObjectModel) or not depth:
        return type(value)
    return [_outline(part, depth - 1) for part in model.parts(value)] or value


def _is_same_error(a: Any, b: Any) -> bool:
    return type(a) is type(b) and repr(a.args) == repr(b.args)


def _as_source(
    recipe: Recipe, outcome: Outcome, label: str, repeats: _Repeats, may_not_be_reached: bool
) -> Any:
    sources = current_region().trace.sources
    name = f"{label.strip('`')} at {user_location()}"
    repeats.names[name] += 1
    name += f", call {repeats.names[name]}" if repeats.names[name] > 1 else ""
    sources.guards.have_effects = True

    def perform_again(known: tuple[Sequence[Any], Sequence[Any]]) -> Outcome:
        return _perform(Call(*recipe.build(iter(()), *known)), may_not_be_reached)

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
    return sources.read(made, name, _result_of, outcome.result, made, Origin.PRELUDE)


def _result_of(outcome: Outcome) -> Any:
    return outcome.result


def _must_wait(call: Call, region: Region) -> bool:
    """Whether a call that is made for its effect belongs in the compiled code."""
    tensors = [x for x in reachable(tuple(call), _MAX_DEPTH) if isinstance(x, ArrayMethods)]
    return (
        region.parent is not None or region.may_have_failed() or not all(map(is_stand_in, tensors))
    )


class _LibraryEffect(Output):
    def __init__(self, call: Call, deferred: Deferred, label: str) -> None:
        super().__init__(self._make, deferred)
        self._library_function, self._label = call.function, label

    def stands_for(self) -> Callable[..., Any]:
        return self._library_function

    def _make(self, *args: Any, **kwargs: Any) -> None:
        call = Call(self._library_function, args, kwargs)
        if (outcome := observe(call)).changes:
            raise staging_error(
                f"{self._label} changes its argument, under a tensor condition or after a `print`",
                cause="compiled code calls it at that point, and can only give it a copy",
                fix="make the call at the start of the function, or outside it",
            )
        outcome.apply(call)

    def fields(self) -> Sequence[Any]:
        raise NotPortable(f"a call of {self._label}")


def _defer(call: Call, region: Region) -> None:
    """The compiled code keeps the objects that it is given, so they must stay the same ones."""
    heap, repeated = region.heap, ("loop", "optional loop", "recursion", "batch")
    if any(r.kind in repeated and heap.state(r, _HasRead) is not None for r in region.ancestry()):
        problem = f"{_label(call)} may change what the next trip of a staged loop reads"
        raise run_eagerly(problem, "read that before the loop")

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

    copy = Call(*held((call.function, tuple(call.args), fresh(dict(call.kwargs)))))
    deferred = Deferred((copy.args, copy.kwargs))
    perform(_LibraryEffect(copy, deferred, _label(call)), deferred.take_tensors())
    region.trace.has_library_effects = True
    region.trace.bails_out_on.add(StagingError)
