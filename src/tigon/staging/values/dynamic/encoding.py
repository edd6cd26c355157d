"""Writes a structure from outside into columns, before each call. It takes only what is read."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from tigon.core.dtypes import Array
from tigon.staging.pools.pool import Reference
from tigon.staging.trace.models import same_constant
from tigon.staging.trace.patterns import Fixed, Nest, OneOf, Pattern, Slot
from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.dynamic.making import form_of
from tigon.staging.values.dynamic.surveys import Irregular, Name, Survey
from tigon.staging.values.fields import fields_of

_NUMBERS = {"b": (bool,), "i": (bool, int), "f": (bool, int, float)}
_ABSENT: Any = object()
"""In the rows of an alternative that is not the one."""


class Encoding:
    """Raises Irregular if the structure does not have the layouts of the survey."""

    def __init__(self, root: Any, survey: Survey, wanted: Collection[Name]) -> None:
        self._survey = survey
        self.objects: dict[Hashable, list[Any]] = defaultdict(list)
        self._numbers: dict[int, tuple[Hashable, int]] = {}
        self._rows: dict[Name, list[list[Any]]] = {
            name: [[] for _ in self._layout(name).slots()] for name in wanted
        }
        self._filled: dict[Name, int] = defaultdict(int)
        self._add(survey.root, [root])
        done: dict[Hashable, int] = defaultdict(int)
        while pending := [key for key, known in self.objects.items() if done[key] < len(known)]:
            for key in pending:
                new, done[key] = self.objects[key][done[key] :], len(self.objects[key])
                (self._add_instances if key in survey.fields else self._add_containers)(key, new)
        self.arrays = {name: as_arrays(self._layout(name), self._rows[name]) for name in wanted}

    def _layout(self, name: Name) -> Pattern:
        layout = self._survey.layout(name)
        assert layout is not None
        return layout

    def _add(self, name: Name, values: Sequence[Any]) -> None:
        if name in self._rows:
            columns = encode(self._layout(name), values, self._number)
            for rows, new in zip(self._rows[name], columns, strict=True):
                rows += new

    def _add_instances(self, key: Hashable, instances: Sequence[Any]) -> None:
        names = self._survey.fields[key]
        read = fields_of if hasattr(type(instances[0]), "__slots__") else vars
        tables, expected = list(map(read, instances)), set(names)
        if any(table.keys() != expected for table in tables):
            raise Irregular
        for name in names:
            if (key, name) in self._rows:
                self._add((key, name), [table[name] for table in tables])

    def _add_containers(self, key: Hashable, containers: Sequence[Any]) -> None:
        stand_in: Dynamic = self._survey.references[key].make()
        columns: dict[str, list[Any]] = defaultdict(list)
        for container in containers:
            if form_of(container) != stand_in.form:
                raise Irregular
            fields, spans = stand_in.contents_of(container)
            for name, value in fields.items():
                columns[name].append(value)
            for span, items in spans.items():
                columns[f"{span} start"].append(self._filled[key, span])
                columns[f"{span} capacity"].append(len(items))
                columns[f"{span}[]"] += items
                self._filled[key, span] += len(items)
        for name, values in columns.items():
            self._add((key, name), values)

    def _number(self, key: Hashable, value: Any) -> int:
        if (known := self._numbers.get(id(value))) is None:
            known = self._numbers[id(value)] = key, len(self.objects[key])
            self.objects[key].append(value)
        if known[0] != key:  # It would be two objects.
            raise Irregular
        return known[1]


def encode(layout: Pattern, values: Sequence[Any], number: Any = None) -> list[Sequence[Any]]:
    """A column for each slot. `number(key, value)` gives the row of an object in its pool."""
    if isinstance(layout, OneOf):
        ways = layout.alternatives
        tags = [_position(ways, value) for value in values]
        parts = [
            encode(
                way, [x if t == n else _ABSENT for x, t in zip(values, tags, strict=True)], number
            )
            for n, way in enumerate(ways)
        ]
        return [tags, *itertools.chain.from_iterable(parts)]
    is_by_type = isinstance(layout, Reference) or (
        isinstance(layout, Slot) and not layout.type.shape
    )
    samples = dict(zip(map(type, values), values, strict=True)).values() if is_by_type else values
    if not all(value is _ABSENT or _fits(layout, value) for value in samples):
        raise Irregular
    if isinstance(layout, Slot):
        zero = np.zeros(layout.type.static_shape) if layout.type.shape else 0
        return [[zero if value is _ABSENT else value for value in values]]
    if isinstance(layout, Reference):
        return [[0 if x is _ABSENT else number(layout.key, x) for x in values]]
    children = enumerate(layout.children if isinstance(layout, Nest) else ())
    return [
        column
        for n, child in children
        for column in encode(child, [x if x is _ABSENT else x[n] for x in values], number)
    ]


def as_arrays(layout: Pattern, columns: Sequence[Sequence[Any]]) -> list[Array]:
    pairs = zip(columns, layout.slots(), strict=True)
    try:
        return [np.array(x, s.type.dtype).reshape(-1, *s.type.static_shape) for x, s in pairs]
    except OverflowError:
        raise Irregular from None


def _position(alternatives: Sequence[Pattern], value: Any) -> int:
    for position, each in enumerate(alternatives):
        if value is _ABSENT or _fits(each, value):
            return position
    raise Irregular


def _fits(layout: Pattern, value: Any) -> bool:
    if isinstance(layout, Fixed):
        return same_constant(layout.value, value)
    if isinstance(layout, Reference):
        return type(value) is layout.kind
    if isinstance(layout, Nest):
        return isinstance(value, tuple) and (type(value), len(value)) == (
            layout.kind,
            len(layout.children),
        )
    assert isinstance(layout, Slot)
    dtype, shape, _ = layout.type
    if shape:
        return type(value) is np.ndarray and (value.dtype, value.shape) == (dtype, shape)
    return type(value) in _NUMBERS.get(dtype.kind, ()) or (
        layout.is_numpy and type(value) is dtype.type
    )
