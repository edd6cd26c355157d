"""What a loop over a value yields, and unpacking."""

import ast
import contextlib
import math
from collections.abc import Iterator

from tigon.refactor.engine import calls, classes, containers
from tigon.refactor.engine.frame import Frame, traced
from tigon.refactor.engine.heap import Class, Container, Instance
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    MAYBE_NUMBER,
    NEST,
    NONE,
    OPEN,
    OUTSIDE,
    SETTING,
    STAGED_INT,
    UNKNOWN,
    UNREADABLE,
    VARIES,
    Atom,
    Library,
    Tensor,
    Value,
    join,
    scalar,
    tensor,
)
from tigon.refactor.knowledge import Effect
from tigon.refactor.source.scopes import encloses

ELEMENT = "<element>"  # the cell in which a dataset keeps its elements
STAGED_RANGE = tensor("dense", "int32", (None,), MAYBE_NUMBER)  # what AutoGraph makes of `range`


def is_dataset(atom: Atom) -> bool:
    return isinstance(atom, Instance) and atom.role in ("dataset", "dataset_iterator")


def loop_certainty(value: Value) -> Certainty | None:
    """Whether a loop over `value` would run in the graph, not in Python."""
    if any(map(is_dataset, value)):
        return Certainty.CERTAIN
    return traced(tuple(atom for atom in value if not _is_nest(atom)))


def trips(frame: Frame, value: Value) -> float:
    """How often a Python loop over `value` runs. A list of unknown length is taken to be short."""
    lists = [atom for atom in value if isinstance(atom, Container)]
    for container in lists:
        frame.peek(container.rest)
    return max((max(atom.trips, atom.length or 0) for atom in lists), default=0)


def may_be_empty(value: Value) -> bool:
    for atom in value:
        if isinstance(atom, Container):
            if atom.uneven or not (atom.length or 0 < atom.trips < math.inf):
                return True
        elif not isinstance(atom, Tensor) or not atom.shape or atom.shape[0] in (None, OPEN, 0):
            return True
    return False


@contextlib.contextmanager
def unrolled(frame: Frame, loop: ast.AST, count: float) -> Iterator[None]:
    """For the body of a Python loop, which a trace holds `count` times."""
    outer = frame.trips
    if count > 1:
        frame.node, frame.trips = loop, outer * count
        frame.note(Effect.UNROLLS, subject=frame.trips)
    yield
    frame.trips = outer


def python_elements(frame: Frame, value: Value) -> Value:
    """The elements, for a construct that AutoGraph does not turn into a graph loop."""
    if certainty := loop_certainty(value):
        frame.note(Effect.ITERATION, certainty=certainty)
    return elements(frame, value)


def elements(frame: Frame, value: Value) -> Value:
    result: Value = ()
    for atom in value:
        result = join(result, _elements(frame, atom))
    return containers.mark_arrays(result, passed=True) if _from_container(value) else result


def unpack(frame: Frame, value: Value, count: int, star: int | None) -> list[Value]:
    """What each of `count` targets gets. The one at `star` gets the elements of its list."""
    parts: list[Value] = [()] * count
    for atom in value:
        if isinstance(atom, Container) and atom.kind in ("list", "tuple", "shape"):
            found = _unpack_sequence(frame, atom, count, star)
        else:
            if certainty := loop_certainty((atom,)):
                # Without a shape it may be one of the many ops that return a tuple.
                if not isinstance(atom, Tensor) or atom.shape is None or len(value) > 1:
                    certainty = min(certainty, Certainty.POSSIBLE)
                frame.note(Effect.ITERATION, certainty=certainty)
            found = [elements(frame, (atom,))] * count
        parts = [join(old, new) for old, new in zip(parts, found, strict=True)]
    return parts


def _unpack_sequence(frame: Frame, source: Container, count: int, star: int | None) -> list[Value]:
    items = containers.positions(frame, source)
    if items is not None and star is None:
        found = items if len(items) == count else [()] * count
    elif items is not None and star is not None and len(items) >= count - 1:
        end = len(items) - (count - 1 - star)
        middle = tuple(dict.fromkeys(atom for item in items[star:end] for atom in item))
        found = [*items[:star], middle, *items[end:]]
    elif star is None:
        rest = frame.read(source.rest)
        found = [join(frame.read(source.cell(index)), rest) for index in range(count)]
    else:
        found = [containers.contents(frame, source)] * count
    return [containers.mark_arrays(item, passed=True) for item in found]


def _from_container(value: Value) -> bool:
    return any(isinstance(atom, Container) for atom in value)


def _is_nest(atom: Atom) -> bool:
    return isinstance(atom, Tensor) and atom.kind == "nest"


def _elements(frame: Frame, atom: Atom) -> Value:
    if isinstance(atom, Container):
        if atom.kind == "dict":
            containers.read_keys(frame, atom)
            frame.note(Effect.WALKS_DICT)
            return frame.peek(atom.keys)
        if atom.kind == "iterator" and atom.site[0] is not frame.context:
            frame.write(atom.keys, (), counted=False)  # `keys` stands for its position
        control = frame.region.control
        if atom.kind == "iterator" and control and not encloses(control.node, atom.site[1]):
            frame.note(Effect.UNSETTLED_LOOP, "an iterator", control.certainty)  # it moves once
        return containers.contents(frame, atom)
    if atom is STAGED_RANGE:
        return (STAGED_INT,)
    if isinstance(atom, Tensor):
        if atom.kind == "nest":
            return (atom,)
        kind = "dense" if atom.kind == "variable" else atom.kind
        origin = None if atom.kind == "variable" else atom.origin
        flags = atom.flags | (VARIES if kind == "ragged" else 0)
        return (tensor(kind, atom.dtype, atom.shape[1:] if atom.shape else None, flags, origin),)
    if isinstance(atom, Instance):
        if is_dataset(atom):
            return frame.peek(atom.cell(ELEMENT)) if ELEMENT in atom.cells else (NEST,)
        return _elements_by_protocol(frame, atom)
    if atom is OUTSIDE:
        frame.note(Effect.OUTSIDE_WORLD)
    if atom is SETTING or atom is OUTSIDE or atom.plain or isinstance(atom, Class):
        return (SETTING, scalar("str", varies=True))
    if atom is UNKNOWN or isinstance(atom, Library):
        return (UNKNOWN,)
    return (atom,) if atom is UNREADABLE else ()


def _elements_by_protocol(frame: Frame, instance: Instance) -> Value:
    if frame.calling.count(instance) > 1:
        return ()
    frame.calling.append(instance)
    result: Value = ()
    with frame.inside(loop=frame.scope.node):
        if classes.defines(instance.cls, "__next__"):
            if start := classes.own_method(frame, instance, "__iter__"):
                calls.call_with(frame, start)
            result = calls.call_with(frame, classes.own_method(frame, instance, "__next__"))
        elif start := classes.own_method(frame, instance, "__iter__"):
            result = elements(frame, calls.call_with(frame, start))
        elif fetch := classes.own_method(frame, instance, "__getitem__"):
            result = calls.call_with(frame, fetch, (scalar("int", varies=True),))
        elif instance.cls is None or classes.inherited(frame, instance, "__iter__"):
            result = (UNKNOWN,)
    frame.calling.pop()
    return tuple(atom for atom in result if atom is not NONE)
