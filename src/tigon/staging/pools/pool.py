"""Objects that are known by a number, so that compiled code can share, link and change them.

A pool has the objects of one class, or the containers of one key. Each field is a column, and an
object is a row. The items of its containers lie side by side in further columns, the *arenas*.

    a = Node(1.5, None)           value: [1.5, 2.5]
    b = Node(2.5, a)              next:  [None, 0]            b is row 1

A pool only grows, and lasts for one call, or for one member of a batch.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tigon.core.dtypes import int64
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.staging.pools.columns import Columns, inside, new_place
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.patterns import Pattern, Slot
from tigon.staging.trace.places import UNUSED, Place
from tigon.staging.trace.plan import Remedy, Tag, with_remedy
from tigon.staging.trace.recipes import Getter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, active_region, current_region

INTEGER = Slot(TensorType(int64))
_SPARE_ROWS = 8


class Flattened(NamedTuple):
    """The key of a pool of objects from outside."""

    name: str
    part: object


class Pool:
    def __init__(self, key: Hashable, depth: int, site: Region) -> None:
        self.key, self.depth, self._site = key, depth, site
        self.is_input = isinstance(key, Flattened)
        self._new_columns: Callable[..., Columns] = Columns
        self.originals: Getter | None = None
        """For an input: what finds the caller's own objects."""
        self._columns: dict[str, Columns] = {}
        self._counters: dict[str, Place] = {}
        site.allocate(self)

    def open(self, new_columns: Callable[..., Columns], originals: Getter) -> None:
        """Give an input its contents."""
        self._new_columns, self.originals, self._columns = new_columns, originals, {}

    def columns(self, name: str, label: str = "a field") -> Columns:
        if name not in self._columns:
            self._columns[name] = self._new_columns(self, self.key, name, label)
        return self._columns[name]

    def all_columns(self) -> dict[str, Columns]:
        layouts = self._site.trace.strategy.plan.layouts
        return {name: self.columns(name) for key, name in layouts if key == self.key}

    def will_write(self) -> None:
        if self.is_input:
            problem = "an object from outside is changed, and tensors decide which"
            error = run_eagerly(problem, "keep what changes in an array, or in objects made inside")
            raise with_remedy(error, Remedy(adopted=[self.key.name]))  # type: ignore[attr-defined]

    def new_row(self) -> Tensor:
        fields = [each for name, each in self.all_columns().items() if not name.endswith("[]")]
        return self.take("", fields, 1)

    def take(self, name: str, columns: list[Columns], count: Dim) -> Tensor:
        """Find so many new rows of zeros in these columns. Gives the first one's number."""
        used, capacity = (self._counter(f"{name} {what}") for what in ("used", "capacity"))
        start = used.get()
        _make_room(columns, capacity, start, start + count)
        current_region().assign(used, start + count)
        return start  # type: ignore[no-any-return]

    def _counter(self, name: str) -> Place:
        if name not in self._counters:
            with inside(self._site):
                self._counters[name] = new_place(self, "an object", asarray(0))
        return self._counters[name]


@staged
def _make_room(columns: list[Columns], capacity: Place, used: Tensor, needed: Tensor) -> None:
    if needed > capacity.get():
        _grow(columns, capacity, used, 2 * needed + _SPARE_ROWS)


def _grow(columns: list[Columns], capacity: Place, used: Tensor, size: Tensor) -> None:
    for each in columns:
        each.resize(size, 0, used)
    current_region().assign(capacity, size)


@dataclass
class _Pools:
    """The state of the function's region, or of a batch's."""

    by_key: dict[Hashable, Pool] = field(default_factory=dict)


def _owners() -> list[Region]:
    kinds = ("function", "batch", "custom gradient")
    return [each for each in current_region().ancestry() if each.kind in kinds][::-1]


def pools_of(site: Region) -> dict[Hashable, Pool]:
    return (site.heap.state(site, _Pools) or site.heap.attach(site, _Pools())).by_key


def pool_for(key: Hashable, depth: int | None = None) -> Pool:
    """`depth` is how many batches are around it. By default, it is the one for new objects."""
    owners = _owners()
    depth = len(owners) - 1 if depth is None else min(depth, len(owners) - 1)
    pools = pools_of(owners[depth])
    if key not in pools:
        pools[key] = Pool(key, depth, owners[depth])
    return pools[key]


class Address(NamedTuple):
    """The state of what stands for a pooled object."""

    pool: Pool
    row: Tensor
    make: Callable[[], Any]
    """Gives another stand-in, which has no address yet."""


def address_of(value: Any) -> Address | None:
    region = active_region()
    return None if region is None else region.heap.state(value, Address)


def stand_in(address: Address) -> Any:
    region, value = current_region(), address.make()
    region.heap.allocate(value, region)
    region.heap.attach(value, address)
    return value


@dataclass(frozen=True)
class Reference(Pattern):
    """The pattern of the objects in one pool."""

    key: Hashable
    depth: int
    kind: type = field(compare=False)
    make: Callable[[], Any] = field(compare=False)
    tags: frozenset[Tag] = frozenset()
    is_plain = False
    is_row = True

    def __str__(self) -> str:
        return f"a {self.kind.__name__}"

    def slots(self) -> list[Slot]:
        return [INTEGER]

    def build(self, tensors: Iterator[Tensor]) -> Any:
        return stand_in(Address(pool_for(self.key, self.depth), next(tensors), self.make))

    def tensors(self, value: Any) -> list[Tensor]:
        return [asarray(0) if value is UNUSED else address_of(value).row]  # type: ignore[union-attr]
