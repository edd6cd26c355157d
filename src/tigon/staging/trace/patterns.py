"""What the values that reach one point by different paths have in common.

A pattern keeps what is the same on all paths as it is, and has a slot for each tensor or number
that differs. The slots become the parameters and results of IR functions:

    ("ok", [x, 1])  joined with  ("ok", [y, 2.5])  is  ("ok", [<float32[3]>, <a Python float>])
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import is_
from types import MethodType, NoneType
from typing import Any, ClassVar, NamedTuple

from tigon.core.dtypes import bool_, int64, python_type
from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.placeholders import placeholder
from tigon.ops.base.conversion import asarray, is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import broadcast_to, conform
from tigon.staging.trace import narrowing
from tigon.staging.trace.annotations import CarriedAnnotation, links_of
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.identities import IDENTITY_TYPE, UNSHARED, Identities, current_identities
from tigon.staging.trace.models import AsTensor, Keys, Model, model_of, same_constant
from tigon.staging.trace.places import UNBOUND, UNUSED
from tigon.staging.trace.plan import Remedy, Tag, current_plan
from tigon.staging.trace.purity import is_ours
from tigon.staging.trace.unprintable import Unprintable

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}  # Each can hold the values of those before it.


class Conflict(Exception):
    """Two values that no one staged value can stand for."""

    def __init__(self, first: Pattern, second: Pattern, varying: Collection[type] = ()) -> None:
        super().__init__()
        self.first, self.second = first, second
        tags = _tags(first), _tags(second)
        self.remedy = Remedy(copied=tags[0] | tags[1]) if all(tags) else Remedy(varying)


@dataclass(repr=False)
class Partial(Unprintable):
    """A value that exists on some paths only. On the others, its place holds `otherwise`."""

    value: Any
    exists: Any
    otherwise: Any = UNUSED
    """UNBOUND, None, or the error to raise if the place is read there."""


class Pattern:
    tags: frozenset[Tag] = frozenset()
    """Those of the containers that it stands for."""
    is_row: ClassVar[bool] = False
    """Whether its only slot is the number of a row, which is never negative."""

    @property
    def is_plain(self) -> bool:
        """Whether its values are nothing but tensors and constants, in Python's own containers."""
        return True

    def slots(self) -> list[Slot]:
        return []

    def build(self, tensors: Iterator[Tensor]) -> Any:
        """The value, given a tensor for each slot."""
        raise NotImplementedError

    def rebuild(self, values: Iterable[Any]) -> Any:
        """Like `build`, but the values go into the slots as they are."""
        plain = self._with_slots(lambda x: Slot(x.type, links=x.links, has_flag=x.has_flag))
        return plain.build(iter(values))

    def without_links(self) -> Pattern:
        """The pattern of copies, which lack the annotations of their originals."""
        return self._with_slots(lambda slot: replace(slot, links=(), has_flag=False))

    def without_identities(self) -> Pattern:
        """The pattern of containers that are known by their contents alone."""
        return self._with_slots(lambda slot: slot)

    def _with_slots(self, change: Callable[[Slot], Slot]) -> Pattern:
        return self

    def tensors(self, value: Any) -> list[Tensor]:
        """The inverse of `build`, for any value that has been joined into this pattern."""
        return []


def _shown(value: Any) -> str:
    """For a message. The `repr` of an object that holds a stand-in raises."""
    try:
        return f"{value!r:.40}"
    except StagingError:
        return f"a {type(value).__name__}"


@dataclass(eq=False)
class Fixed(Pattern):
    value: Any

    def __str__(self) -> str:
        if isinstance(self.value, Unprintable):
            return self.value.label
        slot = slot_for(self.value)
        return str(slot) if slot and not slot.weak else _shown(self.value)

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
    may_be_int: bool = False
    """Whether a Python integer has taken its narrow dtype, on some path."""
    has_flag: bool = False
    """Whether a last slot says on which paths. Without one, it is taken to be so on all."""
    is_numpy: ClassVar[bool] = False
    """Whether plain Python has a value of NumPy's there."""

    def __str__(self) -> str:
        return f"a Python {python_type(self.type.dtype).__name__}" if self.weak else str(self.type)

    def slots(self) -> list[Slot]:
        slots = [type(self)(self.type, self.weak)]
        for _, is_certain in self.links:
            types = [self.type] if is_certain else [self.type, TensorType(bool_)]
            slots += [Slot(each, is_link=True) for each in types]
        return [*slots, Slot(TensorType(bool_), is_link=True)] if self.has_flag else slots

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
        return self._marked(tensor, tensors)

    def _marked(self, tensor: Tensor, tensors: Iterator[Tensor]) -> Tensor:
        flag = next(tensors) if self.has_flag else True
        if self.may_be_int:
            narrowing.mark(tensor, flag)
        return tensor

    def tensors(self, value: Any) -> list[Tensor]:
        if value is UNUSED:
            return [placeholder(slot.type) for slot in self.slots()]
        model_of(value).will_cross(value, AsTensor(self.type, self.weak, self.is_numpy))
        tensor = self._fitted(value)
        flags = [asarray(narrowing.is_int(value))] if self.has_flag else []
        return [tensor, *self.link_tensors(value, tensor), *flags]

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
        tensor = narrowing.narrowed(value, dtype) if is_weak(value) else asarray(value, dtype)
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
    tags: frozenset[Tag] = frozenset()

    @property
    def is_plain(self) -> bool:
        is_stand_in = self.tags and not self.model.is_container
        return not is_stand_in and all(child.is_plain for child in self.children)

    def __str__(self) -> str:
        size = f" of {len(self.children)}" if self.model.is_container else ""
        return f"a {self.kind.__name__}{size}"

    def with_children(self, children: list[Pattern], containers: Sequence[Any] = ()) -> Nest:
        return replace(
            self, children=children, containers=[*containers], original=None, is_reordered=False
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
        children = [child._with_slots(change) for child in self.children]
        return Nest(self.model, self.kind, self.keys, children, tags=self.tags)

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
        if value is not UNUSED and self.original is None:
            self.model.will_be_split(value)
        parts = [UNUSED] * len(self.children) if value is UNUSED else self.children_of(value)
        pairs = zip(self.children, parts, strict=True)
        tensors = [tensor for child, part in pairs for tensor in child.tensors(part)]
        if self.identities and self.original is None:
            tensors.append(asarray(UNSHARED) if value is UNUSED else self.identities.number(value))
        return tensors


@dataclass(eq=False)
class OneOf(Pattern):
    """That of a `Choice`. The first slot says which, and each alternative has slots of its own.

    A row beside one constant, as in a link that may be None, takes just one: -1 is the constant.
    """

    alternatives: list[Pattern]
    is_plain = False

    @staticmethod
    def of(patterns: Sequence[Pattern]) -> OneOf:
        """With one alternative for each family."""
        merged: list[Pattern] = []
        families: list[object] = []
        for pattern in patterns:
            if (family := _family(pattern)) in families:
                place = families.index(family)
                merged[place] = join(merged[place], pattern)
                families[place] = _family(merged[place])
            else:
                merged.append(pattern)
                families.append(family)
        return OneOf(merged)

    def __str__(self) -> str:
        return " or ".join(map(str, self.alternatives))

    @property
    def packed_row(self) -> int | None:
        """The position of that row among the alternatives, if they are such a pair."""
        others = [n for n, each in enumerate(self.alternatives) if not isinstance(each, Fixed)]
        is_pair = len(self.alternatives) == 2 and len(others) == 1
        return others[0] if is_pair and self.alternatives[others[0]].is_row else None

    def slots(self) -> list[Slot]:
        slots = [slot for each in self.alternatives for slot in each.slots()]
        return [Slot(TensorType(int64)), *slots] if self.packed_row is None else slots

    def _with_slots(self, change: Callable[[Slot], Slot]) -> Pattern:
        return OneOf([each._with_slots(change) for each in self.alternatives])

    def build(self, tensors: Iterator[Tensor]) -> Choice:
        index = next(tensors)
        if (position := self.packed_row) is not None:
            tensors, index = iter([index]), asarray(index >= 0 if position else index < 0, int64)
        return Choice(index, dict(enumerate(x.build(tensors) for x in self.alternatives)))

    def tensors(self, value: Any) -> list[Tensor]:
        options = value.options if isinstance(value, Choice) else {0: value}
        families = [_family(each) for each in self.alternatives]
        places = {
            number: 0 if option is UNUSED else families.index(_family(describe(option, never)))
            for number, option in options.items()
        }

        def picked(rows: dict[int, list[Tensor]]) -> list[Tensor]:
            (_, result), *others = rows.items()
            for number, row in others:
                result = [where(value.index == number, *xs) for xs in zip(row, result, strict=True)]
            return result

        is_alike = len(options) > 1 and all(number == place for number, place in places.items())
        tensors = [value.index] if is_alike else picked({n: [asarray(places[n])] for n in places})
        for place, alternative in enumerate(self.alternatives):
            own = {n: option for n, option in options.items() if places[n] == place} or {0: UNUSED}
            tensors += picked({n: alternative.tensors(option) for n, option in own.items()})
        if (position := self.packed_row) is not None:
            return [where(tensors[0] == position, tensors[1], -1)]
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
    slot: Slot | None = model_of(value).pattern(value, varies)
    if slot is None:
        slot, links = slot_for(value), links_of(value)
        slot = replace(slot, links=tuple(links.items())) if slot and links else slot
    if isinstance(slot, Slot) and not slot.weak and (flag := narrowing.is_int(value)) is not False:
        return replace(slot, may_be_int=True, has_flag=flag is not True)
    return slot


def require_exact(pattern: Pattern, value: Any) -> None:
    """A container gives back the very number that it was given, so none may be rounded in it."""
    if isinstance(pattern, Slot) and is_weak(value) and pattern.type.dtype.kind == "f":
        narrowing.narrowed(value, pattern.type.dtype, must_be_exact=True)
    elif isinstance(pattern, OneOf):
        for each in pattern.alternatives:
            require_exact(each, value)
    elif isinstance(pattern, Nest) and type(value) is pattern.kind:
        for child, part in zip(pattern.children, pattern.children_of(value), strict=False):
            require_exact(child, part)


def describe(value: Any, varies: Callable[[Any], bool]) -> Pattern:
    """The pattern of one value, with slots for the leaves that `varies` picks."""
    model = model_of(value)
    if model.is_kept_whole(value) or (parts := model.split(value)) is None:
        is_open = any(map(varies, model.staged_parts(value)))
        return (linked_slot_for(value, varies) if is_open else None) or Fixed(value)
    keys, children = parts
    nest = Nest(model, type(value), keys, [describe(child, varies) for child in children], [value])
    nest.original = (
        None if nest.slots() or (model.is_copied_by_plan(value) and varies(value)) else value
    )
    nest.tags = model.tags(value)
    if model.is_mutable and not is_ours(type(value).__module__):
        nest.identities = current_identities.get()
    return nest


def leaves_of(value: Any) -> list[Any]:
    """The values at the leaves of its pattern."""
    parts = model_of(value).split(value)
    return [value] if parts is None else [leaf for child in parts[1] for leaf in leaves_of(child)]


def join(a: Pattern, b: Pattern, is_nested: bool = False) -> Pattern:
    """The narrowest pattern that covers both. It is `a` itself if that covers `b`.

    Only in a container, and so if it `is_nested`, is None beside a tensor a choice. A name has a
    `Partial` for that.
    """
    if _is_unused(b):
        return a
    if _is_unused(a):
        return b
    if isinstance(a, Fixed) and isinstance(b, Fixed) and same_constant(a.value, b.value):
        return a
    if is_partial(a) or is_partial(b):
        return _join_nests(_to_partial(a, b), _to_partial(b, a))
    first, second = _opened(a), _opened(b)
    is_nested = is_nested or OneOf in (type(first), type(second))
    fits = isinstance(first, Slot) and isinstance(second, Slot) and first.joined(second)
    may_widen = fits and not is_nested and _Owner.of(first) == _Owner.of(second)
    are_alike = _family(first) == _family(second) or may_widen
    if OneOf in (type(first), type(second)) or not are_alike:
        return _join_alternatives(a, b, is_nested)
    if isinstance(a, Nest) and isinstance(b, Nest):
        return _join_nests(a, b)
    if not (isinstance(first, Slot) and isinstance(second, Slot)):
        return first
    if (joined := first.joined(second)) is None:
        are_scalars = all((x.is_numpy or x.weak) and not x.type.shape for x in (first, second))
        raise Conflict(a, b, [Mixed] if are_scalars else ())
    if first.links or second.links:
        ours, theirs = dict(first.links), dict(second.links)
        links = [(n, ours.get(n, False) and theirs.get(n, False)) for n in ours | theirs]
        joined = replace(joined, links=tuple(links))
    if any(_brings_int(each, joined) for each in (first, second)):
        has_flag = not is_nested or first.has_flag or second.has_flag
        joined = replace(joined, may_be_int=True, has_flag=has_flag)
    return a if joined == a else joined


def _brings_int(slot: Slot, joined: Slot) -> bool:
    is_narrow = not joined.type.shape and narrowing.is_narrow_integer(joined.type.dtype)
    return is_narrow and (slot.may_be_int or slot.weak)


def _opened(pattern: Pattern) -> Pattern:
    """With slots in place of a value that can have them."""
    return (linked_slot_for(pattern.value) or pattern) if isinstance(pattern, Fixed) else pattern


def _tags(pattern: Pattern) -> frozenset[Tag]:
    is_fixed = isinstance(pattern, Fixed)
    return model_of(pattern.value).tags(pattern.value) if is_fixed else pattern.tags  # type: ignore[attr-defined]


class _Constant(NamedTuple):
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and same_constant(self.value, other.value)

    def __ne__(self, other: object) -> bool:
        return not self == other


class Mixed:
    """If this varies, numbers of two dtypes are alternatives, and so are tuples of two lengths."""


class NumpyOrTensor:
    """If this varies, NumPy's values and tensors are alternatives, and not one tensor."""


class _Owner(NamedTuple):
    """Whether data are NumPy's. With None, as for a Python number, they go with either kind."""

    is_numpy: bool | None

    @staticmethod
    def of(pattern: Pattern) -> _Owner:
        if isinstance(pattern, Slot) and not pattern.weak:
            return _Owner(pattern.is_numpy if NumpyOrTensor in current_plan.get().varying else None)
        return _Owner(None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Owner) and {*self, *other} != {True, False}


def form_of(pattern: Pattern) -> tuple[object, ...] | None:
    """That of a number or a plain tuple."""
    if isinstance(pattern := _opened(pattern), Slot):
        return None if pattern.type.shape else (Slot, pattern.type.dtype)
    is_tuple = isinstance(pattern, Nest) and pattern.kind is tuple
    return (tuple, len(pattern.children)) if is_tuple else None  # type: ignore[attr-defined]


def _family(pattern: Pattern) -> object:
    """Patterns of one family are joined slot by slot. Those of two are alternatives."""
    if isinstance(pattern := _opened(pattern), Fixed):
        return _Constant(pattern.value)
    if Mixed in current_plan.get().varying and (form := form_of(pattern)) is not None:
        return form, _Owner.of(pattern)
    if isinstance(pattern, Nest):
        return [pattern.kind, pattern.keys] if pattern.kind is MethodType else pattern.kind
    return _Owner.of(pattern) if isinstance(pattern, Slot) else pattern


def _kind(pattern: Pattern) -> type | None:
    """The class of an alternative, or None if it is data or one of staging's own stand-ins."""
    if isinstance(pattern := _opened(pattern), Slot) or _tags(pattern):
        return None
    if isinstance(pattern, Nest) and pattern.model.is_container:
        return None
    if isinstance(pattern, Fixed):
        return type(pattern.value) if model_of(pattern.value).may_be_chosen else None
    return pattern.kind  # type: ignore[attr-defined,no-any-return]


def _join_alternatives(a: Pattern, b: Pattern, is_nested: bool) -> Pattern:
    ours, theirs = (
        each.alternatives if isinstance(each, OneOf) else [given]
        for given in (a, b)
        for each in [_opened(given)]
    )
    merged = OneOf.of([*ours, *theirs]).alternatives
    if len(merged) > max(len(ours), len(theirs)):
        if len(containers := [each for each in merged if _tags(each)]) > 1:
            raise Conflict(containers[0], containers[1])
        is_mixed = Mixed in current_plan.get().varying
        others = [each for each in merged if not (is_mixed and form_of(each))]
        if {True, False} <= {_Owner.of(_opened(each)).is_numpy for each in others}:
            others = [each for each in others if not isinstance(_opened(each), Slot)]
        kinds = list(map(_kind, others))
        kinds = [kind for kind in kinds if kind is not NoneType]
        if None in kinds and not (is_nested and len(kinds) == 1):
            raise Conflict(a, b)
        if not (needed := {kind or NoneType for kind in kinds}) <= current_plan.get().varying:
            raise Conflict(a, b, needed)
    is_same = isinstance(a, OneOf) and len(merged) == len(ours) and all(map(is_, merged, ours))
    return a if is_same else OneOf(merged)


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
    children = [join(first, second, not is_partial(a)) for first, second in pairs]
    unchanged = all(new is old for new, old in zip(children, a.children, strict=True))
    is_same = a.original is None or a.original is b.original
    if unchanged and is_same and is_reordered == a.is_reordered:
        a.containers += b.containers
        a.tags |= b.tags
        return a
    joined = a.with_children(children, a.containers + b.containers)
    joined.is_reordered, joined.tags = is_reordered, a.tags | b.tags
    return joined


def _is_unused(pattern: Pattern) -> bool:
    return isinstance(pattern, Fixed) and pattern.value is UNUSED
