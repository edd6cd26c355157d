"""Making, reading and changing lists, tuples, sets and dicts."""

from collections.abc import Callable, Sequence
from typing import Any

from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.values import (
    PASSED,
    SETTING,
    UNKNOWN,
    Atom,
    Const,
    Tensor,
    Value,
    const,
    join,
    join_all,
)

MAX_POSITIONS = 32  # longer displays are summarised
MAX_STRUCTURE_DEPTH = 3
MAX_WALK = 40  # containers that one search for leaves looks into

_REST = object()


def set_length(frame: Frame, container: Container, length: int | None) -> None:
    if container.length == -1:
        container.length = length
    elif container.length not in (None, length):
        container.length = None
        frame.solver.wake(container.rest)


def sequence(frame: Frame, kind: str, items: Sequence[Value], tag: Any = None) -> Container:
    made = frame.container(kind, tag)
    set_length(frame, made, len(items))
    if len(items) > MAX_POSITIONS:
        frame.solver.grow(made.rest, join_all(items))
    else:
        for index, item in enumerate(items):
            frame.fill(made, index, item)
    return made


def collection(frame: Frame, kind: str, element: Value, tag: Any = None) -> Container:
    """A container of unknown length."""
    made = frame.container(kind, tag)
    set_length(frame, made, None)
    frame.solver.grow(made.rest, element)
    return made


def mapping(frame: Frame, entries: Sequence[tuple[Value, Value]], exact: bool = False) -> Container:
    """`exact` says that each key is sure to be there."""
    made = frame.container("dict")
    exact = exact and all(len(key) == 1 and isinstance(key[0], Const) for key, _ in entries)
    set_length(frame, made, len(entries) if exact else None)
    for key, value in entries:
        frame.solver.grow(made.keys, key)
        for atom in key:
            if isinstance(atom, Const):
                frame.fill(made, atom.value, value)
            else:
                frame.solver.grow(made.rest, value)
    return made


def entries(frame: Frame, source: Container) -> list[tuple[Value, Value]]:
    pairs: list[tuple[Value, Value]] = [
        ((const(key),), frame.read(cell)) for key, cell in source.cells.items() if cell.value
    ]
    if rest := frame.read(source.rest):
        pairs.append((frame.peek(source.keys), rest))
    for cell in source.cells.values():
        frame.peek(cell)
    return pairs


def contents(frame: Frame, container: Container) -> Value:
    """Every item; of a dict, every value."""
    value = frame.read(container.rest)
    for cell in container.cells.values():
        value = join(value, frame.read(cell))
    return value


def read_keys(frame: Frame, container: Container) -> None:
    """Read which items there are, but not what they hold."""
    frame.read(container.rest)
    for cell in container.cells.values():
        frame.context.reads.setdefault(cell, frame.node)


def positions(frame: Frame, container: Container) -> list[Value] | None:
    """The items in order, if their number and order are known."""
    if frame.read(container.rest) or container.length is None or container.kind in ("dict", "set"):
        return None
    return [frame.read(container.cell(index)) for index in range(container.length)]


def item(frame: Frame, container: Container, key: Value) -> Value:
    result: Value = ()
    for atom in key:
        if not isinstance(atom, Const):
            return contents(frame, container)
        index = atom.value
        if container.kind != "dict" and isinstance(index, int) and index < 0:
            if container.length is None:
                return contents(frame, container)
            index += container.length
        result = join(result, frame.read(container.cell(index)))
    return join(result, frame.read(container.rest))


def store(
    frame: Frame, container: Container, key: Value, value: Value, counted: bool = True
) -> None:
    if container.kind == "dict":
        frame.solver.grow(container.keys, key)
        set_length(frame, container, None)
    for atom in key:
        if isinstance(atom, Const) and (container.kind == "dict" or _is_position(atom.value)):
            frame.fill(container, atom.value, ())
            frame.write(container.cell(atom.value), value, counted)
        else:
            frame.write(container.rest, value, counted)


def add(frame: Frame, container: Container, value: Value, counted: bool = False) -> None:
    set_length(frame, container, None)
    frame.write(container.rest, value, counted)


def disorder(frame: Frame, container: Container, certain: bool = True) -> Value:
    """Remove or move items, so that any may be anywhere."""
    everything = join_all(frame.peek(cell) for cell in (container.rest, *container.cells.values()))
    set_length(frame, container, None)
    frame.write(container.rest, everything, counted=False, certain=certain)
    return everything


def may_change(frame: Frame, value: Value) -> None:
    """Code that we do not follow may change these containers and arrays in place."""
    for atom in value:
        memory = atom.origin if isinstance(atom, Tensor) and atom.is_array else atom
        if isinstance(memory, Container) and memory.kind in ("list", "dict", "set", "memory"):
            frame.write(memory.rest, (), counted=False, certain=False)


def leaves(frame: Frame, value: Value) -> Value:
    """What is in `value` at any depth, other than containers."""
    for atom in value:
        if type(atom) is Container:
            return _walk(frame, value)
    return value


def map_leaves(
    frame: Frame,
    value: Value,
    change: Callable[[Atom], Value],
    path: tuple[Any, ...] = (),
    leaf_kind: str | None = None,
) -> Value:
    """The same structure with each leaf changed. `path` tells apart several uses at one node."""
    result: Value = ()
    made: dict[str, list[Container]] = {}
    for atom in value:
        if isinstance(atom, Container) and atom.kind != leaf_kind:
            made.setdefault(atom.kind, []).append(atom)
        else:
            result = join(result, change(atom))
    for kind, sources in made.items():
        copy = frame.container(kind, path)
        result = join(result, (copy,))
        if len(path) >= MAX_STRUCTURE_DEPTH or (path and len(sources) > 1):
            # Too deep to copy level by level: a copy that holds itself stands for any depth.
            changed = join_all(map(change, leaves(frame, tuple(sources))))
            frame.solver.grow(copy.keys, (SETTING,))
            collection(frame, kind, join(changed, (copy,)), path)
            continue
        slots: dict[Any, Value] = {}
        for source in sources:
            copy.record = source.record
            set_length(frame, copy, source.length)
            frame.solver.grow(copy.keys, frame.peek(source.keys))
            for cell in (source.rest, *source.cells.values()):
                key = _REST if cell is source.rest else cell.name
                slots[key] = join(slots.get(key, ()), frame.read(cell))
        for key, held in slots.items():
            inner = map_leaves(frame, held, change, (*path, key), leaf_kind)
            if key is _REST:
                frame.solver.grow(copy.rest, inner)
            else:
                frame.fill(copy, key, inner)
    return result


def mark_arrays(value: Value, passed: bool) -> Value:
    """Say whether the arrays in `value` may have come from the staged function's arguments."""
    for atom in value:
        if atom.is_array:
            if len(value) == 1:
                return (_marked(atom, passed),)
            return join_all([(_marked(atom, passed),) for atom in value])
    return value


def make_uneven(frame: Frame, container: Container) -> None:
    if not container.uneven:
        container.uneven = True
        frame.solver.wake(container.rest)


def sized_like(frame: Frame, made: Container, sources: Value) -> Container:
    """Give `made` what is known of the lengths of the containers from which it is made."""
    for source in sources:
        if isinstance(source, Container):
            frame.peek(source.rest)
            if source.uneven:
                make_uneven(frame, made)
            made.trips = max(made.trips, source.trips)
    if _lengths_differ(sources):
        make_uneven(frame, made)
    return made


def is_uneven(frame: Frame, value: Value) -> bool:
    """Whether a tensor that is made of `value` here may have another length each time."""
    lists = [atom for atom in value if isinstance(atom, Container)]
    for container in lists:
        frame.peek(container.rest)
    return frame.repeats and (any(atom.uneven for atom in lists) or _lengths_differ(value))


def _marked(atom: Atom, passed: bool) -> Atom:
    if isinstance(atom, Tensor) and atom.is_array and bool(atom.flags & PASSED) != passed:
        return atom.with_flags(atom.flags ^ PASSED)
    return atom


def _is_position(key: object) -> bool:
    return isinstance(key, int) and 0 <= key < MAX_POSITIONS


def _walk(frame: Frame, value: Value) -> Value:
    found = []
    seen = set(value)
    pending = list(reversed(value))
    budget = MAX_WALK
    while pending:
        atom = pending.pop()
        if not isinstance(atom, Container):
            found.append(atom)
        elif (budget := budget - 1) < 0:
            atom.lose()
            found.append(UNKNOWN)
        else:
            for cell in (atom.rest, *atom.cells.values()):
                for item in frame.read(cell):
                    if item not in seen:
                        seen.add(item)
                        pending.append(item)
    return tuple(found)


def _lengths_differ(value: Value) -> bool:
    return len({atom.length for atom in value if isinstance(atom, Container)} - {None}) > 1
