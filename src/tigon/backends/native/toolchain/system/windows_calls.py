"""Emits the calls that compiled code makes to Windows. `posix_calls` says what each is for."""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

from tigon.backends.native.toolchain.ir_builder import INT, PTR, WORD, WORD_BYTES, Code, Val

NO_ACCESS, READ_AND_WRITE = 0x1, 0x4

STACK_BYTES = 64 << 20
"""Less than elsewhere, since Windows counts even untouched pages against the page file."""

FE_INVALID = 0x10

COMMIT_AND_RESERVE, RELEASE, _RESET = 0x3000, 0x8000, 0x80000
_SIZE_IS_A_RESERVATION = 0x10000
_INFINITE = -1
_STANDARD_ERROR = 2

# On x86-64, gs:48 points to the thread's environment block. LLVM calls that segment 256.
_THREAD_BLOCK = "ptr addrspace(256) getelementptr (i8, ptr addrspace(256) null, i64 48)"
_STACK_FIELDS = 0x8, 0x10, 0x1478  # Its `StackBase`, `StackLimit` and `DeallocationStack`.


def _ints(code: Code, *numbers: int) -> list[Val]:
    return [code.constant(number, INT) for number in numbers]


def map_pages(code: Code, size: int | Val, access: int) -> tuple[Val, Val]:
    options = _ints(code, COMMIT_AND_RESERVE, access)
    start = code.call("VirtualAlloc", PTR, code.null, size, *options)
    return start, start.eq(0)


def unmap_pages(start: Val, size: int | Val) -> None:
    start.code.call("VirtualFree", INT, start, 0, *_ints(start.code, RELEASE))


def protect_pages(start: Val, size: int | Val, access: int) -> Val:
    code = start.code
    done, previous = code.local(code.constant(1, INT)), code.scratch(WORD_BYTES)
    with code.when(code.word(size).ne(0)):
        done.set(code.call("VirtualProtect", INT, start, size, *_ints(code, access), previous))
    return done.get().ne(0)


def discard_pages(start: Val, size: int | Val) -> None:
    start.code.call("VirtualAlloc", PTR, start, size, *_ints(start.code, _RESET, NO_ACCESS))


def prefer_huge_pages(start: Val, size: int | Val) -> None:
    """Windows gives them only to a privileged process."""


def start_thread(function: Val, argument: Val, stack_bytes: int) -> Val:
    code = function.code
    null, flags = code.null, code.constant(_SIZE_IS_A_RESERVATION, INT)
    return code.call("CreateThread", PTR, null, stack_bytes, function, argument, flags, null).eq(0)


def initialise_locks(mutex: Val, condition: Val) -> None:
    mutex.code.call("InitializeSRWLock", None, mutex)
    mutex.code.call("InitializeConditionVariable", None, condition)


@contextmanager
def locked(mutex: Val) -> Iterator[None]:
    mutex.code.call("AcquireSRWLockExclusive", None, mutex)
    yield
    mutex.code.call("ReleaseSRWLockExclusive", None, mutex)


def wait(condition: Val, mutex: Val) -> None:
    code = mutex.code
    code.call("SleepConditionVariableSRW", INT, condition, mutex, *_ints(code, _INFINITE, 0))


def wake_all(condition: Val) -> None:
    condition.code.call("WakeAllConditionVariable", None, condition)


def yield_processor(code: Code) -> None:
    code.call("SwitchToThread", INT)


def nap(code: Code) -> None:
    """It only yields, since the shortest sleep may take 16 ms."""
    code.call("Sleep", None, *_ints(code, 0))


def sleep_indefinitely(code: Code) -> None:
    code.call("Sleep", None, *_ints(code, _INFINITE))


def nanoseconds(code: Code) -> Val:
    def query(name: str) -> Val:
        answer = code.scratch(WORD_BYTES)
        code.call(f"QueryPerformance{name}", INT, answer)
        return code.emit(WORD, f"load i64, {answer}")

    ticks, rate = query("Counter"), query("Frequency")
    return ticks // rate * 10**9 + ticks % rate * 10**9 // rate


def set_jump(buffer: Val) -> Val:
    # Given no frame, `longjmp` does not unwind, for which compiled code has no tables.
    buffer.code.module.declare("__intrinsic_setjmp", INT, [PTR, PTR], "returns_twice")
    return buffer.code.call("__intrinsic_setjmp", INT, buffer, buffer.code.null)


def long_jump(buffer: Val) -> None:
    buffer.code.call("longjmp", None, buffer, buffer.code.constant(1, INT))


def describe_stack(bounds: Val, base: Val) -> None:
    for number, address in enumerate([base.offset(STACK_BYTES), base, base]):
        base.code.line(f"store {address}, {bounds.offset(number * WORD_BYTES)}")


@contextmanager
def switching_stacks(bounds: Val) -> Iterator[None]:
    """Windows must know which stack is in use: stack probes and exceptions go by its bounds."""
    code = bounds.code
    # A thread's stack grows a page at a time, and only while Windows takes it for the current one.
    for pages in (1, 2):
        below = code.stack_pointer().offset(-pages * mmap.PAGESIZE)
        code.emit(WORD, f"load volatile i64, {below}")
    _swap_bounds(bounds)
    yield
    _swap_bounds(bounds)


def _swap_bounds(bounds: Val) -> None:
    code = bounds.code
    thread = code.emit(PTR, f"load ptr, {_THREAD_BLOCK}")
    for number, field in enumerate(_STACK_FIELDS):
        places = thread.offset(field), bounds.offset(number * WORD_BYTES)
        current, other = (code.emit(PTR, f"load ptr, {place}") for place in places)
        code.line(f"store {other}, {places[0]}")
        code.line(f"store {current}, {places[1]}")


def complain(text: Val, length: int) -> None:
    file, count = _ints(text.code, _STANDARD_ERROR, length)
    text.code.call("_write", INT, file, text, count)
