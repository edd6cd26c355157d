"""Links object files into this process."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from tigon.backends.native.toolchain.binding import LinkInput, LinkSymbol, call, call_for_text, make
from tigon.backends.native.toolchain.system import host

_OBJECT_FILE, _LIBRARY = 2, 3  # Kinds of input. The library without a name is the process.
_LIBRARIES_PER_SESSION = 64


class _Session:
    """Unloading a library leaves some 10 KB in its session, so a session takes only so many.

    It ends when this object and all its libraries are gone.
    """

    def __init__(self) -> None:
        self.handle = make("link", "CreateLLJITCompiler", None, False, host.HAS_JITLINK)
        self.numbers = itertools.count()  # A library's name cannot be used twice.
        weakref.finalize(self, call, "LLJITDispose", self.handle).atexit = False


_latest: list[_Session] = []


def _new_library() -> tuple[_Session, bytes]:
    if not host.may_execute_memory():  # LLVM would abort the process.
        raise PermissionError(
            "this system does not let a process run code that it has made, as under SELinux's "
            'deny_execmem or systemd\'s MemoryDenyWriteExecute; allow that, or pass backend="numpy"'
        )
    while True:
        for session in _latest:
            if (number := next(session.numbers)) < _LIBRARIES_PER_SESSION:
                return session, b"tigon%d" % number
        _latest[:] = [_Session()]


class _Linked(dict[str, int]):
    """Unlike a plain dict, it can have a finaliser."""


def _table(kind: Any, rows: Sequence[tuple[Any, ...]]) -> Any:
    return (kind * len(rows))(*rows)


def load(
    files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
) -> Mapping[str, int]:
    """Link object files, and give each export's address. Dropping the mapping unloads the code."""
    inputs = [*[(_OBJECT_FILE, file, len(file)) for file in files], (_LIBRARY, b"", 0)]
    known = {**host.library_symbols(), **imports}
    given = _table(LinkSymbol, [(name.encode(), address) for name, address in known.items()])
    wanted = _table(LinkSymbol, [(name.encode(), 0) for name in exports])
    tables = _table(LinkInput, inputs), given, wanted
    arguments = [argument for table in tables for argument in (table, len(table))]
    session, name = _new_library()
    tracker = make("link", "LLJIT_Link", session.handle, name, *arguments)
    linked = _Linked(zip(exports, [symbol.address for symbol in wanted], strict=True))
    # Not at exit, when other threads may still be running it.
    weakref.finalize(linked, call_for_text, "LLJIT_Dylib_Tracker_Dispose", tracker).atexit = False
    return linked
