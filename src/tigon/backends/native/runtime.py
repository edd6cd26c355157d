"""What compiled code calls on: memory, errors, Ctrl-C and a deep stack. It is written in LLVM IR.

Each running thread has a *context*. An error jumps straight back to `guard`, and every block that
the context still lists is then freed, so compiled code has no clean-up paths.
"""

from __future__ import annotations

import enum
import mmap
import time
from collections.abc import Sequence

from tigon.backends.native.access import load, pointer, store
from tigon.backends.native.llvm import I32, I64, WORD, Code, Module, Type, Val

STACK_BYTES = 256 << 20
STACK_MARGIN = 4 << 20
HEADER_BYTES = 64  # Before a block's data, which it keeps aligned.
INT = Type(I32)

FUEL = 1 << 20  # About as many simple operations, between polls.
_SIGNAL_INTERVAL_NS = 50_000_000  # Checking for signals takes the GIL.


class Block(enum.IntEnum):
    """The words of a block's header."""

    PREVIOUS = 0
    NEXT = 1
    REFERENCES = 2
    ALLOCATION = 3


class Context(enum.IntEnum):
    """The words of a context. The first two make it the head of its ring of blocks."""

    PREVIOUS = 0
    NEXT = 1
    FUEL = 2
    STACK_BASE = 3
    STACK_LIMIT = 4
    HOME_STACK = 5
    JUMP = 6
    ERROR = 7
    DETAIL = 8
    SECOND_DETAIL = 9
    CANCELLED = 10  # The address of a flag, while in a parallel job.
    PYTHON_THREAD = 11
    LAST_SIGNAL_CHECK = 12
    POOL = 13
    STOP = 14  # The address of a flag, while the call is under a cancellation token.


class Failure(enum.IntEnum):
    """Error codes. Larger ones number the places where a compiled function may raise."""

    INTERRUPTED = 1
    OUT_OF_MEMORY = 2
    CANCELLED = 3
    HOST = 4
    FIRST_SITE = 5


def atomic(operation: str, address: Val, field: int, operand: int | Val = 0) -> Val:
    """A sequentially consistent `load`, or a read-modify-write that gives the old value."""
    code, target = address.code, pointer(address, I64, field)
    if operation == "load":
        return code.emit(WORD, f"load atomic i64, {target} seq_cst, align 8")
    return code.emit(WORD, f"atomicrmw {operation} {target}, {code.word(operand)} seq_cst")


def stack_pointer(code: Code) -> Val:
    code.module.declare("llvm.stacksave.p0", "ptr", [])
    saved = code.emit(WORD, "call ptr @llvm.stacksave.p0()")
    return code.emit(WORD, f"ptrtoint ptr {saved.ref} to i64")


def fail(context: Val, error: int | Val, details: Sequence[int | Val] = ()) -> None:
    code = context.code
    code.module.declare("tigon_fail", None, [WORD] * 4, "cold noreturn")
    code.call("tigon_fail", None, context, error, *[*details, 0, 0][:2])
    code.leave("unreachable")


def call_address(function: Val, *arguments: Val) -> None:
    callee = pointer(function).removeprefix("ptr ")
    function.code.line(f"call void {callee}({', '.join(map(str, arguments))})")


def define(module: Module) -> None:
    _define_errors(module)
    _define_memory(module)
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


def _define_memory(module: Module) -> None:
    with module.function("tigon_allocate", WORD, [WORD] * 2, exported=True) as code:
        context, size = code.parameters
        allocation = code.call("malloc", WORD, size + 2 * HEADER_BYTES)
        with code.when(allocation.eq(0), rarely=True):
            fail(context, Failure.OUT_OF_MEMORY)
        block, following = (allocation + 63) & -64, load(context, WORD, Context.NEXT)
        header: list[int | Val] = [context, following, 1, allocation]
        for field, word in zip(Block, header, strict=True):
            store(block, word, field)
        store(following, block, Block.PREVIOUS)
        store(context, block, Context.NEXT)
        code.ret(block)

    with module.function("free_block", None, [WORD]) as code:
        (block,) = code.parameters
        previous, following = load(block, WORD, Block.PREVIOUS), load(block, WORD, Block.NEXT)
        store(previous, following, Block.NEXT)
        store(following, previous, Block.PREVIOUS)
        code.call("free", None, load(block, WORD, Block.ALLOCATION))
        code.ret()

    # A null block stands for memory that somebody else owns.
    with module.function("tigon_count", None, [WORD] * 2, exported=True) as code:
        block, change = code.parameters
        with code.when(block.ne(0)):
            references = load(block, WORD, Block.REFERENCES) + change
            store(block, references, Block.REFERENCES)
            with code.when(references.eq(0)):
                code.call("free_block", None, block)
        code.ret()


def _define_polling(module: Module) -> None:
    # Python checks its stack pointer, so it must be called on the thread's own stack.
    with module.function("tigon_at_home", None, [WORD] * 3, exported=True) as code:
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
                code.call("tigon_at_home", None, context, code.address_of("check_signals"), context)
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
                code.call("free_block", None, block)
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
