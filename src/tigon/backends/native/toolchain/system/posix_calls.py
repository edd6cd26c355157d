"""Emits the calls that compiled code makes to a POSIX system."""

from __future__ import annotations

import mmap
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tigon.backends.native.toolchain.ir_builder import INT, PTR, WORD, WORD_BYTES, Code, Val

NO_ACCESS = 0
READ_AND_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

STACK_BYTES = 256 << 20
"""For each context. Its pages cost nothing until they are used."""

FE_INVALID = 1
"""C's flag for an invalid operation, on x86 and on ARM."""

_THREAD_ATTRIBUTES_BYTES = 128  # More than a `pthread_attr_t` takes on any system.
_NAP_MICROSECONDS = 50
_STANDARD_ERROR = 2


def map_pages(code: Code, size: int | Val, access: int) -> tuple[Val, Val]:
    """The address of new pages of zeros, and whether the system refused them."""
    flags, no_file = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1
    options = (code.constant(number, INT) for number in (access, flags, no_file))
    start = code.call("mmap", PTR, code.null, size, *options, 0)
    return start, start.address_bits().eq(-1)


def unmap_pages(start: Val, size: int | Val) -> None:
    """Free all that one `map_pages` gave."""
    start.code.call("munmap", INT, start, size)


def protect_pages(start: Val, size: int | Val, access: int) -> Val:
    """Gives whether it succeeded."""
    code = start.code
    return code.call("mprotect", INT, start, size, code.constant(access, INT)).eq(0)


def discard_pages(start: Val, size: int | Val) -> None:
    """Let the system take back the memory. The addresses stay valid."""
    start.code.call("madvise", INT, start, size, start.code.constant(mmap.MADV_DONTNEED, INT))


def prefer_huge_pages(start: Val, size: int | Val) -> None:
    if hasattr(mmap, "MADV_HUGEPAGE"):
        start.code.call("madvise", INT, start, size, start.code.constant(mmap.MADV_HUGEPAGE, INT))


def start_thread(function: Val, argument: Val, stack_bytes: int) -> Val:
    """Its stack has at least that size. Gives whether the system refused."""
    code = function.code
    attributes, usual = code.scratch(_THREAD_ATTRIBUTES_BYTES), code.scratch(WORD_BYTES)
    code.call("pthread_attr_init", INT, attributes)
    code.call("pthread_attr_getstacksize", INT, attributes, usual)
    size = code.emit(WORD, f"load i64, {usual}").intrinsic("smax", stack_bytes)
    code.call("pthread_attr_setstacksize", INT, attributes, size)
    handle = code.scratch(WORD_BYTES)
    refusal = code.call("pthread_create", INT, handle, attributes, function, argument)
    code.call("pthread_attr_destroy", INT, attributes)
    return refusal.ne(0)


def initialise_locks(mutex: Val, condition: Val) -> None:
    mutex.code.call("pthread_mutex_init", INT, mutex, mutex.code.null)
    mutex.code.call("pthread_cond_init", INT, condition, mutex.code.null)


@contextmanager
def locked(mutex: Val) -> Iterator[None]:
    mutex.code.call("pthread_mutex_lock", INT, mutex)
    yield
    mutex.code.call("pthread_mutex_unlock", INT, mutex)


def wait(condition: Val, mutex: Val) -> None:
    mutex.code.call("pthread_cond_wait", INT, condition, mutex)


def wake_all(condition: Val) -> None:
    condition.code.call("pthread_cond_broadcast", INT, condition)


def yield_processor(code: Code) -> None:
    code.call("sched_yield", INT)


def nap(code: Code) -> None:
    """Wait for much less than a millisecond."""
    code.call("usleep", INT, code.constant(_NAP_MICROSECONDS, INT))


def sleep_indefinitely(code: Code) -> None:
    code.call("pause", INT)


def nanoseconds(code: Code) -> Val:
    """The clock that `host.nanoseconds` reads too."""
    timespec = code.scratch(2 * WORD_BYTES)
    code.call("clock_gettime", INT, code.constant(time.CLOCK_MONOTONIC, INT), timespec)
    seconds, rest = (code.emit(WORD, f"load i64, {timespec.offset(n)}") for n in (0, WORD_BYTES))
    return seconds * 10**9 + rest


def set_jump(buffer: Val) -> Val:
    """Gives 0, and later 1 if `long_jump` comes back to it."""
    buffer.code.module.declare("_setjmp", INT, [PTR], "returns_twice")
    return buffer.code.call("_setjmp", INT, buffer)


def long_jump(buffer: Val) -> None:
    buffer.code.call("_longjmp", None, buffer, buffer.code.constant(1, INT))


def describe_stack(bounds: Val, base: Val) -> None:
    """Fill in the three words that `switching_stacks` takes. POSIX has no use for them."""


@contextmanager
def switching_stacks(bounds: Val) -> Iterator[None]:
    """Around a call that moves from the thread's stack to a context's, or the other way."""
    yield


def complain(text: Val, length: int) -> None:
    """Write to the standard error."""
    text.code.call("write", WORD, text.code.constant(_STANDARD_ERROR, INT), text, length)
