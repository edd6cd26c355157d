"""The records that compiled code shares with the runtime, and the way that it reports an error."""

from __future__ import annotations

import enum
import mmap
from collections.abc import Sequence

from tigon.backends.native.toolchain import settings
from tigon.backends.native.toolchain.ir_builder import I32, WORD, Type, Val

CHECKED_SIDE = settings.checked_side()
# Before a block's data, which it keeps aligned. See `memory_check` for the long form.
HEADER_BYTES = 3 * mmap.PAGESIZE if CHECKED_SIDE else 64
INT = Type(I32)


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
    SHELF = 15  # Its spare blocks.
    RANK = 16  # Which thread of the pool it is. The caller is 0.
    SCRATCH = 17  # How many scratch buffers are blocks, when memory is checked.
    CALLER = 18  # The context of the thread that made the call: this one, but for a worker.
    RAISED = 19  # What a host call has raised: Python's type, value and traceback.
    SIZE = RAISED + 3


MAX_RANGES = 32


class Pool(enum.IntEnum):
    """The words of the pool. Those that threads fight over are a cache line apart."""

    BUSY = 0
    TASK = 1
    DATA = 2
    CHUNKS = 3
    FAILED = 4
    ERROR = 5  # And two details.
    GENERATION = 8
    SLEEPERS = 9
    OPEN = 16
    INSIDE = 17
    WORKERS = 24
    RANGES = 25
    CALLER = 26
    MUTEX = 32
    CONDITION = 48
    NEXT_CHUNKS = 64  # One for each range.
    SIZE = NEXT_CHUNKS + 8 * MAX_RANGES


class Failure(enum.IntEnum):
    """Error codes. Larger ones number the places where a compiled function may raise."""

    INTERRUPTED = 1
    OUT_OF_MEMORY = 2
    CANCELLED = 3
    HOST = 4
    FIRST_SITE = 5


def fail(context: Val, error: int | Val, details: Sequence[int | Val] = ()) -> None:
    code = context.code
    code.module.declare("tigon_fail", None, [WORD] * 4, "cold noreturn")
    code.call("tigon_fail", None, context, error, *[*details, 0, 0][:2])
    code.leave("unreachable")
