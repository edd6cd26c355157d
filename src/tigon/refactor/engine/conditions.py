"""What a test tells of the values it looks at, and how locals meet again after a branch.

A branch is ruled out only by the type of a value, never by a flag or a number: those are what
users edit next, and a verdict should outlive such an edit.
"""

from typing import NamedTuple

from tigon.refactor.engine import containers, shapes
from tigon.refactor.engine.frame import Frame, Locals
from tigon.refactor.engine.heap import Class, Container, Instance
from tigon.refactor.engine.record import Certainty, Control
from tigon.refactor.engine.values import (
    NONE,
    OBJECT,
    STAGED_INT,
    UNKNOWN,
    Atom,
    Library,
    Opaque,
    Tensor,
    Value,
    join,
    tensor,
)
from tigon.refactor.knowledge import Effect

_CONTAINER_TYPES = {"builtins.list", "builtins.tuple", "builtins.dict", "builtins.set"}
_SCALAR_TYPES = {"builtins.int", "builtins.float", "builtins.str", "builtins.bool"}


class Test(NamedTuple):
    """`yes` and `no` narrow some locals on either outcome; None means that it cannot happen."""

    value: Value
    yes: Locals | None
    no: Locals | None


def is_none(atom: Atom) -> bool | None:
    return None if isinstance(atom, Opaque) else atom is NONE


def is_instance(atom: Atom, types: Value) -> bool | None:
    verdicts = [_is_instance(atom, candidate) for candidate in types]
    return True if True in verdicts else None if None in verdicts or not types else False


def merge(a: Locals | None, b: Locals) -> Locals:
    if a is None:
        return b
    merged = dict(a)
    for name in [name for name, value in b.items() if a.get(name) is not value]:
        merged[name] = join(a[name], b[name]) if name in a else b[name]
    return merged


def merge_under(frame: Frame, control: Control, a: Locals, b: Locals) -> Locals:
    """Merge the sides of a branch on a tensor, which must hand back tensors of one type."""
    merged = merge(a, b)
    for name in merged:
        if name not in a or name not in b:
            frame.unmergeable[name] = control, "is set on only one side of a branch on a tensor"
        elif a[name] is not b[name]:
            if problem := compare(frame, control, a[name], b[name]):
                frame.unmergeable[name] = control, f"is {problem} after a branch on a tensor"
            merged[name] = shapes.of_either(
                frame, staged(frame, merged[name], control), (a[name], b[name])
            )
    return merged


def compare(frame: Frame, control: Control, a: Value, b: Value, depth: int = 0) -> str | None:
    """Like `mismatch`, item by item. Notes where the dtypes may differ for all we know."""
    if problem := mismatch(a, b):
        return problem
    first, second = _graph_types(a), _graph_types(b)
    is_opaque = any(
        isinstance(atom, Tensor) and atom.kind == "nest" and not atom.flags & OBJECT
        for atom in a + b
    )
    if has_variable(a + b) or (first and second and (first != second or is_opaque)):
        frame.note(Effect.UNSETTLED_BRANCH, certainty=control.certainty)
    if len(a) == len(b) == 1 and depth < containers.MAX_STRUCTURE_DEPTH:
        x, y = a[0], b[0]
        if isinstance(x, Container) and isinstance(y, Container) and x is not y:
            for key in [key for key in x.cells if key in y.cells]:
                items = frame.peek(x.cells[key]), frame.peek(y.cells[key])
                if problem := compare(frame, control, *items, depth + 1):
                    return problem
    return None


def has_variable(value: Value) -> bool:
    """A graph's branches and loops hand on the value of a variable, and not the variable."""
    return any(isinstance(atom, Tensor) and atom.kind == "variable" for atom in value)


def mismatch(a: Value, b: Value) -> str | None:
    """Why a graph could not choose between these two, if it could not."""
    first, second = _graph_types(a), _graph_types(b)
    if "tensor" in first:
        first, second = second, first
    if not first or not second or first & second:
        return "a different object on each side" if "an object" in first & second else None
    if "tensor" in second and not first & {"None", "an object"}:
        return None
    return f"{min(first)} on one side and {min(second)} on the other"


def staged(frame: Frame, value: Value, control: Control) -> Value:
    """Add what a graph's control flow makes of the Python values in `value`."""
    counts = control.side is None  # only the counter of a loop is followed through its uses
    if any(atom.plain and not (counts and atom.plain == "int") for atom in value):
        frame.note(Effect.UNSETTLED_BRANCH, certainty=control.certainty)
    if control.certainty is not Certainty.CERTAIN:
        return join(value, (UNKNOWN,)) if any(atom.plain for atom in value) else value
    for atom in value:
        if name := atom.plain:
            dtype = {"float": "float32", "str": "string", "bool": "bool"}.get(name)
            value = join(value, (tensor("dense", dtype, ()) if dtype else STAGED_INT,))
    return value


def _graph_types(value: Value) -> set[str]:
    return {_graph_type(atom) for atom in value}


def _graph_type(atom: Atom) -> str:
    if isinstance(atom, Tensor):
        return atom.dtype if atom.dtype and atom.kind != "nest" else "tensor"
    if name := atom.plain:
        return {"int": "int32", "float": "float32", "str": "string"}.get(name, name)
    if isinstance(atom, Container):
        return f"a {atom.kind}" + (f" of {atom.length}" if atom.length is not None else "")
    return "None" if atom is NONE else "tensor" if isinstance(atom, Opaque) else "an object"


def _is_instance(atom: Atom, candidate: Atom) -> bool | None:
    if isinstance(atom, Opaque) or (isinstance(atom, Tensor) and atom.kind == "nest"):
        return None
    if isinstance(candidate, Class):
        cls = atom.cls if isinstance(atom, Instance) else getattr(atom, "record", None)
        return cls is not None and candidate in cls.order
    if not isinstance(candidate, Library) or isinstance(atom, (Instance, Library)):
        return None
    if candidate.name in _CONTAINER_TYPES:
        if isinstance(atom, Container):
            return None if atom.kind == "shape" else atom.kind == candidate.last
        return False
    if candidate.name in _SCALAR_TYPES:
        name = atom.plain
        if name is None:
            return None if isinstance(atom, Tensor) and atom.kind == "array" else False
        # Arithmetic on numbers that we do not know may blur int and float.
        return (
            True if name == candidate.last else False if "str" in (name, candidate.last) else None
        )
    if candidate.name in ("tf.Tensor", "numpy.ndarray") and not isinstance(atom, Tensor):
        return False
    return False if atom is NONE else None
