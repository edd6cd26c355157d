"""What an expression may be: a tuple of atoms, each a thing that it might evaluate to.

Atoms are compared by identity, so those without a place on the heap are interned. Tuples
rather than sets keep the analysis deterministic. The empty value means "nothing yet".
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, ClassVar, Literal

# More constants than this in one value become "some number (or string) that varies".
MAX_CONSTANTS = {"int": 2, "float": 2, "str": 6}
MAX_TENSORS = 3  # of one kind in one value; more are merged
# A value with more alternatives than this becomes unknown, which keeps every operation cheap.
MAX_WIDTH = 8
MAX_CHEAP = 64
MAX_TEXT = 80

_PLAIN_TYPES = {bool: "bool", int: "int", float: "float", str: "str", bytes: "str"}


class Atom:
    __slots__ = ("__weakref__",)

    cheap: ClassVar[bool] = False  # a value may hold many of these
    is_array = False  # NumPy's
    is_function = False  # a function or method of the user's, perhaps wrapped
    plain: str | None = None  # of a Python bool, number or string, the name of its type

    def lose(self) -> None:
        """Record that it was dropped from a value, so that not all its uses are seen."""


Value = tuple[Atom, ...]

_interned: weakref.WeakValueDictionary[Any, Any] = weakref.WeakValueDictionary()


class Opaque(Atom):
    """A value that we cannot look into."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


UNKNOWN = Opaque("unknown")  # anything at all, a tensor included
UNREADABLE = Opaque("unreadable")  # from a file that does not parse
SETTING = Opaque("setting")  # plain Python data: a flag, a path, a parsed option
OUTSIDE = Opaque("outside")  # a file, a logger or a plot: to use it is an effect


class Const(Atom):
    __slots__ = ("plain", "value")

    def __init__(self, value: Any) -> None:
        self.value, self.plain = value, _PLAIN_TYPES.get(type(value))


class Scalar(Atom):
    """Some Python bool, int, float or str."""

    __slots__ = ("plain", "varies")

    def __init__(self, plain: str, varies: bool) -> None:
        self.plain, self.varies = plain, varies


_SCALARS = {
    (name, varies): Scalar(name, varies)
    for name in ("bool", "int", "float", "str")
    for varies in (False, True)
}
# An int that control flow on a tensor turns into an int32 tensor once it is staged.
STAGED_INT = Scalar("int", True)
# The size of an axis that is None while tracing.
OPEN_SIZE = Scalar("int", False)


def scalar(type: str, varies: bool = False) -> Scalar:
    return _SCALARS[type, varies]


def const(value: Any) -> Atom:
    if isinstance(value, (str, bytes)) and len(value) > MAX_TEXT:
        return scalar("str")
    if isinstance(value, complex) or value != value:
        return scalar("float")
    key = (type(value), value)
    atom: Atom | None = _interned.get(key)
    if atom is None:
        atom = _interned[key] = Const(value)
    return atom


NONE, TRUE, FALSE = const(None), const(True), const(False)
BOOL, INT, FLOAT, STR = (scalar(name) for name in ("bool", "int", "float", "str"))


# "nest" is a tensor, or any structure or object made of tensors. "symbolic" is a Keras input.
TensorKind = Literal["dense", "sparse", "ragged", "variable", "nest", "symbolic", "array"]
Shape = tuple[int | None, ...] | None  # None is not known; OPEN is known to be dynamic
OPEN = -1

PASSED = 1  # an array that arrived as an argument, which staging would turn into a tensor
VARIES = 2  # its shape changes from one time to the next
MASKED = 4  # it carries a Keras mask
TIGON = 8  # it is Tigon's, not TensorFlow's
OBJECT = 16  # an object made of tensors, such as a TensorArray or a distribution
GRADIENT = 32  # it comes straight from a tape, which may give None in its place

DYNAMIC = 64  # some size is None in a trace that holds the op that made it
UNRANKED = 128  # and so is its rank
FROM_SHAPE = 256  # it is computed from shapes alone, so a trace can fold it
KERAS = 512  # it is one of Keras's variables, which Keras 3 does not derive from TensorFlow's
MAYBE_NUMBER = 1 << 10  # eagerly it may be a Python value: a total without terms, or `not x`
LOGITS = 1 << 11  # Keras has attached the logits of this softmax or sigmoid to it
# What made it, as far as that decides how a graph rewrites the next op. See `rewrites`.
(
    LITERAL,
    EXTREME,
    PRODUCT,
    FACTOR,
    SUM,
    OFFSET,
    ONE_PLUS,
    EXP,
    SQUASHED,
    PARTIAL,
    ORDERED,
    SCALED,
    ROOT,
    MEAN,
) = (1 << bit for bit in range(12, 26))
FORM_FLAGS = (1 << 26) - LOGITS  # those, and LOGITS
SHAPE_FLAGS = VARIES | DYNAMIC | UNRANKED  # an op's result takes these from its operands

MANY = Opaque("many")  # the origin of a tensor that stands for several


class Tensor(Atom):
    """`origin` identifies an array's memory, a variable, or the inputs of a Keras graph."""

    __slots__ = ("dtype", "flags", "is_array", "kind", "origin", "shape")

    def __init__(
        self, kind: TensorKind, dtype: str | None, shape: Shape, flags: int, origin: Any
    ) -> None:
        self.kind, self.dtype, self.shape = kind, dtype, shape
        self.flags, self.origin, self.is_array = flags, origin, kind == "array"

    def with_flags(self, flags: int) -> Tensor:
        return tensor(self.kind, self.dtype, self.shape, flags, self.origin)


def tensor(
    kind: TensorKind = "dense",
    dtype: str | None = None,
    shape: Shape = None,
    flags: int = 0,
    origin: Any = None,
) -> Tensor:
    key = (kind, dtype, shape, flags, id(origin))
    atom: Tensor | None = _interned.get(key)
    if atom is None:
        atom = _interned[key] = Tensor(kind, dtype, shape, flags, origin)
    return atom


TENSOR, NEST = tensor(), tensor("nest")

# Values that grew too wide. Known by identity, they absorb whatever is joined to them.
ANYTHING: Value = (UNKNOWN,)
ANY_OR_TENSOR: Value = (UNKNOWN, NEST)


class Library(Atom):
    """A module, class or function from outside the project, by its name in the tables."""

    __slots__ = ("last", "name")

    def __init__(self, name: str) -> None:
        self.name, self.last = name, name.rpartition(".")[2]


def library(name: str) -> Library:
    atom: Library | None = _interned.get(name)
    if atom is None:
        atom = _interned[name] = Library(name)
    return atom


def join(old: Value, new: Value) -> Value:
    """Everything in either. Returns `old` itself when `new` adds nothing."""
    if old is new or not new:
        return old
    if not old:
        return new
    if old is ANYTHING or old is ANY_OR_TENSOR or new is ANYTHING or new is ANY_OR_TENSOR:
        return _give_up(old, new)
    if old == new:
        return old
    result = old
    for atom in new:
        if atom not in result:
            if type(atom) is Tensor:
                result = _add_tensor(result, atom)
            else:
                result = _add_scalar(result, atom) if atom.plain else (*result, atom)
    if result is not old and len(result) > MAX_WIDTH and _too_wide(result):
        return _give_up(old, new)
    return result


def join_all(values: Iterable[Value]) -> Value:
    result: Value = ()
    for value in values:
        result = join(result, value) if result else value
    return result


def join_shapes(a: Shape, b: Shape) -> Shape:
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(
        x if x == y else OPEN if OPEN in (x, y) else None for x, y in zip(a, b, strict=True)
    )


def only_constant(value: Value, default: Any = None) -> Any:
    return value[0].value if len(value) == 1 and isinstance(value[0], Const) else default


def varies(value: Value) -> bool:
    """Whether it is a Python value that differs from one time to the next."""
    constants = 0
    for atom in value:
        if type(atom) is Scalar:
            if atom.varies:
                return True
        elif type(atom) is Const and atom is not NONE:
            constants += 1
    return constants > 1


def _too_wide(value: Value) -> bool:
    expensive = sum(not (atom.cheap or atom.plain) for atom in value)
    return expensive > MAX_WIDTH or len(value) > (
        MAX_CHEAP if expensive < MAX_WIDTH // 2 else 2 * MAX_WIDTH
    )


def _give_up(old: Value, new: Value) -> Value:
    has_tensor = False
    if old is ANY_OR_TENSOR and (new is ANYTHING or new is old):
        return old
    for atom in old + new:
        atom.lose()
        has_tensor = has_tensor or isinstance(atom, Tensor)
    return ANY_OR_TENSOR if has_tensor else ANYTHING


def _add_scalar(value: Value, atom: Atom) -> Value:
    name = atom.plain
    if name is None or name == "bool" or atom is STAGED_INT or atom is OPEN_SIZE:
        return (*value, atom)
    widened = _SCALARS[name, True]
    if widened in value:
        return value
    others = [a for a in value if a.plain != name or a is STAGED_INT or a is OPEN_SIZE]
    if atom is widened or len(value) - len(others) >= MAX_CONSTANTS[name]:
        return (*others, widened)
    return (*value, atom)


def _subsumes(a: Tensor, b: Tensor) -> bool:
    """Whether `a` needs no more than a wider shape to stand for `b` too."""
    return a.dtype in (None, b.dtype) and (a.origin is b.origin or a.origin is MANY)


def _add_tensor(value: Value, atom: Tensor) -> Value:
    kind = atom.kind
    kin = [
        other
        for other in value
        if isinstance(other, Tensor)
        and other.kind == kind
        and (kind != "symbolic" or other.origin is atom.origin)
    ]
    if not kin:
        return (*value, atom)
    alike = [a for a in kin if _subsumes(a, atom) or _subsumes(atom, a)]
    if not alike and len(kin) < MAX_TENSORS:
        return (*value, atom)
    merged = atom
    for other in alike or kin:
        merged = tensor(
            atom.kind,
            other.dtype if other.dtype == merged.dtype else None,
            join_shapes(other.shape, merged.shape),
            other.flags | merged.flags,
            other.origin if other.origin is merged.origin else MANY,
        )
    if alike == [merged]:
        return value
    return (*(a for a in value if a not in (alike or kin)), merged)
