"""`tf.nest`: tuples, lists and dicts of values. A dict's values go in the order of its keys."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from tigon.staging.python.calls import resolve
from tigon.tf._ops.shapes import TensorShape


def _children(structure: Any) -> list[Any] | None:
    if isinstance(structure, Mapping):
        return [structure[key] for key in sorted(structure)]
    is_sequence = isinstance(structure, list | tuple | MappingView)
    return list(structure) if is_sequence and not isinstance(structure, TensorShape) else None


def is_nested(seq: Any) -> bool:
    """Whether this is a container, and not a leaf."""
    return _children(seq) is not None


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """The leaves."""
    children = _children(structure)
    return [structure] if children is None else [x for child in children for x in flatten(child)]


def _packed(structure: Any, leaves: Iterator[Any]) -> Any:
    if (children := _children(structure)) is None:
        return next(leaves)
    parts = [_packed(child, leaves) for child in children]
    if isinstance(structure, Mapping):
        by_key = dict(zip(sorted(structure), parts, strict=True))
        kind: Any = dict if hasattr(structure, "default_factory") else type(structure)
        return kind({key: by_key[key] for key in structure})
    if isinstance(structure, tuple):
        return getattr(structure, "_make", tuple)(parts)
    return parts


def pack_sequence_as(
    structure: Any, flat_sequence: Sequence[Any], expand_composites: bool = False
) -> Any:
    """The structure, with these leaves in place of its own."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"the structure has {count} leaves, but {len(flat_sequence)} were given")
    return _packed(structure, iter(flat_sequence))


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the nesting differs, or TypeError if only the containers' types do."""
    first, second = _children(nest1), _children(nest2)
    problem = f"the structures differ: {nest1!r:.60} and {nest2!r:.60}"
    if first is None and second is None:
        return
    if first is None or second is None or len(first) != len(second):
        raise ValueError(problem)
    if check_types and any(isinstance(nest1, k) != isinstance(nest2, k) for k in (list, Mapping)):
        raise TypeError(problem)
    if isinstance(nest1, Mapping) and isinstance(nest2, Mapping) and set(nest1) != set(nest2):
        raise ValueError(problem)
    for pair in zip(first, second, strict=True):
        assert_same_structure(*pair, check_types)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """`func` on the leaves that go together."""
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    rows = zip(*map(flatten, structure), strict=True)
    return pack_sequence_as(structure[0], [resolve(func)(*row) for row in rows])


__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]
