"""Turns a module of LLVM IR into machine code for this CPU, and links it into the process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tigon.backends.native.toolchain import linker, machine_code, settings, target
from tigon.backends.native.toolchain.cache import keys, store
from tigon.backends.native.toolchain.ir_builder import Module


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
    return begin_under(keys.key("module", text), lambda: text)


def begin_under(
    key: str | None, text: Callable[[], str], is_hasty: bool = False
) -> Callable[[], Objects]:
    """As `begin`, for a module that is known by its key before it is written."""
    if key and (cached := store.read(key)):
        return lambda: Objects(cached, key)
    machine = target.host()._replace(is_hasty=is_hasty)
    wait = machine_code.begin(text(), machine, settings.thread_count())

    def finish() -> Objects:
        files = wait()
        is_kept = key and keys.still_hold() and store.write(key, files)
        return Objects(files, key if is_kept else None)

    return finish


def link(
    module: Module, exports: Sequence[str], imports: Mapping[str, int] | None = None
) -> Mapping[str, int]:
    """The address of each export. The code is unloaded when the mapping is dropped."""
    return linker.load(begin(module)().files, exports, imports or {})
