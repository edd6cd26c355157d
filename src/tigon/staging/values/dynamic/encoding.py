"""Writes a structure from outside into columns, before each call. It takes only what is read.

Links are followed a level at a time, for all the objects of a pool together. The other columns are
written at the end, each in one go.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from tigon.core.dtypes import Array
from tigon.staging.trace.patterns import Pattern
from tigon.staging.values.dynamic.packing import Numbering, Packer, as_arrays, has_links, packer_for
from tigon.staging.values.dynamic.readers import ContainerReader, InstanceReader, Reader, RootReader
from tigon.staging.values.dynamic.snapshots import Snapshot, can_be_referred_to, can_be_watched
from tigon.staging.values.dynamic.surveys import Irregular, Name, Survey


class Encoding(NamedTuple):
    arrays: dict[Name, list[Array]]
    objects: dict[Hashable, list[Any]]
    """Those of each pool, by their rows."""


class _Wanted(NamedTuple):
    """Columns that the trace reads."""

    field: str
    layout: Pattern
    pack: Packer
    has_links: bool
    width: int


class _Pool(Numbering):
    """What one call has found of a pool so far."""

    def __init__(self, reader: Reader, wanted: Sequence[_Wanted]) -> None:
        super().__init__()
        self.reader, self._done = reader, 0
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._plain = [each for each in wanted if not each.has_links]
        self._links: list[tuple[_Wanted, list[list[Any]]]] = [
            (each, [[] for _ in range(each.width)]) for each in wanted if each.has_links
        ]

    @property
    def is_behind(self) -> bool:
        return self._done < len(self.objects)

    def follow_links(self, pools: dict[Hashable, _Pool]) -> None:
        """Those of the objects that have come since the last time."""
        new, self._done = self.objects[self._done :], len(self.objects)
        self.reader.extend(self.values, new)
        for each, columns in self._links:
            parts = each.pack(self.values[each.field][len(columns[0]) :], pools)
            for column, part in zip(columns, parts, strict=True):
                column += part

    @property
    def has_links(self) -> bool:
        return bool(self._links)

    def arrays(self) -> dict[str, list[Array]]:
        if self.is_behind:
            self.follow_links({})
        arrays = {each.field: as_arrays(each.layout, columns) for each, columns in self._links}
        for each in self._plain:
            arrays[each.field] = as_arrays(each.layout, each.pack(self.values[each.field], {}))
        return arrays


class Encoder:
    """For one trace. A structure that has twice given the same columns gets a snapshot."""

    def __init__(self, survey: Survey, wanted: Collection[Name]) -> None:
        self._survey, self._wanted = survey, wanted
        self._plans: dict[Hashable, tuple[Reader, list[_Wanted]]] = {}
        self._planned = -1
        """How many columns were wanted when the plans were made."""
        self._may_watch, self._last_digest = False, 0
        self._kept: list[tuple[Snapshot, dict[Name, list[Array]]]] = []

    def _plan(self, key: Hashable) -> tuple[Reader, list[_Wanted]]:
        survey, wanted = self._survey, []
        for name in sorted(field for pool, field in self._wanted if pool == key):
            layout = survey.layout((key, name))
            assert layout is not None
            pack, width = packer_for(layout), len(layout.slots())
            wanted.append(_Wanted(name, layout, pack, has_links(layout), width))
        if (reference := survey.references.get(key)) is None:
            return RootReader(survey.root[1]), wanted
        if key in survey.fields:
            return InstanceReader(reference.kind, survey.fields[key]), wanted
        return ContainerReader(reference.make()), wanted

    def encode(self, root: Any) -> Encoding:
        """Raises Irregular if the structure does not have the layouts of the survey."""
        survey = self._survey
        if self._planned != len(self._wanted):
            self._plans = {key: self._plan(key) for key in (survey.root[0], *survey.references)}
            self._planned, self._kept = len(self._wanted), []
            layouts = [each.layout for _, wanted in self._plans.values() for each in wanted]
            self._may_watch = can_be_watched(layouts)
        for snapshot, arrays in self._kept[:]:
            if (objects := snapshot.objects_if_unchanged(root)) is not None:
                return Encoding(arrays, objects)
        self._kept.clear()
        pools = self._find_objects(root)
        arrays = {(key, x): y for key, pool in pools.items() for x, y in pool.arrays().items()}
        if self._may_watch and can_be_referred_to(type(root)):
            self._watch_if_steady(root, pools, arrays)
        return Encoding(arrays, {key: pool.objects for key, pool in pools.items()})

    def _find_objects(self, root: Any) -> dict[Hashable, _Pool]:
        pools = {key: _Pool(*plan) for key, plan in self._plans.items()}
        pools[self._survey.root[0]].add([root])
        linking = [pool for pool in pools.values() if pool.has_links]
        while behind := [pool for pool in linking if pool.is_behind]:
            for pool in behind:
                pool.follow_links(pools)
        # A container that is in two pools would be two objects.
        rows = [pool.rows for pool in pools.values() if isinstance(pool.reader, ContainerReader)]
        if len(rows) > 1 and len(set().union(*rows)) < sum(map(len, rows)):
            raise Irregular
        return pools

    def _watch_if_steady(
        self, root: Any, pools: dict[Hashable, _Pool], arrays: dict[Name, list[Array]]
    ) -> None:
        """The digest only spares a structure that keeps changing the cost of a snapshot."""
        digest = hash((id(root), *[x.tobytes() for columns in arrays.values() for x in columns]))
        is_steady, self._last_digest = digest == self._last_digest, digest
        if is_steady:
            snapshot = Snapshot(root, self._kept.clear)
            for key, pool in pools.items():
                if isinstance(pool.reader, InstanceReader):
                    read = {each.field: pool.values[each.field] for each in self._plans[key][1]}
                    snapshot.add(key, pool.reader, pool.objects, read)
            self._kept[:] = [(snapshot, arrays)]
