"""Turns a module of LLVM IR into machine code for its target, and links it into the process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tigon.backends.native.toolchain import linker, machine_code, settings
from tigon.backends.native.toolchain.cache import keys, store
from tigon.backends.native.toolchain.ir_builder import Module
from tigon.backends.native.toolchain.target import Target


class ObjectCode(NamedTuple):
    """The machine code of one module."""

    files: Sequence[bytes]
    key: str | None
    """Where the cache has it."""


def begin(module: Module) -> Callable[[], ObjectCode]:
    """Start to compile a module, unless the cache has it. The function that this gives waits."""
    text = str(module)
    return begin_under(keys.key("module", text, module.target), lambda: text, module.target)


def begin_under(
    key: str | None, text: Callable[[], str], target: Target, *, optimised: bool = True
) -> Callable[[], ObjectCode]:
    """As `begin`, for a module that is known by its key before it is written."""
    if key and (cached := store.read(key)):
        return lambda: ObjectCode(cached, key)
    wait = machine_code.begin(text(), target, settings.thread_count(), optimised)

    def finish() -> ObjectCode:
        files = wait()
        is_kept = key and keys.match_loaded_sources() and store.write(key, files)
        return ObjectCode(files, key if is_kept else None)

    return finish


def link(
    module: Module, exports: Sequence[str], imports: Mapping[str, int] | None = None
) -> Mapping[str, int]:
    """The address of each export. The code is unloaded when the mapping is dropped."""
    return linker.load(begin(module)().files, exports, imports or {})
