"""Reads the objects of a pool from outside, and adds their values to a list for each column."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from tigon.staging.values.dynamic.base import Dynamic
from tigon.staging.values.dynamic.making import form_of
from tigon.staging.values.dynamic.surveys import Irregular
from tigon.staging.values.fields import reader_for


class InstanceReader:
    """The fields of the instances in a pool."""

    def __init__(self, kind: type, names: Sequence[str]) -> None:
        self.kind, self._read = kind, reader_for(kind)
        self._getters = {name: operator.itemgetter(name) for name in names}

    def extend(self, values: dict[str, list[Any]], instances: Sequence[Any]) -> None:
        tables = self._read(instances)
        if sum(map(len, tables)) != len(tables) * len(self._getters):
            raise Irregular
        try:
            for name, get in self._getters.items():
                values[name] += map(get, tables)
        except KeyError:
            raise Irregular from None


class ContainerReader:
    """The fields and the arenas of the containers in a pool."""

    def __init__(self, stand_in: Dynamic) -> None:
        self._stand_in = stand_in

    def extend(self, values: dict[str, list[Any]], containers: Sequence[Any]) -> None:
        for container in containers:
            if form_of(container) != self._stand_in.form:
                raise Irregular
            fields, spans = self._stand_in.contents_of(container)
            for name, value in fields.items():
                values[name].append(value)
            for span, items in spans.items():
                arena = values[f"{span}[]"]
                values[f"{span} start"].append(len(arena))
                values[f"{span} capacity"].append(len(items))
                arena += items


class RootReader:
    """The pool that has just the structure itself."""

    def __init__(self, field: str) -> None:
        self._field = field

    def extend(self, values: dict[str, list[Any]], roots: Sequence[Any]) -> None:
        values[self._field] += roots


Reader: TypeAlias = InstanceReader | ContainerReader | RootReader
