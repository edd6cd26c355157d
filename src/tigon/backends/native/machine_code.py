"""Runs LLVM: from IR as text to object files, on as many threads as there are."""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from tigon.backends.native.splitting import split
from tigon.backends.native.target import Target

# A machine takes milliseconds to set up, and serves one thread at a time.
_idle_machines: defaultdict[Target, list[Any]] = defaultdict(list)


def new_machine(target: Target) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.flags, opt=1, reloc="pic", codemodel="small"
    )


def begin(text: str, target: Target, threads: int) -> Callable[[], list[bytes]]:
    """Start to compile a module. The function that this gives waits for its object files."""
    parts = []
    for part in split(text, threads):
        parts.append(_Part(part, target))
        if threads > 1:
            parts[-1].start()
    return lambda: [part.finish() for part in parts]


class _Part:
    """It shares nothing of LLVM's with any other, so they need no lock between them."""

    def __init__(self, text: str, target: Target) -> None:
        self._target = target
        try:
            self._machine = _idle_machines[target].pop()
        except IndexError:
            self._machine = new_machine(target)
        # Prepared here: each call from a second thread would have to wait its turn for the GIL.
        self._module = llvm.parse_assembly(text, llvm.create_context())
        self._module.triple = self._machine.triple
        self._module.data_layout = str(self._machine.target_data)
        self._module.verify()
        _simplify(self._module, self._machine)
        self._thread: threading.Thread | None = None
        self._outcome: bytes | Exception = b""

    def start(self) -> None:
        thread = threading.Thread(target=self._emit, name="tigon-compile")
        try:
            thread.start()
        except RuntimeError:  # The system has no thread to spare, or Python is shutting down.
            return
        self._thread = thread

    def _emit(self) -> None:
        try:
            self._outcome = _object_file(self._module, self._machine)
        except Exception as error:
            self._outcome = error

    def finish(self) -> bytes:
        if self._thread is None:
            self._emit()
        else:
            self._thread.join()
        self._module.close()
        _idle_machines[self._target].append(self._machine)
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome


def _simplify(module: Any, machine: Any) -> None:
    # The code is vectorised already; LLVM's standard pipelines only add compile time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))


def _object_file(module: Any, machine: Any) -> bytes:
    """As `machine.emit_object`, but outside the one lock that llvmlite holds for every call."""
    with ffi.OutputString() as error:
        buffer = ffi.lib._lib.LLVMPY_TargetMachineEmitToMemory(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
