"""Turns a module of LLVM IR into machine code for this CPU, and links it into the process."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tigon.backends.native import machine_code, settings, target
from tigon.backends.native.cache import keys, store
from tigon.backends.native.llvm import Module

_lock = threading.Lock()
_library_numbers = itertools.count()


class Objects(NamedTuple):
    """The machine code of one module."""

    files: Sequence[bytes]
    key: str | None
    """Where the cache has it."""


def features() -> frozenset[str]:
    """The instruction set extensions that code may use, by LLVM's names."""
    return target.host().features


def vector_bytes() -> int:
    """The size of the widest vector register."""
    return 64 if "avx512f" in features() else 32 if "avx2" in features() else 16


def begin(module: Module) -> Callable[[], Objects]:
    """Start to compile a module, unless the cache has it. The function that this gives waits."""
    text = str(module)
    key = keys.key("module", text)
    if key and (cached := store.read(key)):
        return lambda: Objects(cached, key)
    wait = machine_code.begin(text, target.host(), settings.thread_count())

    def finish() -> Objects:
        files = wait()
        return Objects(
            files, key if key and keys.still_hold() and store.write(key, files) else None
        )

    return finish


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(machine_code.new_machine(target.host()), use_jit_link=True)


def load(objects: Objects, exports: Sequence[str], imports: Mapping[str, int]) -> Mapping[str, int]:
    """The address of each export. The code is unloaded when the mapping is dropped."""
    library = llvm.JITLibraryBuilder()
    for file in objects.files:
        library.add_object_img(file)
    library.add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    with _lock:
        addresses: Mapping[str, int] = library.link(_linker(), f"tigon{next(_library_numbers)}")
    return addresses


def link(
    module: Module, exports: Sequence[str], imports: Mapping[str, int] | None = None
) -> Mapping[str, int]:
    """Compile a module and `load` it."""
    return load(begin(module)(), exports, imports or {})
