"""Where an array argument meets an operand whose dtype it takes eagerly, and would not staged."""

import ast
from typing import NamedTuple

from tigon.refactor.engine import containers
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Container
from tigon.refactor.engine.tensors import flags_of, is_float
from tigon.refactor.engine.values import PASSED, STAGED_INT, UNKNOWN, Atom, Library, Tensor, Value
from tigon.refactor.knowledge import Effect, lookup


class Coercion(NamedTuple):
    """An array from the arguments meets another operand. Eagerly, its dtype would give way."""

    parameter: str | None
    dtype: str | None
    other: str | None


def operands(frame: Frame, value: Value) -> Value:
    """The leaves of `value`. An array in a container that was made elsewhere may be an argument."""
    parts = containers.leaves(frame, value)
    for atom in value if parts is not value else ():
        if isinstance(atom, Container) and atom.site[0] is not frame.context:
            return containers.mark_arrays(parts, passed=True)
    return parts


def note_among(frame: Frame, values: list[Value], indexes: bool = False) -> None:
    """For an op of which we do not know which operands must agree. Floats mostly must.

    Integers may have to, unless the op `indexes` with them: that is noted as a dtype not known.
    """
    leaves: Value = ()
    for value in values:
        leaves += operands(frame, value)
    if not flags_of(leaves) & PASSED:
        return
    parts = tuple(atom for atom in leaves if isinstance(atom, Tensor))
    floats = tuple(atom for atom in parts if is_float(atom.dtype or "float"))
    note_coercion(frame, floats, floats, None)
    for atom in () if indexes else parts:
        if _is_argument(atom) and "int" in (atom.dtype or ""):
            for partner in parts:
                if partner.dtype not in (atom.dtype, "bool") and partner.kind != "array":
                    frame.note(Effect.COERCION, subject=Coercion(None, None, partner.dtype))


def note_unknown(frame: Frame, operands: Value) -> None:
    """Note an operand of which nothing is known: it may be an array that changes, or anything."""
    for atom in operands:
        if atom is UNKNOWN or (isinstance(atom, Library) and lookup(atom.name) is None):
            frame.note(Effect.UNKNOWN_OPERAND)


def note_coercion(frame: Frame, value: Value, other: Value, node: ast.AST | None) -> None:
    """Note where operands that meet eagerly would not have the same dtype in a trace."""
    for atom in value:
        is_argument = _is_argument(atom)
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


def _is_argument(atom: Atom) -> bool:
    return isinstance(atom, Tensor) and atom.kind == "array" and bool(atom.flags & PASSED)


def _is_python_or_array_float(atom: Atom) -> bool:
    return is_float(atom.dtype if isinstance(atom, Tensor) else atom.plain)


def _parameter_name(frame: Frame, node: ast.AST | None) -> str | None:
    if isinstance(node, ast.Name) and node.id in frame.scope.parameters:
        return node.id if frame.scope.bindings[node.id] == 1 else None
    return None
