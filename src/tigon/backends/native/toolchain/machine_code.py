"""Runs LLVM: from IR as text to object files, on as many threads as there are."""

from __future__ import annotations

import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack

from tigon.backends.native.toolchain.binding import call, call_for_text, make
from tigon.backends.native.toolchain.ir_builder import SCALAR_LOOPS
from tigon.backends.native.toolchain.splitting import split
from tigon.backends.native.toolchain.target import Target

_THOROUGH = 2  # The level for scalar loops.
# Other code is vectorised already, and LLVM's standard pipelines would only add compile time.
_LLVM_PASSES = ("AlwaysInliner", "GlobalDCE", "SimplifyCFG", "SROA", "InstCombine", "SimplifyCFG")


class TargetMachine:
    """LLVM's code generator. It takes milliseconds to set up, and serves one thread at a time."""

    def __init__(self, target: Target, level: int = 1) -> None:
        """At level 0, it picks instructions and registers in one pass, in a sixth of the time."""
        triple, relocations, code_model = target.object_format
        names = [text.encode() for text in (triple, target.cpu, target.flags)]
        family = make("generate code for this CPU", "GetTargetFromTriple", names[0])
        self._level = level
        options = level, relocations.encode(), code_model.encode(), False, False, b""
        self._handle = call("CreateTargetMachine", family, *names, *options)
        data = call("CreateTargetMachineData", self._handle)
        layout = call_for_text("CopyStringRepOfTargetData", data)[1]
        call("DisposeTargetData", data)
        self._header = f'target triple = "{triple}"\ntarget datalayout = "{layout}"\n'

    def compile(self, text: str, *, to_assembly: bool = False) -> bytes:
        """An object file. Machines share no state of LLVM's, so they need no lock between them."""
        with ExitStack() as owned:

            def own(handle: int, dispose: str) -> int:
                owned.callback(call, dispose, handle)
                return handle

            context = own(call("ContextCreate"), "ContextDispose")  # The module goes with it.
            module = make("parse", "ParseAssembly", context, (self._header + text).encode())
            is_broken, complaint = call_for_text("VerifyModule", module)
            if is_broken:
                raise RuntimeError(f"LLVM refuses the code: {complaint}")
            tuning = own(call("CreatePipelineTuningOptions"), "DisposePipelineTuningOptions")
            builder = own(call("CreatePassBuilder", self._handle, tuning), "DisposePassBuilder")
            if self._level == _THOROUGH:
                passes = call("buildPerModuleDefaultPipeline", builder, self._level)
            else:
                passes = call("CreateNewModulePassManager")
                for name in _LLVM_PASSES:
                    call(f"module_Add{name}Pass", passes)
            own(passes, "DisposeNewModulePassManger")
            call("RunNewModulePassManager", passes, module, builder)
            out = make("emit", "TargetMachineEmitToMemory", self._handle, module, not to_assembly)
            own(out, "DisposeMemoryBuffer")
            return ctypes.string_at(call("GetBufferStart", out), call("GetBufferSize", out))


_idle_machines: defaultdict[tuple[Target, int], list[TargetMachine]] = defaultdict(list)


def begin(
    text: str, target: Target, threads: int, optimised: bool = True
) -> Callable[[], list[bytes]]:
    """Start to compile a module. The function that this gives waits for its object files."""
    parts = [
        _Part(part, target, _THOROUGH if SCALAR_LOOPS in part else int(optimised))
        for part in split(text, threads)
    ]
    if threads > 1:
        for part in parts:
            part.start()
    return lambda: [part.finish() for part in parts]


class _Part:
    """One object file, compiled on a thread of its own if one can be started."""

    def __init__(self, text: str, target: Target, level: int) -> None:
        self._text, self._configuration = text, (target, level)
        self._thread: threading.Thread | None = None
        self._outcome: bytes | Exception = b""

    def start(self) -> None:
        # Never a daemon: LLVM's globals are destroyed when the process exits.
        thread = threading.Thread(target=self._compile, name="tigon-compile", daemon=False)
        try:
            thread.start()
        except RuntimeError:  # The system has no thread to spare, or Python is shutting down.
            return
        self._thread = thread

    def _compile(self) -> None:
        idle = _idle_machines[self._configuration]
        try:
            try:
                machine = idle.pop()
            except IndexError:
                machine = TargetMachine(*self._configuration)
            self._outcome = machine.compile(self._text)
            idle.append(machine)
        except Exception as error:
            self._outcome = error

    def finish(self) -> bytes:
        if self._thread is None:
            self._compile()
        else:
            self._thread.join()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome
