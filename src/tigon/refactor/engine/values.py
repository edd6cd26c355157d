"""What an expression may be: a tuple of atoms, each a thing that it might evaluate to.

Atoms are compared by identity, so those without a place on the heap are interned. Tuples
rather than sets keep the analysis deterministic. The empty value means "nothing yet".
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, Literal

# More constants than this in one value become "some number (or string) that varies".
MAX_CONSTANTS = {"int": 2, "float": 2, "str": 6}
MAX_TENSORS = 3  # of one kind in one value; more are merged
MAX_TEXT = 80


class Atom:
    __slots__ = ("__weakref__",)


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
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class Scalar(Atom):
    """Some Python bool, int, float or str."""

    __slots__ = ("type", "varies")

    def __init__(self, type: str, varies: bool) -> None:
        self.type, self.varies = type, varies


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
    if isinstance(value, str | bytes) and len(value) > MAX_TEXT:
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


def python_type(atom: Atom) -> str | None:
    """The name of the type of a Python bool, number or string."""
    if isinstance(atom, Scalar):
        return atom.type
    if isinstance(atom, Const):
        name = type(atom.value).__name__
        return "str" if name == "bytes" else name if (name, False) in _SCALARS else None
    return None


# "nest" is a tensor, or any structure or object made of tensors. "symbolic" is a Keras input.
TensorKind = Literal["dense", "sparse", "ragged", "variable", "nest", "symbolic", "array"]
Shape = tuple[int | None, ...] | None  # None is not known; OPEN is known to be dynamic
OPEN = -1

PASSED = 1  # an array that arrived as an argument, which staging would turn into a tensor
VARIES = 2  # its shape changes from one time to the next
MASKED = 4  # it carries a Keras mask
TIGON = 8  # it is Tigon's, not TensorFlow's

MANY = Opaque("many")  # the origin of a tensor that stands for several


class Tensor(Atom):
    """`origin` identifies an array's memory, a variable, or the inputs of a Keras graph."""

    __slots__ = ("dtype", "flags", "kind", "origin", "shape")

    def __init__(
        self, kind: TensorKind, dtype: str | None, shape: Shape, flags: int, origin: Any
    ) -> None:
        self.kind, self.dtype, self.shape = kind, dtype, shape
        self.flags, self.origin = flags, origin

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


TENSOR, NEST, VARIABLE = tensor(), tensor("nest"), tensor("variable")


class Library(Atom):
    """A module, class or function from outside the project, by its name in the tables."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def last(self) -> str:
        return self.name.rpartition(".")[2]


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
    result = old
    for atom in new:
        if atom not in result:
            result = _add(result, atom)
    return result


def join_all(values: Iterable[Value]) -> Value:
    result: Value = ()
    for value in values:
        result = join(result, value)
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
        if isinstance(atom, Scalar):
            if atom.varies:
                return True
        elif isinstance(atom, Const) and atom is not NONE:
            constants += 1
    return constants > 1


def _add(value: Value, atom: Atom) -> Value:
    if isinstance(atom, Tensor):
        return _add_tensor(value, atom)
    name = python_type(atom)
    if name is None or name == "bool" or atom is STAGED_INT or atom is OPEN_SIZE:
        return (*value, atom)
    widened = _SCALARS[name, True]
    if widened in value:
        return value
    others = tuple(a for a in value if python_type(a) != name or a is STAGED_INT or a is OPEN_SIZE)
    if atom is widened or len(value) - len(others) >= MAX_CONSTANTS[name]:
        return (*others, widened)
    return (*value, atom)


def _subsumes(a: Tensor, b: Tensor) -> bool:
    """Whether `a` needs no more than a wider shape to stand for `b` too."""
    return a.dtype in (None, b.dtype) and (a.origin is b.origin or a.origin is MANY)


def _add_tensor(value: Value, atom: Tensor) -> Value:
    kin = [a for a in value if isinstance(a, Tensor) and a.kind == atom.kind]
    kin = [a for a in kin if a.origin is atom.origin or atom.kind != "symbolic"]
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
