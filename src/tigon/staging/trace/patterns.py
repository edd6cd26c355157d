"""What the values that reach one point by different paths have in common.

A pattern keeps what is the same on all paths as it is, and has a slot for each tensor or number
that differs. The slots become the parameters and results of IR functions:

    ("ok", [x, 1])  joined with  ("ok", [y, 2.5])  is  ("ok", [<float32[3]>, <a Python float>])
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from tigon.core.dtypes import bool_, python_type
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.placeholders import placeholder
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import broadcast_to, conform
from tigon.staging.trace.annotations import CarriedAnnotation, links_of
from tigon.staging.trace.identities import IDENTITY_TYPE, UNSHARED, Identities, current_identities
from tigon.staging.trace.models import AsTensor, Keys, Model, model_of, same_constant
from tigon.staging.trace.places import UNBOUND, UNUSED
from tigon.staging.trace.purity import is_ours

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}  # Each can hold the values of those before it.


class Conflict(Exception):
    """Two values that no one staged value can stand for."""

    def __init__(self, first: Pattern, second: Pattern) -> None:
        super().__init__()
        self.first, self.second = first, second


@dataclass
class Partial:
    """A value that exists on some paths only. On the others, its place holds `otherwise`."""

    value: Any
    exists: Any
    otherwise: Any = UNUSED
    """UNBOUND, None, or the error to raise if the place is read there."""


class Pattern:
    def slots(self) -> list[Slot]:
        return []

    def build(self, tensors: Iterator[Tensor]) -> Any:
        """The value, given a tensor for each slot."""
        raise NotImplementedError

    def rebuild(self, values: Iterable[Any]) -> Any:
        """Like `build`, but the values go into the slots as they are."""
        return self._with_slots(lambda slot: Slot(slot.type, links=slot.links)).build(iter(values))

    def without_links(self) -> Pattern:
        """The pattern of copies, which lack the annotations of their originals."""
        return self._with_slots(lambda slot: replace(slot, links=()))

    def without_identities(self) -> Pattern:
        """The pattern of containers that are known by their contents alone."""
        return self._with_slots(lambda slot: slot)

    def _with_slots(self, change: Callable[[Slot], Slot]) -> Pattern:
        return self

    def tensors(self, value: Any) -> list[Tensor]:
        """The inverse of `build`, for any value that has been joined into this pattern."""
        return []


@dataclass(eq=False)
class Fixed(Pattern):
    value: Any

    def __str__(self) -> str:
        slot = slot_for(self.value)
        return str(slot) if slot and not slot.weak else f"{self.value!r:.40}"

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return self.value


@dataclass(frozen=True)
class Slot(Pattern):
    type: TensorType
    weak: bool = False
    links: tuple[tuple[CarriedAnnotation, bool], ...] = ()
    """The tensor's annotations, and whether each is certain. They take further slots."""
    is_link: bool = False
    """Whether it is one of those further slots."""
    is_numpy: ClassVar[bool] = False
    """Whether plain Python has a value of NumPy's there."""

    def __str__(self) -> str:
        return f"a Python {python_type(self.type.dtype).__name__}" if self.weak else str(self.type)

    def slots(self) -> list[Slot]:
        slots = [type(self)(self.type, self.weak)]
        for _, is_certain in self.links:
            types = [self.type] if is_certain else [self.type, TensorType(bool_)]
            slots += [Slot(each, is_link=True) for each in types]
        return slots

    def joined(self, other: Slot) -> Slot | None:
        """The narrowest slot that can hold the values of both, if there is one."""
        if len(self.type.shape) != len(other.type.shape):
            return None
        if self.weak or other.weak:
            # A Python number takes the other type if that can hold it.
            low, high = sorted((self, other), key=lambda x: (_KINDS[x.type.dtype.kind], not x.weak))
            return high if low.weak else None
        if self.type.dtype != other.type.dtype:
            return None
        dims = zip(self.type.shape, other.type.shape, strict=True)
        return Slot(self.type.with_shape(m if m == n else None for m, n in dims))

    def _with_slots(self, change: Callable[[Slot], Slot]) -> Pattern:
        return change(self)

    def build(self, tensors: Iterator[Tensor]) -> Any:
        tensor = next(tensors)._with_weak(True) if self.weak else next(tensors)
        for annotation, is_certain in self.links:
            annotation.tie(tensor, tensors, is_certain)
        return tensor

    def tensors(self, value: Any) -> list[Tensor]:
        if value is UNUSED:
            return [placeholder(slot.type) for slot in self.slots()]
        model_of(value).will_cross(value, AsTensor(self.type, self.weak, self.is_numpy))
        tensor = self._fitted(value)
        return [tensor, *self.link_tensors(value, tensor)]

    def link_tensors(self, value: Any, filler: Tensor) -> Iterator[Tensor]:
        """What goes into the further slots. `filler` stands for an annotation that is absent."""
        for annotation, is_certain in self.links:
            link = annotation.link(value)
            yield filler if link is None else self._fitted(link.value)
            if not is_certain:
                exists = link is not None and (True if link.exists is None else link.exists)
                yield asarray(exists)

    def _fitted(self, value: Any) -> Tensor:
        dtype, shape, _ = self.type
        tensor = asarray(value, dtype)
        if not tensor.ndim:
            tensor = broadcast_to(tensor, self.type.static_shape)
        return conform(tensor, shape)


@dataclass(eq=False)
class Nest(Pattern):
    """A container that is joined child by child."""

    model: Model
    kind: type
    keys: Keys
    children: list[Pattern]
    containers: list[Any] = field(default_factory=list)
    """Those that it has been made from."""
    original: Any = None
    """The container itself, if it is the same object on all paths and holds no slot."""
    is_reordered: bool = False
    """Whether its keys come in another order on some paths."""
    identities: Identities | None = None
    """If it is mutable, these number it. The number takes a slot after those of the children."""

    def __str__(self) -> str:
        return f"a {self.kind.__name__} of {len(self.children)}"

    def with_children(self, children: list[Pattern], containers: Sequence[Any] = ()) -> Nest:
        containers = list(containers)
        return Nest(
            self.model, self.kind, self.keys, children, containers, identities=self.identities
        )

    def children_of(self, value: Any) -> Sequence[Any]:
        """Those of a value of this pattern, in the order of its keys."""
        keys, children = self.model.split(value) or ((), ())
        if keys == self.keys:
            return children
        by_key = dict(zip(keys, children, strict=True))
        return [by_key[key] for key in self.keys]

    def slots(self) -> list[Slot]:
        slots = [slot for child in self.children for slot in child.slots()]
        return [*slots, Slot(IDENTITY_TYPE)] if self.identities and self.original is None else slots

    def _with_slots(self, change: Callable[[Slot], Slot]) -> Pattern:
        return Nest(
            self.model, self.kind, self.keys, [x._with_slots(change) for x in self.children]
        )

    def build(self, tensors: Iterator[Tensor]) -> Any:
        if self.original is not None:
            return self.original
        children = [child.build(tensors) for child in self.children]
        value = self.model.build(self.kind, self.keys, children)
        if self.identities:
            self.identities.note_copy(value, next(tensors))
        return value

    def tensors(self, value: Any) -> list[Tensor]:
        if self.kind is Partial and value is not UNUSED:
            value = _as_partial(value, self.children[2].build(iter(())))
        parts = [UNUSED] * len(self.children) if value is UNUSED else self.children_of(value)
        pairs = zip(self.children, parts, strict=True)
        tensors = [tensor for child, part in pairs for tensor in child.tensors(part)]
        if self.identities and self.original is None:
            tensors.append(asarray(UNSHARED) if value is UNUSED else self.identities.number(value))
        return tensors


NOTHING = Fixed(UNUSED)


def _as_partial(value: Any, otherwise: Any) -> Partial:
    if isinstance(value, Partial):
        return value
    is_absent = value is UNBOUND or (value is None and otherwise is None)
    return Partial(UNUSED, False, value) if is_absent else Partial(value, True)


def slot_for(value: Any) -> Slot | None:
    as_tensor = model_of(value).as_tensor(value)
    return None if as_tensor is None else Slot(as_tensor.type, as_tensor.weak)


def never(part: Any) -> bool:
    return False


def linked_slot_for(value: Any, varies: Callable[[Any], bool] = never) -> Slot | None:
    """The model's own pattern, or else `slot_for` with room for the value's annotations."""
    if (own := model_of(value).pattern(value, varies)) is not None:
        return own  # type: ignore[no-any-return]
    slot, links = slot_for(value), links_of(value)
    return replace(slot, links=tuple(links.items())) if slot and links else slot


def describe(value: Any, varies: Callable[[Any], bool]) -> Pattern:
    """The pattern of one value, with slots for the leaves that `varies` picks."""
    model = model_of(value)
    if (parts := model.split(value)) is None:
        is_open = any(map(varies, model.staged_parts(value)))
        return (linked_slot_for(value, varies) if is_open else None) or Fixed(value)
    keys, children = parts
    nest = Nest(model, type(value), keys, [describe(child, varies) for child in children], [value])
    nest.original = None if nest.slots() else value
    if model.is_mutable and not is_ours(type(value).__module__):
        nest.identities = current_identities.get()
    return nest


def leaves_of(value: Any) -> list[Any]:
    """The values at the leaves of its pattern."""
    parts = model_of(value).split(value)
    return [value] if parts is None else [leaf for child in parts[1] for leaf in leaves_of(child)]


def join(a: Pattern, b: Pattern) -> Pattern:
    """The narrowest pattern that covers both. It is `a` itself if that covers `b`."""
    if _is_unused(b):
        return a
    if _is_unused(a):
        return b
    if isinstance(a, Fixed) and isinstance(b, Fixed) and same_constant(a.value, b.value):
        return a
    if is_partial(a) or is_partial(b):
        return _join_nests(_to_partial(a, b), _to_partial(b, a))
    if isinstance(a, Nest) and isinstance(b, Nest):
        return _join_nests(a, b)
    first, second = (linked_slot_for(p.value) if isinstance(p, Fixed) else p for p in (a, b))
    if not (isinstance(first, Slot) and isinstance(second, Slot)):
        raise Conflict(a, b)
    if (joined := first.joined(second)) is None:
        raise Conflict(a, b)
    if first.links or second.links:
        ours, theirs = dict(first.links), dict(second.links)
        links = [(n, ours.get(n, False) and theirs.get(n, False)) for n in ours | theirs]
        joined = replace(joined, links=tuple(links))
    return a if joined == a else joined


def is_partial(pattern: Pattern) -> bool:
    if isinstance(pattern, Nest):
        return pattern.kind is Partial
    return isinstance(pattern, Fixed) and pattern.value is UNBOUND


def is_optional(pattern: Pattern) -> bool:
    """Whether it stands for a value that is None on some paths."""
    if not (isinstance(pattern, Nest) and is_partial(pattern)):
        return False
    otherwise = pattern.children[2]
    return isinstance(otherwise, Fixed) and otherwise.value is None


def _to_partial(pattern: Pattern, other: Pattern) -> Nest:
    if isinstance(pattern, Nest) and is_partial(pattern):
        return pattern
    blank = describe(Partial(UNUSED, False), never)
    assert isinstance(blank, Nest)
    is_none = isinstance(pattern, Fixed) and pattern.value is None
    if is_partial(pattern) or (is_none and is_optional(other)):
        return blank.with_children([NOTHING, Fixed(False), pattern])
    return blank.with_children([pattern, Fixed(True), NOTHING])


def _join_nests(a: Nest, b: Nest) -> Nest:
    if a.kind is not b.kind or len(a.children) != len(b.children) or set(a.keys) != set(b.keys):
        raise Conflict(a, b)
    is_reordered = a.is_reordered or b.is_reordered or a.keys != b.keys
    if a.keys != b.keys:
        by_key = dict(zip(b.keys, b.children, strict=True))
        b = a.with_children([by_key[key] for key in a.keys], b.containers)
    pairs = list(zip(a.children, b.children, strict=True))
    if is_partial(a) and not (is_optional(a) or is_optional(b) or any(map(_is_unused, pairs[2]))):
        pairs[2] = pairs[2][0], NOTHING  # Either error will do.
    children = [join(first, second) for first, second in pairs]
    unchanged = all(new is old for new, old in zip(children, a.children, strict=True))
    is_same = a.original is None or a.original is b.original
    if unchanged and is_same and is_reordered == a.is_reordered:
        a.containers += b.containers
        return a
    joined = a.with_children(children, a.containers + b.containers)
    joined.is_reordered = is_reordered
    return joined


def _is_unused(pattern: Pattern) -> bool:
    return isinstance(pattern, Fixed) and pattern.value is UNUSED
