"""This process's one runtime: its machine code, its worker threads, and their contexts."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tigon.backends.native.emit.abi import Context, Failure
from tigon.backends.native.runtime import core
from tigon.backends.native.runtime.contexts import FREE_CONTEXT, MAPPED_BYTES, NEW_CONTEXT
from tigon.backends.native.runtime.pool import START_POOL
from tigon.backends.native.runtime.python import bridge, embedding, host_calls
from tigon.backends.native.runtime.python.bridge import BRIDGE
from tigon.backends.native.runtime.python.host_calls import CALL_HOST
from tigon.backends.native.toolchain import jit, linker
from tigon.backends.native.toolchain.cache import keys
from tigon.backends.native.toolchain.ir_builder import Module, Prototype
from tigon.backends.native.toolchain.settings import thread_count
from tigon.backends.native.toolchain.target import Target, host_target
from tigon.core import subnormals
from tigon.core.cancellation import CancellationToken, CancelledError, on_cancel
from tigon.core.dispatch import EAGER, chain
from tigon.core.locks import freed_by_fork, on_fork
from tigon.core.observers import active
from tigon.core.workers import workers

_SERVICES = [*core.SERVICES, CALL_HOST.name]
_ContextFields = ctypes.c_int64 * Context.EMBEDDER


class _ThreadContext:
    """Owns a context of the runtime."""

    def __init__(self, address: int, free: Callable[[], object]) -> None:
        self._free, self.address = free, address
        self.fields = _ContextFields.from_address(address)

    def __del__(self) -> None:
        self._free()


class _Runtime:
    """The linked runtime, with the contexts that no call is using and the pool that they share."""

    def __init__(self, objects: jit.ObjectCode) -> None:
        controls = [each.name for each in (BRIDGE, NEW_CONTEXT, FREE_CONTEXT, START_POOL)]
        self._linked = linker.load(objects.files, [*_SERVICES, *controls], bridge.imports())
        # Workers outlive the interpreter, so their code must too.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._linked))
        self.services = {name: self._linked[name] for name in _SERVICES}
        self.bridge = self._linked[BRIDGE.name]
        self._forget_threads()
        on_fork(after_in_child=self._forget_threads)

    def _bind(self, function: Prototype, *words: int) -> Callable[[], int]:
        """A call of the runtime, ready to be made."""
        # Converted here, since ctypes would turn a RecursionError into an error of its own.
        arguments = [ctypes.c_int64(word) for word in words]
        return partial(ctypes.CFUNCTYPE(ctypes.c_int64)(self._linked[function.name]), *arguments)

    def _forget_threads(self) -> None:
        """A child of `fork` has none of the workers, to whose pool the idle contexts point."""
        self._idle: list[_ThreadContext] = []
        self._idle_alone: list[_ThreadContext] = []  # Those without the pool.
        self._pool: int | None = None
        self._lock = threading.Lock()

    def run(
        self,
        call: Callable[..., Any],
        exception: Callable[[int, Sequence[int]], BaseException],
        args: tuple[Any, ...],
    ) -> Any:
        """Give a `Bridge`'s function a context to run in. `exception` explains an error code."""
        idle = self._idle_alone if workers and threading.get_ident() in workers else self._idle
        try:
            context = idle.pop()
        except IndexError:
            context = self._new_context(is_alone=idle is self._idle_alone)
        try:
            if chain.get() is not EAGER and (tokens := active(CancellationToken)):
                results = self._run_under(tokens, context, call, args)
            else:
                results = call(context.address, args)
            if results is not None:
                return results
            error, *details = context.fields[Context.ERROR : Context.SECOND_DETAIL + 1]
        finally:
            idle.append(context)
        raise CancelledError if error == Failure.CANCELLED else exception(error, details)

    def _run_under(
        self,
        tokens: Sequence[CancellationToken],
        context: _ThreadContext,
        call: Callable[..., Any],
        args: tuple[Any, ...],
    ) -> Any:
        """Make the call with a flag that any of the tokens sets when it is cancelled."""
        stop = (
            ctypes.c_int64()
        )  # This call's own, so a late cancellation cannot reach the next call.
        with on_cancel(tokens, lambda: setattr(stop, "value", 1)):
            context.fields[Context.CANCELLED] = ctypes.addressof(stop)
            try:
                return call(context.address, args)
            finally:
                context.fields[Context.CANCELLED] = 0

    def _new_context(self, is_alone: bool) -> _ThreadContext:
        """The first one starts the pool: after its own stack, in case there is no room for all."""
        if not (address := self._bind(NEW_CONTEXT)()):
            raise MemoryError(
                f"the system refused {MAPPED_BYTES:,} bytes of address space, which compiled code "
                "needs for the stack of each thread"
            )
        context = _ThreadContext(address, self._bind(FREE_CONTEXT, address))
        with self._lock:
            if self._pool is None:
                others = thread_count() - 1
                start = self._bind(START_POOL, address, others)
                self._pool = subnormals.flushing(start) if others else 0
            context.fields[Context.POOL] = 0 if is_alone else self._pool
        return context


_instance: list[_Runtime] = []
_instance_lock = freed_by_fork()


def runtime_module(target: Target) -> Module:
    """The core, embedded in CPython."""
    module = Module(target)
    core.define(module)
    embedding.define(module)
    host_calls.define(module)
    bridge.define(module)
    return module


def begin_runtime() -> Callable[[], _Runtime]:
    """LLVM compiles the runtime on another thread, until the function that this gives is called."""
    if _instance:
        return lambda: _instance[0]
    target = host_target()  # Its services take scalars, so they serve code for any target.
    key = keys.key("runtime", keys.environment(), target)
    # It mostly calls libc and Python, so optimising it would gain next to nothing.
    wait = jit.begin_under(key, lambda: str(runtime_module(target)), target, optimised=False)

    def finish() -> _Runtime:
        objects = wait()
        with _instance_lock:
            if not _instance:
                _instance.append(_Runtime(objects))
        return _instance[0]

    return finish


def the_runtime() -> _Runtime:
    return begin_runtime()()
