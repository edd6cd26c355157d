"""What compiled code calls on: memory, errors, Ctrl-C and a deep stack. It is written in LLVM IR.

Each running thread has a *context*. An error jumps straight back to `guard`, and every block that
the context still lists is then freed, so compiled code has no clean-up paths.
"""

from __future__ import annotations

import mmap
import time

from tigon.backends.native.emit.abi import INT, Context, Failure, fail
from tigon.backends.native.emit.access import atomic, load, pointer, store
from tigon.backends.native.runtime import blocks
from tigon.backends.native.toolchain.ir_builder import WORD, Code, Module, Val

STACK_BYTES = 256 << 20
STACK_MARGIN = 4 << 20

FUEL = 1 << 20  # About as many simple operations, between polls.
_SIGNAL_INTERVAL_NS = 50_000_000  # Checking for signals takes the GIL.


def stack_pointer(code: Code) -> Val:
    code.module.declare("llvm.stacksave.p0", "ptr", [])
    saved = code.emit(WORD, "call ptr @llvm.stacksave.p0()")
    return code.emit(WORD, f"ptrtoint ptr {saved.ref} to i64")


def call_address(function: Val, *arguments: Val) -> None:
    callee = pointer(function).removeprefix("ptr ")
    function.code.line(f"call void {callee}({', '.join(map(str, arguments))})")


def define(module: Module) -> None:
    _define_errors(module)
    blocks.define(module)
    _define_polling(module)
    _define_entry(module)


def _define_errors(module: Module) -> None:
    with module.function("tigon_fail", None, [WORD] * 4, exported=True) as code:
        context, *report = code.parameters
        for offset, word in enumerate(report):
            store(context, word, Context.ERROR + offset)
        code.call("_longjmp", None, load(context, WORD, Context.JUMP), code.constant(1, INT))

    # Calls `task(context, data, index)`, and returns whether or not that fails.
    with module.function("guard", None, [WORD] * 4, attributes="noinline") as code:
        context, task, data, index = code.parameters
        outer, jump = load(context, WORD, Context.JUMP), code.scratch(512)
        store(context, jump, Context.JUMP)
        module.declare("_setjmp", INT, [WORD], "returns_twice")
        with code.when(code.call("_setjmp", INT, jump).eq(0)):
            call_address(task, context, data, index)
        store(context, outer, Context.JUMP)
        code.ret()


def _define_polling(module: Module) -> None:
    # Python checks its stack pointer, so it must be called on the thread's own stack.
    with module.function("at_home", None, [WORD] * 3) as code:
        context, function, argument = code.parameters
        home = load(context, WORD, Context.HOME_STACK)
        code.call("on_stack", None, home, function, argument, 0, 0)
        code.ret()

    with module.function("check_signals", None, [WORD] * 4) as code:
        context = code.parameters[0]
        code.call("PyEval_RestoreThread", None, load(context, WORD, Context.PYTHON_THREAD))
        with code.when(code.call("PyErr_CheckSignals", INT).ne(0)):
            store(context, Failure.INTERRUPTED, Context.ERROR)
        code.call("PyEval_SaveThread", WORD)
        code.ret()

    # Sets the context's error if a token is cancelled, or a signal handler raises.
    with module.function("attend_to_python", None, [WORD]) as code:
        (context,) = code.parameters
        stop, is_well = load(context, WORD, Context.STOP), load(context, WORD, Context.ERROR).eq(0)
        with code.when(stop.ne(0) & is_well), code.when(atomic("load", stop, 0).ne(0)):
            store(context, Failure.CANCELLED, Context.ERROR)
        interrupted = load(context, WORD, Context.ERROR).eq(Failure.INTERRUPTED)
        with code.when(load(context, WORD, Context.PYTHON_THREAD).ne(0) & ~interrupted):
            clock = code.scratch(16)
            code.call("clock_gettime", INT, code.constant(time.CLOCK_MONOTONIC, INT), clock)
            now = load(clock) * 1_000_000_000 + load(clock, WORD, 1)
            elapsed = now - load(context, WORD, Context.LAST_SIGNAL_CHECK)
            with code.when(elapsed > _SIGNAL_INTERVAL_NS):
                store(context, now, Context.LAST_SIGNAL_CHECK)
                code.call("at_home", None, context, code.address_of("check_signals"), context)
        code.ret()

    with module.function("tigon_poll", None, [WORD], exported=True) as code:
        (context,) = code.parameters
        store(context, FUEL, Context.FUEL)
        flag = load(context, WORD, Context.CANCELLED)
        with code.when(flag.ne(0)), code.when(atomic("load", flag, 0).ne(0)):
            fail(context, Failure.CANCELLED)
        code.call("attend_to_python", None, context)
        error = load(context, WORD, Context.ERROR)
        with code.when(error.ne(0)):
            fail(context, error)
        code.ret()


def _define_entry(module: Module) -> None:
    # Calls `function(a, b, c, _)` on another stack. An allocation of just the right size, even a
    # negative one, is the portable way to move the stack pointer there and back.
    attributes = 'noinline "no-stack-arg-probe"'
    with module.function("on_stack", None, [WORD] * 5, attributes=attributes) as code:
        top, function, *arguments = code.parameters
        gap = code.emit(WORD, f"alloca i8, {stack_pointer(code) - top}, align 16")
        call_address(function, *arguments, code.emit(WORD, f"ptrtoint ptr {gap.ref} to i64"))
        code.ret()

    # Runs a task on the context's stack. If it fails, gives back all that it took.
    with module.function("run_task", None, [WORD] * 3) as code:
        context, task, data = code.parameters
        base = load(context, WORD, Context.STACK_BASE)
        store(context, 0, Context.ERROR)
        store(context, stack_pointer(code) - 4096, Context.HOME_STACK)
        top = base + (STACK_BYTES - 64)
        code.call("on_stack", None, top, code.address_of("guard"), context, task, data)
        with code.when(load(context, WORD, Context.ERROR).ne(0)):
            with code.loop() as go_on_if:
                block = load(context, WORD, Context.NEXT)
                go_on_if(block.ne(context))
                code.call("free_block", None, context, block)
            store(context, 0, Context.SCRATCH)
            code.call("madvise", INT, base, STACK_BYTES, code.constant(mmap.MADV_DONTNEED, INT))
        code.ret()

    with module.function("tigon_enter", WORD, [WORD] * 3) as code:
        context = code.parameters[0]
        thread = code.call("PyEval_SaveThread", WORD)
        store(context, thread, Context.PYTHON_THREAD)
        code.call("run_task", None, *code.parameters)
        # The blocks that are left hold the results, and now belong to Python.
        store(context, context, Context.PREVIOUS)
        store(context, context, Context.NEXT)
        code.call("PyEval_RestoreThread", None, thread)
        code.ret(load(context, WORD, Context.ERROR))
