"""Makes Python's own containers and objects out of the columns that a compiled call gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from tigon.core.errors import StagingError, staging_error
from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import asarray
from tigon.ops.base.followed_numbers import is_followed_as_number, python_number
from tigon.staging.arrays.recipes import numpy_value
from tigon.staging.pools.columns import Columns
from tigon.staging.pools.instances import FIELDS
from tigon.staging.pools.layouts import HOLDS_OUTER
from tigon.staging.pools.pool import INTEGER, Pool, Reference, pool_for
from tigon.staging.trace.patterns import Fixed, Nest, OneOf, Pattern, Slot
from tigon.staging.trace.plan import Remedy, with_remedy
from tigon.staging.trace.recipes import Getter, Recipe, RecipeWriter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.dynamic.homes import OwnHome
from tigon.staging.values.fields import can_be_pooled

Converter: TypeAlias = Callable[[Tensor], Any]
_Decoder: TypeAlias = Callable[[Sequence[Any], int, "_Call"], Any]
"""Gives a value, from the converted columns and the number of a row."""


def _numbers(column: Tensor) -> Any:
    return list(map(python_number, column)) if is_followed_as_number(column) else column.tolist()


def converter_for(slot: Slot, column: Tensor, writer: RecipeWriter) -> Converter:
    """What makes a sequence of the right kind of values out of a column."""
    if slot.weak or slot is INTEGER:
        return _numbers
    return numpy_value if slot.is_numpy and writer.gives_numpy(column) else asarray


class _Table(NamedTuple):
    """How to read some columns."""

    converters: Sequence[Converter]
    decode: _Decoder
    layout: Pattern


class _Rows:
    """Those columns, as one call has left them. Each is converted when it is first needed."""

    def __init__(self, table: _Table, outputs: Iterator[Tensor], call: _Call) -> None:
        self._table, self._call = table, call
        self._arrays = [next(outputs) for _ in table.converters]

    @functools.cached_property
    def _columns(self) -> list[Any]:
        pairs = zip(self._table.converters, self._arrays, strict=True)
        return [convert(array) for convert, array in pairs]

    def __getitem__(self, index: int) -> Any:
        return self._table.decode(self._columns, index, self._call)

    def between(self, start: int, stop: int) -> list[Any]:
        if start < stop and _is_numbers(self._table.layout):
            return list(_zipped(self._table.layout, (x[start:stop] for x in self._columns)))
        return [self[index] for index in range(start, stop)]


def _is_numbers(layout: Pattern) -> bool:
    """Whether it is a scalar or a tuple of them, which can be made a column at a time."""
    if isinstance(layout, Nest):
        is_tuple = layout.kind is tuple and bool(layout.children)
        return is_tuple and all(map(_is_numbers, layout.children))
    return isinstance(layout, Slot) and not layout.type.shape


def _zipped(layout: Pattern, columns: Iterator[Any]) -> Any:
    if isinstance(layout, Nest):
        return zip(*[_zipped(child, columns) for child in layout.children], strict=True)
    return next(columns)


class _PoolRecipe(NamedTuple):
    tables: dict[str, _Table]
    make: Callable[[], Any]
    fields: Sequence[str]
    originals: Getter | None
    """For an input, what finds the caller's own objects."""


class _Call:
    """Makes each pooled object once. It fills them in turn, so long chains need no recursion."""

    def __init__(self, leaves: Sequence[Any], sources: Sequence[Any]) -> None:
        self.known = leaves, sources
        self.pools: dict[Hashable, tuple[_PoolRecipe, dict[str, _Rows]]] = {}
        self._made: dict[tuple[Hashable, int], Any] = {}
        self._unfilled: list[Callable[[], None]] = []

    def object_at(self, key: Hashable, index: int) -> Any:
        recipe, rows = self.pools[key]
        if recipe.originals is not None:
            return recipe.originals(*self.known)[index]
        if (key, index) not in self._made:
            blank = recipe.make()
            value = blank.empty_value() if isinstance(blank, Dynamic) else blank
            self._made[key, index] = value
            self._unfilled.append(functools.partial(_fill, blank, value, recipe, rows, index))
        return self._made[key, index]

    def finish(self) -> None:
        while self._unfilled:
            self._unfilled.pop()()


def _fill(
    blank: Any, value: Any, recipe: _PoolRecipe, rows: Mapping[str, _Rows], index: int
) -> None:
    if not isinstance(blank, Dynamic):
        for name in recipe.fields:
            object.__setattr__(value, name, rows[name][index])
        return

    def items(span: str, start: int, stop: int) -> list[Any]:
        first = rows[f"{span} start"][index]
        return rows[f"{span}[]"].between(first + start, first + stop) if start < stop else []

    blank.fill_value(value, lambda name: rows[name][index], items)


class _Tables:
    """Writes the outputs for some columns, and for all the pools that they refer to."""

    def __init__(self, writer: RecipeWriter) -> None:
        self._writer = writer
        self.references: dict[Hashable, Reference] = {}

    def table(self, columns: Columns) -> _Table:
        if (columns.name, HOLDS_OUTER) in current_region().trace.strategy.plan.facts:
            problem = "tensors decide which things from outside a returned container holds"
            raise run_eagerly(problem, "store copies of them, or their positions")
        layout = columns.layout or Fixed(None)
        slots: list[Slot] = []
        decode, converters = self._decoder(layout, slots), []
        for slot, array in zip(slots, columns.arrays(), strict=True):
            self._writer.output(array)
            converters.append(converter_for(slot, array, self._writer))
        return _Table(converters, decode, layout)

    def _decoder(self, layout: Pattern, slots: list[Slot]) -> _Decoder:
        """It adds the layout's own slots to the list."""
        position = len(slots)
        if isinstance(layout, Slot):
            slots.append(layout)
            if layout.type.shape and layout.is_numpy:
                return lambda columns, row, _: _own_copy(columns[position][row])
            return lambda columns, row, _: columns[position][row]
        if isinstance(layout, Reference):
            slots.append(INTEGER)
            self.references.setdefault(key := layout.key, layout)
            return lambda columns, row, call: call.object_at(key, columns[position][row])
        if isinstance(layout, OneOf) and (linked := layout.packed_row) is not None:
            ways = [self._decoder(layout.alternatives[n], slots) for n in (linked, 1 - linked)]
            return lambda columns, row, call: ways[columns[position][row] < 0](columns, row, call)
        if isinstance(layout, OneOf):
            slots.append(INTEGER)
            ways = [self._decoder(each, slots) for each in layout.alternatives]
            return lambda columns, row, call: ways[columns[position][row]](columns, row, call)
        if isinstance(layout, Nest):
            _require_no_identity(layout)
            build = functools.partial(layout.model.build, layout.kind, layout.keys)
            parts = [self._decoder(child, slots) for child in layout.children]
            return lambda *where: build([part(*where) for part in parts])
        found = self._writer.recipe(layout.build(iter(())))
        return lambda columns, row, call: found.build(iter(()), *call.known)

    def pools(self) -> dict[Hashable, _PoolRecipe]:
        done: dict[Hashable, _PoolRecipe] = {}
        while pending := [each for key, each in self.references.items() if key not in done]:
            for reference in pending:
                done[reference.key] = self._pool(pool_for(reference.key, 0), reference)
        return done

    def _pool(self, pool: Pool, reference: Reference) -> _PoolRecipe:
        fields = current_region().trace.strategy.plan.facts.get((pool.key, FIELDS), ())
        columns = {} if pool.is_input else pool.all_columns()
        tables = {name: self.table(each) for name, each in columns.items()}
        return _PoolRecipe(tables, reference.make, fields, pool.originals)


def _require_no_identity(layout: Nest) -> None:
    """Only a pool can tell whether two rows, or a row and another result, are one object.

    A list or a dict with items of several types cannot be pooled, and is taken for a value.
    """
    plan, kind = current_region().trace.strategy.plan, layout.kind
    is_even = len({*map(str, layout.children)}) <= 1
    pooled = [kind] if can_be_pooled(kind) and kind not in plan.pooled else [*layout.tags] * is_even
    if pooled and not plan.pooled.issuperset(pooled):
        error = StagingError(f"a {kind.__name__} in a returned container may have other names")
        raise with_remedy(error, Remedy(pooled=pooled))


def _own_copy(row: Any) -> Any:
    return row if isinstance(row, Tensor) else row.copy()


def _not_exported() -> NoReturn:
    raise staging_error(
        "a function that is exported returns or stores a container or an object that depends on "
        "tensors",
        cause="only Python can make one, and such a function runs without Python",
        fix="return an array of its contents",
    )


class _Decoded(NamedTuple):
    """The outputs are those of its own fields and tables, and then those of the pools."""

    blank: Dynamic | None
    """For a container with a home of its own."""
    tables: dict[str, _Table]
    key: Hashable
    pools: dict[Hashable, _PoolRecipe]

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        call = sources[-1].get(_Call) or sources[-1].setdefault(_Call, _Call(leaves, sources[:-1]))
        names = self.blank.FIELDS if self.blank is not None else ["index"]
        fields = {name: int(next(outputs)) for name in names}
        own = {name: _Rows(table, outputs, call) for name, table in self.tables.items()}
        for key, pool in self.pools.items():
            call.pools[key] = pool, {n: _Rows(x, outputs, call) for n, x in pool.tables.items()}
        if self.blank is None:
            value = call.object_at(self.key, fields["index"])
        else:
            value = self.blank.empty_value()
            self.blank.fill_value(
                value, fields.__getitem__, lambda span, *ends: own[span].between(*ends)
            )
        call.finish()
        return value

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> NoReturn:
        _not_exported()


def pooled_recipe(reference: Reference, index: Tensor, writer: RecipeWriter) -> Recipe:
    writer.shares_containers, tables = True, _Tables(writer)
    writer.output(index)
    tables.references[reference.key] = reference
    return _Decoded(None, {}, reference.key, tables.pools())


def own_recipe(container: Dynamic, home: OwnHome, writer: RecipeWriter) -> Recipe:
    writer.shares_containers, tables = True, _Tables(writer)
    for name in container.FIELDS:
        writer.output(home.get(name))
    own = {span: tables.table(home.columns(span)) for span in container.SPANS}
    return _Decoded(type(container)(container.form), own, None, tables.pools())
