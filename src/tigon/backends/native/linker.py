"""Links object files into this process."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from tigon.backends.native.binding import Input, Symbol, call_for_text, make

_OBJECT_FILE, _LIBRARY = 2, 3  # Kinds of input. The library without a name is the process.

_session = make("link", "CreateLLJITCompiler", None, False, True)  # For this machine, with JITLink.
_library_numbers = itertools.count()  # A name cannot be used twice.


class _Linked(dict[str, int]):
    """Unlike a plain dict, it can have a finaliser."""


def _table(kind: Any, rows: Sequence[tuple[Any, ...]]) -> Any:
    return (kind * len(rows))(*rows)


def load(
    files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
) -> Mapping[str, int]:
    """Link object files, and give each export's address. Dropping the mapping unloads the code."""
    inputs = [*[(_OBJECT_FILE, file, len(file)) for file in files], (_LIBRARY, b"", 0)]
    given = _table(Symbol, [(name.encode(), address) for name, address in imports.items()])
    wanted = _table(Symbol, [(name.encode(), 0) for name in exports])
    tables = _table(Input, inputs), given, wanted
    arguments = [argument for table in tables for argument in (table, len(table))]
    tracker = make("link", "LLJIT_Link", _session, b"tigon%d" % next(_library_numbers), *arguments)
    linked = _Linked(zip(exports, [symbol.address for symbol in wanted], strict=True))
    # Not at exit, when other threads may still be running it.
    weakref.finalize(linked, call_for_text, "LLJIT_Dylib_Tracker_Dispose", tracker).atexit = False
    return linked
