"""The clock in code that is compiled for `profile`. No other code has any of this.

Each call has a table. It holds the section that is running and since when, and then each section's
total time and how often it began. Only the calling thread reads the clock, so the times add up to
that of the call.
"""

from __future__ import annotations

from typing import NamedTuple

from tigon.backends.native.emit.abi import Context
from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Module, Val
from tigon.backends.native.toolchain.system import calls as system
from tigon.core.errors import Location

HOST_CALL, COPY = "host call", "copy"


class Section(NamedTuple):
    """What time is counted towards."""

    locations: tuple[Location, ...]
    """Several if their work is fused."""
    kind: str = ""


class Table:
    RUNNING = RecordField(0)  # The position of that section's row.
    SINCE = RecordField(1)
    ROWS = 2  # The first takes the time outside all sections.
    NANOSECONDS, COUNT, ROW_WORDS = 0, 1, 2


def row_position(number: int) -> int:
    return Table.ROWS + (1 + number) * Table.ROW_WORDS


def _table(context: Val) -> Val:
    return Context.TIMERS.get(Context.CALLER.get(context))


def _define_switch(module: Module) -> None:
    with module.function("switch_timer", WORD, [PTR, WORD], attributes="noinline") as code:
        context, row = code.parameters
        with code.when(Context.RANK.get(context).ne(0)):
            code.ret(row)
        table, now = _table(context), system.nanoseconds(code)
        running = Table.RUNNING.get(table)
        total = running + Table.NANOSECONDS
        store(table, load(table, WORD, total) + now - Table.SINCE.get(table), total)
        Table.SINCE.set(table, now)
        Table.RUNNING.set(table, row)
        code.ret(running)


def resume(context: Val, row: int | Val) -> Val:
    """Count time towards this row from now on. Gives the row that had it until now."""
    if "switch_timer" not in context.code.module:
        _define_switch(context.code.module)
    return context.code.call("switch_timer", WORD, context, row)


def begin(context: Val, sections: dict[Section, int], section: Section) -> Val:
    """As `resume`, for a section, which is numbered if it is new."""
    row = row_position(sections.setdefault(section, len(sections)))
    if section.kind:
        atomic("add", _table(context), row + Table.COUNT, 1)
    return resume(context, row)
