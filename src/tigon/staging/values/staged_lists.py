"""Lists that grow under tensor control: a padded buffer and a length.

The Python list keeps its identity, and holds only a marker that leads to its contents:

    kept = [a]                  rows, length = stack([a]), 1
    if x > 0:       becomes     rows, length = cond(x > 0, ..., grow(rows).at[length].set(x), ...)
        kept.append(x)
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeVar

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.builder import build_together
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.ops.base.shaping import concat, conform, stack
from tigon.staging.arrays.inputs import is_callers
from tigon.staging.pools.columns import inside
from tigon.staging.pools.instances import require_in_scope
from tigon.staging.trace.callee import apply_control
from tigon.staging.trace.models import Model, model_of
from tigon.staging.trace.patterns import (
    Conflict,
    Pattern,
    Slot,
    describe,
    join,
    leaves_of,
    require_exact,
)
from tigon.staging.trace.places import Entry
from tigon.staging.trace.plan import Remedy, Tag, with_remedy
from tigon.staging.trace.recipes import Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, active_region, current_region
from tigon.staging.trace.templates import Hole, Rows
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.dynamic.decoding import converter_for
from tigon.staging.values.indexed import Indexed
from tigon.staging.values.mutation import or_dynamic
from tigon.staging.values.operations import iterable, truth

_List = TypeVar("_List", bound="StagedList")


@dataclass
class _Buffers:
    buffers: list[Tensor]
    """One for each tensor in an element."""
    length: Tensor


class Marker(Unprintable):
    """The only item of a Python list that has been taken over. Only library code can meet it."""

    def __init__(self, staged: StagedList) -> None:
        self.staged = staged

    def __tigon_tensor__(self) -> NoReturn:
        raise _refusal("reaches a library inside another container")


class StagedList(Unprintable):
    """What a name that holds such a list loads as."""

    def __init__(self, items: list[Any], element: Pattern, site: Region, first: _Buffers) -> None:
        self.element, self.site = element, site
        self._place = Entry([first], 0, "a list", items)

    @property
    def label(self) -> str:
        return "a list that grows under a tensor condition"

    @property
    def tags(self) -> frozenset[Tag]:
        return current_region().heap[self._place.owner].tags

    def _refusal(self, problem: str) -> Exception:
        return with_remedy(_refusal(problem), Remedy(dynamic=self.tags))

    @property
    def _contents(self) -> _Buffers:
        require_in_scope(self._place.owner, Remedy(copied=self.tags))
        return self._place.get()  # type: ignore[no-any-return]

    @property
    def buffers(self) -> list[Tensor]:
        return self._contents.buffers

    @property
    def length(self) -> Tensor:
        return self._contents.length._with_weak(True)

    @property
    def version(self) -> object:
        """An object that is replaced whenever the list may have changed."""
        return self._contents

    def append(self, item: Any) -> None:
        try:
            joined, plain = join(self.element, _pattern(item)), self.element.without_links()
            is_same = _layout(joined) == _layout(self.element)
            if not is_same and _layout(joined.without_links()) != _layout(plain):
                raise Conflict(self.element, _pattern(item))
        except Conflict as conflict:
            raise self._refusal(f"holds both {conflict.first} and {conflict.second}") from None
        if not is_same:
            raise run_eagerly(
                "only some tensors in a list that grows under a tensor condition carry logits",
                "append the logits instead",
            )
        contents = self._contents
        require_exact(self.element, item)
        pairs = zip(contents.buffers, self.element.tensors(_copied_in(item, self)), strict=True)
        length = contents.length
        buffers = [self.with_room(rows, length).at[length].set(x) for rows, x in pairs]
        current_region().assign(self._place, _Buffers(buffers, length + 1))

    def with_room(self, rows: Tensor, length: Tensor) -> Tensor:
        """Doubling makes filling linear in time."""

        def doubled(rows: Tensor) -> list[Tensor]:
            return [concat([rows, zeros((rows._shape[0] + 8, *rows._shape[1:]), rows.dtype)])]

        ways, _ = build_together("grow", [rows.type], [lambda rows: [rows], doubled])
        is_full = length >= rows._shape[0]
        return apply_control(control.cond_p, [is_full, rows], {"functions": ways})[0]

    def extend(self, items: Iterable[Any]) -> None:
        with or_dynamic(self):
            for item in iterable(items):
                self.append(item)

    def rows(self) -> list[Tensor]:
        contents = self._contents
        return [buffer[: contents.length] for buffer in contents.buffers]

    def __tigon_tensor__(self) -> Tensor:
        if not isinstance(self.element, Slot):
            raise self._refusal("is stacked, but its elements are not tensors")
        return self.rows()[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise self._refusal("is sliced")
        contents, index = self._contents, asarray(index)
        position = index + (index < 0) * contents.length
        # An index past the end must not land in the padding.
        outside = (position < 0) | (position >= contents.length)
        index = position + outside * (2**62)
        tensors = (rows[index] for rows in contents.buffers)
        return _copied_in(current_region().rebuilt(self.element, tensors, is_stored=True), self)

    def _refuse(self, *_: object) -> NoReturn:
        raise self._refusal("is used where Python needs to know its length")

    __iter__ = __len__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = __mul__ = __rmul__ = __setitem__ = __delitem__ = _refuse
    __iadd__ = __contains__ = _refuse
    __hash__ = object.__hash__

    def __getattr__(self, name: str) -> NoReturn:
        getattr([], name)  # For Python's own error.
        raise self._refusal(f"has no `{name}`")


def _refusal(problem: str) -> Exception:
    return staging_error(
        f"a list that grows under a tensor condition {problem}",
        cause="it is staged as an array whose length is known only at run time",
        fix="append values of one type; then use `len`, an index, `for` or `tigon.stack` on it",
    )


def _pattern(item: Any) -> Pattern:
    return describe(item, lambda leaf: True).without_identities()


class _HoldsOuter(NamedTuple):
    """The state of a staged list that has a copy of a container from outside."""


def _layout(pattern: Pattern) -> list[Any]:
    """What the buffers depend on. Arrays and tensors may take each other's place."""
    return [(slot.type, slot.weak, slot.is_link) for slot in pattern.slots()]


def _copied_in(item: Any, staged: StagedList) -> Any:
    """The buffers hold copies, which a change to the item's containers would not reach."""
    model_of(item).will_be_copied(item)
    if current_region().trace.strategy.returns_numpy and is_callers(item):
        current_region().heap.attach(staged, _HoldsOuter())
    if (parts := model_of(item).split(item)) is not None:
        heap = current_region().heap
        if model_of(item).is_mutable and item in heap and heap.site(item) is None:
            heap.attach(staged, _HoldsOuter())
        heap[item].may_alias = True
        for child in parts[1]:
            _copied_in(child, staged)
    return item


def as_staged_list(value: Any) -> Any:
    if isinstance(value, Marker):  # A library has taken it out of its list.
        value.__tigon_tensor__()
    is_staged = type(value) is list and len(value) == 1 and isinstance(value[0], Marker)
    return value[0].staged if is_staged and active_region() is not None else value


def stage_list(
    items: list[Any], example: Any, site: Region, kind: type[_List], room: int | None = None
) -> _List:
    """Take over a list that `site`, a region around the current one, has made.

    `room` is how many more items it will get, if that is known.
    """
    element = _pattern(example)
    try:
        for item in items:
            element = join(element, _pattern(item))
    except Conflict as conflict:
        raise _refusal(f"holds both {conflict.first} and {conflict.second}") from None
    slots = element.slots()
    is_numeric = element.is_plain and len(element.without_links().slots()) == len(
        leaves_of(example)
    )
    if not is_numeric or any(slot.type.size is None for slot in slots):
        raise _refusal("holds something other than numbers and tensors of static shape")
    with inside(site):
        for item in items:
            require_exact(element, item)
        columns = list(zip(*map(element.tensors, items), strict=True))
        buffers = [
            stack(columns[n]) if items else zeros((0, *slot.type.static_shape), slot.type.dtype)
            for n, slot in enumerate(slots)
        ]
        buffers = [
            conform(rows, (None, *rows.type.shape[1:]))
            if room is None
            else concat([rows, zeros((room, *rows._shape[1:]), rows.dtype)])
            for rows in buffers
        ]
        staged = kind(items, element, site, _Buffers(buffers, asarray(len(items))))
    for item in items:
        _copied_in(item, staged)
    items[:] = [Marker(staged)]
    return staged


class _FromRows(NamedTuple):
    """Makes a list from the next outputs, one for each slot of an element."""

    element: Pattern
    columns: Sequence[Callable[[Tensor], Any]]
    """For each slot, what gives its values from that output."""

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        columns = [column(next(outputs)) for column in self.columns]
        return list(map(self.element.rebuild, zip(*columns, strict=True)))

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        element = self.element.without_links()
        return Rows(element.rebuild(Hole(slot.weak) for slot in element.slots()))


class StagedListModel(Model):
    types = (StagedList,)
    is_plain_operand = True
    may_be_chosen = False

    def tags(self, value: Any) -> frozenset[Tag]:
        return value.tags  # type: ignore[no-any-return]

    def examples(self, value: Any) -> Sequence[Any]:
        return [[]]

    def truth(self, value: Any) -> Any:
        return truth(value.length)

    def length(self, value: Any) -> Any:
        return value.length

    def indexed(self, value: Any) -> Indexed:
        return Indexed(value.length, value.__getitem__)

    def method(self, value: Any, name: str, bound: Callable[..., Any]) -> Callable[..., Any]:
        return bound

    def recipe(self, value: Any, writer: RecipeWriter) -> Recipe:
        if current_region().heap.state(value, _HoldsOuter) is not None:
            problem = "tensors decide which containers from outside a returned list holds"
            raise run_eagerly(problem, "append copies of them, or their positions")
        columns: list[Callable[[Tensor], Any]] = []
        for rows, slot in zip(value.rows(), value.element.slots(), strict=True):
            writer.output(rows, slot.is_link)
            columns.append(converter_for(slot, rows, writer))
        return writer.shared(id(value), _FromRows(value.element, columns))


class MarkerModel(Model):
    types = (Marker,)
    needs_loading = True

    def load(self, value: Any) -> Any:
        return as_staged_list(value)
