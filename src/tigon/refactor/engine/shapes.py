"""Shapes that a trace does not know, and the lines that need them."""

import ast

from tigon.refactor.engine import containers
from tigon.refactor.engine.frame import Frame, traced
from tigon.refactor.engine.record import Certainty
from tigon.refactor.engine.values import (
    DYNAMIC,
    FROM_SHAPE,
    UNRANKED,
    VARIES,
    Atom,
    Tensor,
    Value,
    join_all,
)
from tigon.refactor.knowledge import Effect, Openness


def opened(frame: Frame, openness: Openness = Openness.SIZES) -> int:
    """Note that this line makes a tensor whose shape depends on data, and give its flags."""
    frame.note(Effect.SHAPE_FROM_DATA, subject=openness)
    return {
        Openness.BATCH: DYNAMIC,
        Openness.SIZES: DYNAMIC | VARIES,
        Openness.RANK: DYNAMIC | VARIES | UNRANKED,
    }[openness]


def require(frame: Frame, flags: int, least: Openness) -> None:
    """Note a use of a tensor with these flags that may fail if at least `least` is open."""
    if flags & UNRANKED:
        frame.note(Effect.NEEDS_STATIC_SHAPE, subject=Openness.RANK)
    if flags & DYNAMIC and least is not Openness.RANK:
        frame.note(Effect.NEEDS_STATIC_SHAPE, subject=least)


def note_variables(frame: Frame, operands: Value) -> None:
    """Note the use of a variable that was made with an open shape."""
    for atom in operands:
        if isinstance(atom, Tensor) and atom.kind == "variable" and atom.flags & DYNAMIC:
            opened(frame, Openness.RANK)


def is_data(sizes: Value) -> bool:
    """Whether one of these sizes is a tensor that a trace cannot fold."""
    return any(
        traced((atom,)) in (Certainty.CERTAIN, Certainty.IF_ARRAYS)
        and not getattr(atom, "flags", 0) & FROM_SHAPE
        for atom in sizes
    )


def folded(operands: Value) -> int:
    """`FROM_SHAPE`, if all the tensors among `operands` have it."""
    flags = [atom.flags for atom in operands if isinstance(atom, Tensor)]
    return FROM_SHAPE if flags and all(flag & FROM_SHAPE for flag in flags) else 0


def note_branch(frame: Frame, node: ast.AST, condition: Value) -> None:
    """Note a tensor that says which side suits the arguments: a test of a shape, or a flag."""
    is_flag = getattr(node, "id", None) in frame.scope.parameters
    if any(isinstance(atom, Tensor) and (is_flag or atom.flags & FROM_SHAPE) for atom in condition):
        frame.note(Effect.BRANCHES_ON_SHAPE)


def of_either(frame: Frame, value: Value, sides: tuple[Value, Value]) -> Value:
    """`value`, which a branch on a tensor chose from `sides`, with the shape that this leaves."""
    a, b = ({atom.shape for atom in side if isinstance(atom, Tensor)} for side in sides)
    if not a or not b or a == b:
        return value
    ranks = {len(shape) for shape in a | b if shape is not None}
    flags = opened(frame, Openness.RANK if len(ranks) > 1 else Openness.SIZES)
    return flagged(value, flags & ~VARIES)


def of_any_batch(frame: Frame, element: Value) -> Value:
    """An element that is taken from a dataset. In a graph, one body serves all of them."""
    if frame.scope.kind == "module":
        return element  # which is never staged

    def open_leaf(atom: Atom) -> Value:
        if not isinstance(atom, Tensor) or (atom.shape is not None and None not in atom.shape):
            return (atom,)
        is_regular = atom.kind != "nest" and not atom.flags & VARIES
        flags = opened(frame, Openness.BATCH if is_regular else Openness.SIZES)
        return flagged((atom,), flags & ~VARIES)

    return containers.map_leaves(frame, element, open_leaf)


def flagged(value: Value, flags: int) -> Value:
    return join_all(
        (atom.with_flags(atom.flags | flags) if isinstance(atom, Tensor) else atom,)
        for atom in value
    )
