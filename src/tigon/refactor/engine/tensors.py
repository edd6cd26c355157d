"""The dtype and shape of a value, and of an op's result. Not knowing is always allowed."""

import ast
import itertools
from typing import NamedTuple

from tigon.refactor.engine import containers
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.values import (
    NONE,
    OPEN,
    OPEN_SIZE,
    PASSED,
    STAGED_INT,
    VARIES,
    Atom,
    Const,
    Library,
    Shape,
    Tensor,
    Value,
    join_all,
    join_shapes,
    only_constant,
    varies,
)
from tigon.refactor.knowledge import Effect
from tigon.refactor.knowledge.numpy import DTYPE_ALIASES, DTYPES

MAX_RANK = 8

# What a Python value becomes.
TENSOR_DEFAULTS = {"bool": "bool", "int": "int32", "float": "float32", "str": "string"}
ARRAY_DEFAULTS = {"bool": "bool", "int": "int64", "float": "float64"}


class Type(NamedTuple):
    dtype: str | None
    shape: Shape
    weak: bool = False  # `dtype` names a Python type


class Coercion(NamedTuple):
    """An array from the arguments meets another operand. Eagerly, its dtype would give way."""

    parameter: str | None
    dtype: str | None
    other: str | None


NOT_KNOWN = Type(None, None)


def type_of(frame: Frame, value: Value) -> Type:
    """The type of a tensor, or of the one that numbers or nested lists would convert to."""
    outer: list[int | None] = []
    while lists := [atom for atom in value if isinstance(atom, Container)]:
        if len(lists) < len(value) or len(outer) == MAX_RANK or lists[0].kind == "dict":
            return NOT_KNOWN
        lengths = {atom.length for atom in lists}
        outer.append(lengths.pop() if len(lengths) == 1 else None)
        value = join_all(containers.contents(frame, atom) for atom in lists)
    found = _type_of_atom(value[0]) if value else NOT_KNOWN
    for atom in value[1:]:
        found = _either(found, _type_of_atom(atom))
    if outer and found.shape is not None:
        shape = (*outer, *found.shape)
        return found._replace(shape=shape if len(shape) <= MAX_RANK else None)
    return found


def strong(found: Type, defaults: dict[str, str]) -> str | None:
    return defaults.get(found.dtype or "") if found.weak else found.dtype


def dtype_named(value: Value) -> str | None:
    if len(value) != 1:
        return None
    name = value[0].last if isinstance(value[0], Library) else only_constant(value)
    if not isinstance(name, str):
        return None
    return name if name in DTYPES else DTYPE_ALIASES.get(name)


def shape_named(frame: Frame, value: Value, none: int | None = None) -> tuple[Shape, int]:
    """The shape that a list of sizes spells, with `none` for None; and its VARIES flag."""
    flags = VARIES if _one_varies(frame, value) else 0
    if len(value) != 1:
        return None, flags
    if isinstance(value[0], Container):
        sizes = containers.positions(frame, value[0])
    else:
        sizes = [value] if value[0].plain == "int" else None
    if sizes is None or len(sizes) > MAX_RANK:
        return None, flags
    return tuple(none if size == (NONE,) else _size(size) for size in sizes), flags


def broadcast(a: Shape, b: Shape) -> Shape:
    if a is None or b is None:
        return None
    pairs = itertools.zip_longest(reversed(a), reversed(b), fillvalue=1)
    sizes = [y if x == 1 else x if y in (1, x) else _larger(x, y) for x, y in pairs]
    return tuple(reversed(sizes))


def reduced(shape: Shape, axis: Value, keep: Value) -> Shape:
    keeps = only_constant(keep) if keep else False
    if keeps is None:
        return None
    if not axis or axis == (NONE,):
        return () if not keeps else shape and (1,) * len(shape)
    index = only_constant(axis)
    if shape is None or not isinstance(index, int) or not -len(shape) <= index < len(shape):
        return None
    index %= len(shape)
    return (*shape[:index], *([1] if keeps else []), *shape[index + 1 :])


def product(a: Shape, b: Shape) -> Shape:
    return (a[0], b[1]) if a and b and len(a) == len(b) == 2 else None


def flags_of(value: Value) -> int:
    flags = 0
    for atom in value:
        if isinstance(atom, Tensor):
            flags |= atom.flags
    return flags


def is_float(dtype: str | None) -> bool:
    return dtype is not None and "float" in dtype


def note_meeting(frame: Frame, value: Value, other: Value, node: ast.AST | None) -> None:
    """Note where operands that meet eagerly would not have the same dtype in a trace."""
    for atom in value:
        is_argument = isinstance(atom, Tensor) and atom.kind == "array" and atom.flags & PASSED
        if not is_argument and atom is not STAGED_INT:
            continue
        dtype = atom.dtype if isinstance(atom, Tensor) else "int32"
        for partner in other:
            if isinstance(partner, Tensor) and partner.kind != "array":
                name = _parameter_name(frame, node) if is_argument else None
                coercion = Coercion(name, dtype, partner.dtype)
            elif partner is atom:
                continue
            elif isinstance(partner, Tensor) and partner.flags & PASSED:
                coercion = Coercion(None, dtype, partner.dtype)
            elif _is_python_or_array_float(partner) and not is_float(dtype):
                coercion = Coercion(None, dtype, "float")
            else:
                continue
            if is_argument:
                frame.note(Effect.COERCION, subject=coercion)
            elif coercion.other != "int32":
                frame.note(
                    Effect.BAD_CONTROL,
                    "a Python int set under a tensor's control becomes an int32 tensor, "
                    "which cannot be combined with this operand",
                )


def _is_python_or_array_float(atom: Atom) -> bool:
    return is_float(atom.dtype if isinstance(atom, Tensor) else atom.plain)


def _parameter_name(frame: Frame, node: ast.AST | None) -> str | None:
    if isinstance(node, ast.Name) and node.id in frame.scope.parameters:
        return node.id if frame.scope.bindings[node.id] == 1 else None
    return None


def _one_varies(frame: Frame, value: Value) -> bool:
    sizes = (
        containers.positions(frame, atom) or [] if isinstance(atom, Container) else [value]
        for atom in value
    )
    return any(varies(size) for group in sizes for size in group)


def _size(value: Value) -> int | None:
    if OPEN_SIZE in value:
        return OPEN
    size = only_constant(value)
    return size if type(size) is int and size >= 0 else None


def _larger(a: int | None, b: int | None) -> int | None:
    return max((size for size in (a, b) if size is not None and size > 1), default=None)


def _type_of_atom(atom: Atom) -> Type:
    if isinstance(atom, Tensor):
        return Type(atom.dtype, atom.shape)
    if name := atom.plain:
        too_wide = isinstance(atom, Const) and name == "int" and abs(atom.value) >= 2**31
        return Type("int64", ()) if too_wide else Type(name, (), weak=True)
    return NOT_KNOWN


def _either(a: Type, b: Type) -> Type:
    shape = join_shapes(a.shape, b.shape)
    if a.weak and b.weak and {a.dtype, b.dtype} == {"int", "float"}:
        return Type("float", shape, weak=True)
    same = (a.dtype, a.weak) == (b.dtype, b.weak)
    return Type(a.dtype, shape, a.weak) if same else Type(None, shape)
