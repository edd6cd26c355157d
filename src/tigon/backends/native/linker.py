"""What running cached code needs of LLVM: a description of this CPU, and a linker.

These are calls straight into llvmlite's shared library, since importing `llvmlite.binding` took a
third of a warm start. A test compares the declarations with its own. They keep the GIL, which is
all the locking that they need.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import weakref
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from typing import Any

import llvmlite
from llvmlite.utils import get_library_name

_OBJECT_FILE, _LIBRARY = 2, 3  # Kinds of input. The library without a name is the process.


class _Input(ctypes.Structure):
    _fields_ = (("kind", c_uint8), ("content", c_char_p), ("length", c_size_t))


class _Symbol(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("address", c_uint64))


_TEXT_OUT, _SYMBOLS = POINTER(c_char_p), [POINTER(_Symbol), c_size_t]
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "InitializeNativeTarget": (None, []),
    "InitializeNativeAsmPrinter": (None, []),
    "GetVersionInfo": (c_uint, []),
    "GetProcessTriple": (None, [_TEXT_OUT]),
    "GetHostCPUName": (None, [_TEXT_OUT]),
    "GetHostCPUFeatures": (c_int, [_TEXT_OUT]),
    "DisposeString": (None, [c_char_p]),
    "CreateLLJITCompiler": (c_void_p, [c_void_p, c_bool, c_bool, _TEXT_OUT]),
    "LLJIT_Link": (
        c_void_p,
        [c_void_p, c_char_p, POINTER(_Input), c_size_t, *_SYMBOLS, *_SYMBOLS, _TEXT_OUT],
    ),
    "LLJIT_Dylib_Tracker_Dispose": (c_bool, [c_void_p, _TEXT_OUT]),
}

_shared_library = ctypes.PyDLL(os.path.join(llvmlite.__path__[0], "binding", get_library_name()))
_functions = {
    name: ctypes.PYFUNCTYPE(result, *parameters)((f"LLVMPY_{name}", _shared_library))
    for name, (result, parameters) in SIGNATURES.items()
}


def _call(name: str, *arguments: object) -> tuple[Any, str]:
    """The result, and the text that the function leaves in its last parameter."""
    out = c_char_p()
    result = _functions[name](*arguments, ctypes.byref(out))
    text = (out.value or b"").decode(errors="replace")
    _functions["DisposeString"](out)
    return result, text


def _make(name: str, *arguments: object) -> Any:
    made, complaint = _call(name, *arguments)
    if not made:
        raise RuntimeError(f"LLVM cannot link: {complaint}")
    return made


_functions["InitializeNativeTarget"]()
_functions["InitializeNativeAsmPrinter"]()
_session = _make("CreateLLJITCompiler", None, False, True)  # For this machine, with JITLink.
_library_numbers = itertools.count()  # A name cannot be used twice.

VERSIONS = llvmlite.__version__, _functions["GetVersionInfo"]()


def triple() -> str:
    return _call("GetProcessTriple")[1]


def cpu_name() -> str:
    return _call("GetHostCPUName")[1]


def cpu_features() -> dict[str, bool]:
    """Whether the CPU has each. On some systems LLVM knows of none."""
    flags = _call("GetHostCPUFeatures")[1].split(",")
    return {flag[1:]: flag[0] == "+" for flag in flags if flag}


class _Linked(dict[str, int]):
    """Unlike a plain dict, it can have a finaliser."""


def _table(kind: Any, rows: Sequence[tuple[Any, ...]]) -> Any:
    return (kind * len(rows))(*rows)


def load(
    files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
) -> Mapping[str, int]:
    """Link object files, and give each export's address. Dropping the mapping unloads the code."""
    inputs = [*[(_OBJECT_FILE, file, len(file)) for file in files], (_LIBRARY, b"", 0)]
    given = _table(_Symbol, [(name.encode(), address) for name, address in imports.items()])
    wanted = _table(_Symbol, [(name.encode(), 0) for name in exports])
    tables = _table(_Input, inputs), given, wanted
    arguments = [argument for table in tables for argument in (table, len(table))]
    tracker = _make("LLJIT_Link", _session, b"tigon%d" % next(_library_numbers), *arguments)
    linked = _Linked(zip(exports, [symbol.address for symbol in wanted], strict=True))
    # Not at exit, when other threads may still be running it.
    weakref.finalize(linked, _call, "LLJIT_Dylib_Tracker_Dispose", tracker).atexit = False
    return linked
