"""The dtype and shape of a value, and of an op's result. Not knowing is always allowed."""

import itertools
from typing import NamedTuple

from tigon.refactor.engine import containers
from tigon.refactor.engine.frame import Frame
from tigon.refactor.engine.heap import Arguments, Container
from tigon.refactor.engine.values import (
    NONE,
    OPEN,
    OPEN_SIZE,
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
from tigon.refactor.knowledge.numpy import DTYPE_ALIASES, DTYPES

MAX_RANK = 8

# What a Python value becomes.
TENSOR_DEFAULTS = {"bool": "bool", "int": "int32", "float": "float32", "str": "string"}
ARRAY_DEFAULTS = {"bool": "bool", "int": "int64", "float": "float64"}


class InferredType(NamedTuple):
    dtype: str | None
    shape: Shape
    weak: bool = False  # `dtype` names a Python type


NOT_KNOWN = InferredType(None, None)


def type_of(frame: Frame, value: Value) -> InferredType:
    """The type of a tensor, or of the one that numbers or nested lists would convert to."""
    if len(value) == 1 and not isinstance(value[0], Container):
        return _type_of_atom(value[0])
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


def strong(found: InferredType, defaults: dict[str, str]) -> str | None:
    return defaults.get(found.dtype or "") if found.weak else found.dtype


def dtype_named(value: Value, numpy: bool = False) -> str | None:
    """`float` and `int` have 64 bits to NumPy, and not to every other library."""
    if len(value) != 1:
        return None
    name = value[0].last if isinstance(value[0], Library) else only_constant(value)
    if not isinstance(name, str) or (name in ("float", "int") and not numpy):
        return None
    return name if name in DTYPES else DTYPE_ALIASES.get(name)


def given_dtype(arguments: Arguments, position: int = -1) -> Value:
    """The argument `dtype`. Where its position is not known, any that looks like one."""
    spelled = (v for v in arguments.positional[1:] if dtype_named(v, numpy=True))
    return arguments.get(position, "dtype") or next(spelled, ())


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


def fit(a: InferredType, b: InferredType) -> bool:
    """Whether an elementwise op is known to take these two."""
    if not (a.weak or b.weak) and None not in (a.dtype, b.dtype) and a.dtype != b.dtype:
        return False
    return () in (a.shape, b.shape) or (a.shape == b.shape and None not in (a.shape or (None,)))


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
        if type(atom) is Tensor:
            flags |= atom.flags
    return flags


def draws_weights(value: Value) -> bool:
    """Whether it is an initializer of TensorFlow's own, which draws from the global stream."""
    return any(getattr(atom, "made_by", "").startswith("tf.random_") for atom in value)


def is_float(dtype: str | None) -> bool:
    return dtype is not None and "float" in dtype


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


def _type_of_atom(atom: Atom) -> InferredType:
    if isinstance(atom, Tensor):
        return InferredType(atom.dtype, atom.shape)
    if name := atom.plain:
        too_wide = isinstance(atom, Const) and name == "int" and abs(atom.value) >= 2**31
        return InferredType("int64", ()) if too_wide else InferredType(name, (), weak=True)
    return NOT_KNOWN


def _either(a: InferredType, b: InferredType) -> InferredType:
    shape = join_shapes(a.shape, b.shape)
    if a.weak and b.weak and {a.dtype, b.dtype} == {"int", "float"}:
        return InferredType("float", shape, weak=True)
    same = (a.dtype, a.weak) == (b.dtype, b.weak)
    return InferredType(a.dtype, shape, a.weak) if same else InferredType(None, shape)
