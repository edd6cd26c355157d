"""Plugs CPython into the core. Compiled code runs without the GIL, and polls for Ctrl-C."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tigon.backends.native.emit.abi import Context, Failure
from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.runtime.contexts import (
    RUN,
    STACK_SWITCHED_PARAMETERS,
    call_on_thread_stack,
)
from tigon.backends.native.runtime.polling import EMBEDDER_POLL
from tigon.backends.native.runtime.pool import EMBEDDER_ALLOWS_THREADS
from tigon.backends.native.toolchain.ir_builder import INT, PTR, Module, Val
from tigon.backends.native.toolchain.system import calls as system

_SIGNAL_INTERVAL_NS = 50_000_000  # Checking for signals takes the GIL.


class PythonState:
    """The embedder's fields of a context."""

    THREAD = RecordField(Context.EMBEDDER, PTR)  # The caller's `PyThreadState`. A worker has none.
    LAST_SIGNAL_CHECK = RecordField(Context.EMBEDDER + 1)
    # What a host call has raised, as `PyErr_Fetch` gives it.
    RAISED_TYPE = RecordField(Context.EMBEDDER + 2, PTR)
    RAISED_VALUE = RecordField(Context.EMBEDDER + 3, PTR)
    RAISED_TRACEBACK = RecordField(Context.EMBEDDER + 4, PTR)


RAISED_FIELDS = PythonState.RAISED_TYPE, PythonState.RAISED_VALUE, PythonState.RAISED_TRACEBACK


def define(module: Module) -> None:
    """The two functions that the core needs of an embedder."""
    with EMBEDDER_ALLOWS_THREADS.define(module) as code:
        # While Python shuts down, a worker could not call it.
        code.ret(code.call("Py_IsInitialized", INT))

    with module.function("check_signals", None, STACK_SWITCHED_PARAMETERS) as code:
        context = code.parameters[0]
        code.call("PyEval_RestoreThread", None, PythonState.THREAD.get(context))
        with code.when(code.call("PyErr_CheckSignals", INT).ne(0)):
            Context.ERROR.set(context, Failure.INTERRUPTED)
        code.call("PyEval_SaveThread", PTR)
        code.ret()

    with EMBEDDER_POLL.define(module) as code:
        (context,) = code.parameters
        is_interrupted = Context.ERROR.get(context).eq(Failure.INTERRUPTED)
        with code.when(PythonState.THREAD.get(context).ne(0) & ~is_interrupted):
            now = system.nanoseconds(code)
            with code.when(now - PythonState.LAST_SIGNAL_CHECK.get(context) > _SIGNAL_INTERVAL_NS):
                PythonState.LAST_SIGNAL_CHECK.set(context, now)
                call_on_thread_stack(context, "check_signals", context)
        code.ret()


def run_without_the_gil(context: Val, entry: Val, record: Val) -> Val:
    """Call a compiled function from Python's thread. Gives its error code, or 0."""
    code = context.code
    thread = code.call("PyEval_SaveThread", PTR)
    PythonState.THREAD.set(context, thread)
    error = RUN(code, context, entry, record)
    code.call("PyEval_RestoreThread", None, thread)
    return error


@contextmanager
def holding_the_gil(context: Val) -> Iterator[None]:
    """Take the GIL for a block, on any thread of a call."""
    code, thread = context.code, PythonState.THREAD.get(context)

    def as_a_worker() -> None:
        # A daemon thread's call may outlast the interpreter. Its workers then sleep for ever.
        with code.loop() as continue_if:
            continue_if(code.call("Py_IsInitialized", INT).eq(0))
            system.sleep_indefinitely(code)
        state.set(code.call("PyGILState_Ensure", INT))

    def as_the_caller() -> None:
        code.call("PyEval_RestoreThread", None, thread)

    state = code.local(code.constant(0, INT))
    code.switch(thread.ne(0), [as_a_worker, as_the_caller])
    yield
    with code.when(thread.eq(0)):
        code.call("PyGILState_Release", None, state.get())
    with code.when(thread.ne(0)):
        code.call("PyEval_SaveThread", PTR)
