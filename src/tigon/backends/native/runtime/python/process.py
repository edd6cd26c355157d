"""This process's one runtime: its machine code, its worker threads, and their contexts."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tigon.backends.native.emit.abi import CHECKED_SIDE, Context, Failure, Pool
from tigon.backends.native.runtime import core, pool
from tigon.backends.native.runtime.python import bridge, host_calls
from tigon.backends.native.toolchain import jit, linker
from tigon.backends.native.toolchain.cache import keys
from tigon.backends.native.toolchain.ir_builder import Module
from tigon.backends.native.toolchain.libc import NO_ACCESS, address_of, libc, new_pages, protect
from tigon.backends.native.toolchain.settings import thread_count
from tigon.core.cancellation import CancellationToken, CancelledError, on_cancel
from tigon.core.dispatch import EAGER, chain
from tigon.core.locks import freed_by_fork
from tigon.core.observers import active

_SERVICES = [f"tigon_{n}" for n in ("fail", "allocate", "count", "poll", "parallel", "call_host")]
_SERVICES += ["tigon_take_scratch", "tigon_drop_scratch"] if CHECKED_SIDE else []


def _keep_for_ever(thing: object) -> None:
    """Workers outlive the interpreter, so their code and memory must too."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


class ThreadContext:
    """The memory of a context, and of its stack, whose pages cost nothing until they are used."""

    def __init__(self) -> None:
        try:
            self._stack = new_pages(core.STACK_BYTES + 2 * mmap.PAGESIZE)
        except MemoryError as error:
            error.args = (f"{error}, which compiled code needs for the stack of each thread",)
            raise
        # Padded, so that no two threads write to one cache line.
        self.words = (ctypes.c_int64 * (Context.SIZE + 16))()
        self.address = ctypes.addressof(self.words)
        base = address_of(self._stack) + mmap.PAGESIZE
        for guard in (base - mmap.PAGESIZE, base + core.STACK_BYTES):
            protect(guard, mmap.PAGESIZE, NO_ACCESS)
        self.words[Context.PREVIOUS] = self.words[Context.NEXT] = self.address
        self.words[Context.STACK_BASE] = base
        self.words[Context.STACK_LIMIT] = base + core.STACK_MARGIN
        self.words[Context.CALLER] = self.address


class _Runtime:
    def __init__(self, objects: jit.Objects) -> None:
        exports = [*_SERVICES, "tigon_bridge", "tigon_worker"]
        self._linked = linker.load(objects.files, exports, bridge.imports())
        _keep_for_ever(self._linked)
        self.services = {name: self._linked[name] for name in _SERVICES}
        self.bridge = self._linked["tigon_bridge"]
        self._forget_threads()
        os.register_at_fork(after_in_child=self._forget_threads)

    def _forget_threads(self) -> None:
        self._idle: list[ThreadContext] = []
        self._pool: int | None = None
        self._lock = threading.Lock()

    def run(
        self,
        call: Callable[..., Any],
        exception: Callable[[int, Sequence[int]], BaseException],
        args: tuple[Any, ...],
    ) -> Any:
        """Give a `Bridge`'s function a context to run in. `exception` explains an error code."""
        try:
            context = self._idle.pop()
        except IndexError:
            context = ThreadContext()  # First, in case there is no room for all the stacks.
            context.words[Context.POOL] = self._start_pool()
        try:
            if chain.get() is not EAGER and (tokens := active(CancellationToken)):
                results = self._run_under(tokens, context, call, args)
            else:
                results = call(context.address, args)
            if results is not None:
                return results
            error, *details = context.words[Context.ERROR : Context.SECOND_DETAIL + 1]
        finally:
            self._idle.append(context)
        raise CancelledError if error == Failure.CANCELLED else exception(error, details)

    def _run_under(
        self,
        tokens: Sequence[CancellationToken],
        context: ThreadContext,
        call: Callable[..., Any],
        args: tuple[Any, ...],
    ) -> Any:
        stop = ctypes.c_int64()  # This call's own, so a late alarm cannot reach the next call.
        with on_cancel(tokens, lambda: setattr(stop, "value", 1)):
            context.words[Context.STOP] = ctypes.addressof(stop)
            try:
                return call(context.address, args)
            finally:
                context.words[Context.STOP] = 0

    def _start_pool(self) -> int:
        with self._lock:
            if self._pool is None:
                workers = thread_count() - 1
                self._pool = self._new_pool(workers) if workers else 0
            return self._pool

    def _new_pool(self, workers: int) -> int:
        words = (ctypes.c_int64 * Pool.SIZE)()
        contexts: list[ThreadContext] = []
        _keep_for_ever((words, contexts))
        libc.pthread_mutex_init(ctypes.byref(words, 8 * Pool.MUTEX), None)
        libc.pthread_cond_init(ctypes.byref(words, 8 * Pool.CONDITION), None)
        start = ctypes.c_void_p(self._linked["tigon_worker"])
        # If the system refuses a thread or its stack, the others do its share.
        with suppress(MemoryError):
            for _ in range(workers):
                contexts.append(context := ThreadContext())
                context.words[Context.POOL] = ctypes.addressof(words)
                handle = ctypes.byref(ctypes.c_void_p())
                if libc.pthread_create(handle, None, start, context.words):
                    contexts.pop()
                    break
        return ctypes.addressof(words)


_instance: list[_Runtime] = []
_instance_lock = freed_by_fork()


def runtime_module() -> Module:
    module = Module()
    core.define(module)
    pool.define(module)
    host_calls.define(module)
    bridge.define(module)
    return module


def begin_runtime() -> Callable[[], _Runtime]:
    """LLVM compiles the runtime on another thread, until the function that this gives is called."""
    if _instance:
        return lambda: _instance[0]
    key = keys.key("runtime", keys.steering())
    # It mostly calls libc and Python, so careful code would gain next to nothing.
    wait = jit.begin_under(key, lambda: str(runtime_module()), is_hasty=True)

    def finish() -> _Runtime:
        objects = wait()
        with _instance_lock:
            if not _instance:
                _instance.append(_Runtime(objects))
        return _instance[0]

    return finish


def the_runtime() -> _Runtime:
    return begin_runtime()()
