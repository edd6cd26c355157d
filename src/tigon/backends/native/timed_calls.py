"""The caller's side of `emit/timers.py`: it makes each call's table, and reports what is in it."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tigon.backends.native.emit.abi import Context
from tigon.backends.native.emit.timers import Section, Table, row_position
from tigon.backends.native.toolchain.ir_builder import WORD_BYTES
from tigon.backends.native.toolchain.system import host
from tigon.core.observers import active
from tigon.debug.profiling import LineTime, Profile


def call_with_timers(
    call: Callable[[int, Any], Any], sections: Sequence[Section], context: int, args: Any
) -> Any:
    """Make the bridge's `call`. One that fails reports its time too."""
    table = (ctypes.c_int64 * row_position(len(sections)))()
    table[Table.RUNNING] = Table.ROWS
    field = ctypes.c_int64.from_address(context + Context.TIMERS * WORD_BYTES)
    field.value = ctypes.addressof(table)
    try:
        return call(context, args)
    finally:
        unfinished = host.nanoseconds() - table[Table.SINCE]
        table[table[Table.RUNNING] + Table.NANOSECONDS] += unfinished
        for profile in active(Profile):
            profile._add_lines(_lines(sections, table[:]))


def _lines(sections: Sequence[Section], table: Sequence[int]) -> Iterator[LineTime]:
    for number, (locations, kind) in enumerate(sections):
        row = table[row_position(number) : row_position(number + 1)]
        if any(row):
            places = tuple(sorted({(location.file, location.line) for location in locations}))
            yield LineTime(places, kind, row[Table.COUNT], row[Table.NANOSECONDS] / 1e9)
