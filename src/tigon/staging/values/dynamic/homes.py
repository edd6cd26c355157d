"""Where a dynamic container keeps its integer fields, and its *spans*, which are runs of rows.

| Home     | For                                         | Its fields are | Its spans are        |
| -------- | ------------------------------------------- | -------------- | -------------------- |
| Own      | A container that the trace can tell apart   | Places         | Columns of its own   |
| Pooled   | One that is known by a number               | A pool's row   | Parts of its arenas  |
| Plain    | One that Python prepares for compiled code  | A dict         | Lists                |
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tigon.core.tensor import Dim, Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.iota import iota
from tigon.staging.pools.columns import Columns, new_place
from tigon.staging.pools.instances import require_in_scope
from tigon.staging.pools.layouts import fit
from tigon.staging.pools.pool import INTEGER, Address
from tigon.staging.trace.patterns import Pattern, require_exact
from tigon.staging.trace.plan import Remedy
from tigon.staging.trace.regions import current_region
from tigon.staging.values.mutation import require_no_aliases


class Home:
    key: Hashable
    label: str
    trusts_indices = False
    """Whether it leaves out the check of an index that its container says is in bounds."""

    def get(self, field: str) -> Tensor:
        raise NotImplementedError

    def set(self, field: str, value: Dim) -> None:
        raise NotImplementedError

    def will_write(self) -> None:
        raise NotImplementedError

    def columns(self, span: str) -> Columns:
        raise NotImplementedError

    def position(self, span: str, index: Dim) -> Dim:
        """In those columns."""
        return index

    def relocate(self, span: str, capacity: Dim, start: Dim, count: Dim, target: Dim) -> None:
        raise NotImplementedError

    def span(self, name: str) -> Span:
        return Span(self, name, is_in_bounds=False)


class Span:
    def __init__(self, home: Home, name: str, is_in_bounds: bool) -> None:
        self._home, self._name, self.columns = home, name, home.columns(name)
        self._is_in_bounds = is_in_bounds

    @property
    def unchecked(self) -> Span:
        """The same rows, for indices that are sure to be from 0 up to the capacity."""
        return Span(self._home, self._name, self._home.trusts_indices)

    @property
    def capacity(self) -> Tensor:
        return self._home.get(f"{self._name} capacity")

    def fit(self, *values: Any) -> Pattern:
        """Before it makes room for these."""
        self._home.will_write()
        plan = current_region().trace.strategy.plan
        is_shared = self._home.key in plan.copied or self._home.key in plan.pooled
        layout = fit(self.columns, values, is_in_use=is_shared)
        for value in values:
            require_exact(layout, value)
        return layout

    def __getitem__(self, index: Dim) -> Any:
        return self.columns.read(self._home.position(self._name, index), self._is_in_bounds)

    def __setitem__(self, index: Dim, value: Any) -> None:
        self.write(index, self.fit(value).tensors(value))

    def read(self, index: Dim) -> list[Tensor]:
        """What each column has there. The index may be an array."""
        return self.columns.tensors_at(self._home.position(self._name, index), self._is_in_bounds)

    def write(self, index: Dim, tensors: Sequence[Tensor]) -> None:
        self._home.will_write()
        self.columns.write(self._home.position(self._name, index), tensors, self._is_in_bounds)

    def move(self, target: Dim, source: Dim) -> None:
        self.write(target, self.read(source))

    def relocate(self, capacity: Dim, start: Dim = 0, count: Dim = 0, target: Dim = 0) -> None:
        """Take new rows of zeros, in which the `count` old ones from `start` are at `target`."""
        self._home.will_write()
        self._home.relocate(self._name, capacity, start, count, target)
        self._home.set(f"{self._name} capacity", capacity)


class OwnHome(Home):
    trusts_indices = True

    def __init__(
        self, owner: object, key: Hashable, label: str, fields: Sequence[str], spans: Sequence[str]
    ) -> None:
        self._owner, self.key, self.label = owner, key, label
        self._fields = {name: new_place(owner, label, asarray(0)) for name in fields}
        self._spans = {name: Columns(owner, key, f"{name}[]", label) for name in spans}

    def get(self, field: str) -> Tensor:
        self._require_in_scope()
        return self._fields[field].get()  # type: ignore[no-any-return]

    def set(self, field: str, value: Dim) -> None:
        self.will_write()
        current_region().assign(self._fields[field], asarray(value, "int64")._with_weak(False))

    def will_write(self) -> None:
        require_no_aliases(self._owner, f"{self.label} is changed")

    def columns(self, span: str) -> Columns:
        self._require_in_scope()
        return self._spans[span]

    def relocate(self, span: str, capacity: Dim, start: Dim, count: Dim, target: Dim) -> None:
        self._spans[span].resize(capacity, start, count, target)

    def _require_in_scope(self) -> None:
        require_in_scope(self._owner, Remedy(copied=[self.key]))

    def contents(self) -> list[Tensor]:
        places = [*self._fields.values(), *[x for s in self._spans.values() for x in s.places]]
        return [place.get() for place in places]

    def fill(self, contents: Iterator[Tensor]) -> None:
        for place in self._fields.values():
            place.set(next(contents))
        for columns in self._spans.values():
            if columns.layout is not None:
                columns.start_with([next(contents) for _ in columns.layout.slots()])


class PooledHome(Home):
    def __init__(self, address: Address, label: str) -> None:
        self._pool, self._index, self.key = address.pool, address.row, address.pool.key
        self.label, self.trusts_indices = label, address.pool.is_input

    @staticmethod
    def declare(key: Hashable, fields: Sequence[str], spans: Sequence[str]) -> None:
        for name in (*fields, *[f"{span} start" for span in spans]):
            current_region().trace.strategy.plan.layouts[key, name] = INTEGER

    def get(self, field: str) -> Tensor:
        return self._pool.columns(field).tensors_at(self._index, self.trusts_indices)[0]

    def set(self, field: str, value: Dim) -> None:
        self.will_write()
        self._pool.columns(field, self.label).write(self._index, [asarray(value, "int64")])

    def will_write(self) -> None:
        self._pool.will_write()

    def columns(self, span: str) -> Columns:
        return self._pool.columns(f"{span}[]", self.label)

    def position(self, span: str, index: Dim) -> Dim:
        return self.get(f"{span} start") + index

    def relocate(self, span: str, capacity: Dim, start: Dim, count: Dim, target: Dim) -> None:
        columns, steps = self.columns(span), iota(count)
        first = self._pool.take(span, [columns], capacity)
        columns.copy(first + target + steps, self.position(span, start) + steps)
        self.set(f"{span} start", first)


class PlainSpan(list[Any]):
    @property
    def capacity(self) -> int:
        return len(self)

    @property
    def unchecked(self) -> PlainSpan:
        return self

    def fit(self, *values: Any) -> None:
        """A list holds anything."""

    def relocate(self, capacity: int, start: int = 0, count: int = 0) -> None:
        self[:] = self[start : start + count] + [0] * (capacity - count)


class PlainHome(Home):
    key = None

    def __init__(self) -> None:
        self.fields: dict[str, Any] = defaultdict(int)
        self.spans: dict[str, Any] = defaultdict(PlainSpan)

    def get(self, field: str) -> Any:
        return self.fields[field]

    def set(self, field: str, value: Dim) -> None:
        self.fields[field] = value

    def span(self, name: str) -> Any:
        return self.spans[name]
