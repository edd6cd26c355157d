"""Calls straight into llvmlite's shared library.

`llvmlite.binding` takes longer to import than a small function takes to compile, and holds one lock
over every call, so that threads cannot compile side by side. A test compares the declarations here
with its own.
"""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint8, c_uint64, c_void_p
from typing import Any

import llvmlite
from llvmlite.utils import get_library_name


class LinkInput(ctypes.Structure):
    """An object file or a library to link."""

    _fields_ = (("kind", c_uint8), ("content", c_char_p), ("length", c_size_t))


class LinkSymbol(ctypes.Structure):
    """An import or an export of a link."""

    _fields_ = (("name", c_char_p), ("address", c_uint64))


RELEASE = "0.50"
PASSES = ("AlwaysInliner", "GlobalDCE", "SimplifyCFG", "SROA", "InstCombine")

_HANDLE, _TEXT, _TEXT_OUT = c_void_p, c_char_p, POINTER(c_char_p)
_INPUTS, _SYMBOLS = [POINTER(LinkInput), c_size_t], [POINTER(LinkSymbol), c_size_t]
SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "InitializeNativeTarget": (None, []),
    "InitializeNativeAsmPrinter": (None, []),
    "GetVersionInfo": (c_uint, []),
    "GetProcessTriple": (None, [_TEXT_OUT]),
    "GetHostCPUName": (None, [_TEXT_OUT]),
    "GetHostCPUFeatures": (c_int, [_TEXT_OUT]),
    "DisposeString": (None, [_TEXT]),
    # Compiling.
    "GetTargetFromTriple": (_HANDLE, [_TEXT, _TEXT_OUT]),
    "CreateTargetMachine": (
        _HANDLE,
        [_HANDLE, _TEXT, _TEXT, _TEXT, c_int, _TEXT, _TEXT, c_int, c_int, _TEXT],
    ),
    "CreateTargetMachineData": (_HANDLE, [_HANDLE]),
    "CopyStringRepOfTargetData": (None, [_HANDLE, _TEXT_OUT]),
    "DisposeTargetData": (None, [_HANDLE]),
    "ContextCreate": (_HANDLE, []),
    "ContextDispose": (None, [_HANDLE]),
    "ParseAssembly": (_HANDLE, [_HANDLE, _TEXT, _TEXT_OUT]),
    "VerifyModule": (c_bool, [_HANDLE, _TEXT_OUT]),
    "CreatePipelineTuningOptions": (_HANDLE, []),
    "DisposePipelineTuningOptions": (None, [_HANDLE]),
    "CreatePassBuilder": (_HANDLE, [_HANDLE, _HANDLE]),
    "DisposePassBuilder": (None, [_HANDLE]),
    "CreateNewModulePassManager": (_HANDLE, []),
    "buildPerModuleDefaultPipeline": (_HANDLE, [_HANDLE, c_int]),
    "PTOSetLoopUnrolling": (None, [_HANDLE, c_bool]),
    "DisposeNewModulePassManger": (None, [_HANDLE]),
    **{f"module_Add{name}Pass": (None, [_HANDLE]) for name in PASSES},
    "RunNewModulePassManager": (None, [_HANDLE, _HANDLE, _HANDLE]),
    "TargetMachineEmitToMemory": (_HANDLE, [_HANDLE, _HANDLE, c_int, _TEXT_OUT]),
    "GetBufferStart": (c_void_p, [_HANDLE]),
    "GetBufferSize": (c_size_t, [_HANDLE]),
    "DisposeMemoryBuffer": (None, [_HANDLE]),
    # Linking.
    "CreateLLJITCompiler": (_HANDLE, [_HANDLE, c_bool, c_bool, _TEXT_OUT]),
    "LLJITDispose": (None, [_HANDLE]),
    "LLJIT_Link": (_HANDLE, [_HANDLE, _TEXT, *_INPUTS, *_SYMBOLS, *_SYMBOLS, _TEXT_OUT]),
    "LLJIT_Dylib_Tracker_Dispose": (c_bool, [_HANDLE, _TEXT_OUT]),
}

# These touch only what they are given. The others keep the GIL, which is their lock.
_RELEASE_THE_GIL = ("ParseAssembly", "RunNewModulePassManager", "TargetMachineEmitToMemory")

# Installing Numba may replace llvmlite, and a function that is declared wrongly would crash.
if not llvmlite.__version__.startswith(f"{RELEASE}."):
    raise ImportError(
        f"Tigon's native back end needs llvmlite {RELEASE}, but {llvmlite.__version__} is "
        f"installed; run `pip install 'llvmlite=={RELEASE}.*'`, or pass backend=\"numpy\""
    )

_shared_library = ctypes.CDLL(os.path.join(llvmlite.__path__[0], "binding", get_library_name()))


@functools.cache
def _function(name: str) -> Any:
    result, parameters = SIGNATURES[name]
    prototype = ctypes.CFUNCTYPE if name in _RELEASE_THE_GIL else ctypes.PYFUNCTYPE
    return prototype(result, *parameters)((f"LLVMPY_{name}", _shared_library))


def call(name: str, *arguments: object) -> Any:
    return _function(name)(*arguments)


def call_for_text(name: str, *arguments: object) -> tuple[Any, str]:
    """The result, and the text that the function leaves in its last parameter."""
    out = c_char_p()
    result = call(name, *arguments, ctypes.byref(out))
    text = (out.value or b"").decode(errors="replace")
    call("DisposeString", out)
    return result, text


def make(task: str, name: str, *arguments: object) -> int:
    """Call a function that gives a handle, or else says why not."""
    made, complaint = call_for_text(name, *arguments)
    if not made:
        raise RuntimeError(f"LLVM cannot {task}: {complaint}")
    return int(made)


call("InitializeNativeTarget")
call("InitializeNativeAsmPrinter")

VERSIONS = llvmlite.__version__, call("GetVersionInfo")


def triple() -> str:
    return call_for_text("GetProcessTriple")[1]


def cpu_name() -> str:
    return call_for_text("GetHostCPUName")[1]


def cpu_features() -> dict[str, bool]:
    """Whether the CPU has each. On some systems LLVM knows of none."""
    flags = call_for_text("GetHostCPUFeatures")[1].split(",")
    return {flag[1:]: flag[0] == "+" for flag in flags if flag}
