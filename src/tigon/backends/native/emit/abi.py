"""What compiled code and the runtime agree on: records, error codes, and the services to call."""

from __future__ import annotations

import enum
import mmap
from collections.abc import Sequence

from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.toolchain import settings
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, WORD_BYTES, Prototype, Val
from tigon.backends.native.toolchain.system import calls as system
from tigon.backends.native.toolchain.target import CACHE_LINE

PAGE = mmap.PAGESIZE
CHECKED_SIDE = settings.checked_side()
HEADER_BYTES = 3 * PAGE if CHECKED_SIDE else CACHE_LINE
"""From a block to its data, which stays aligned. `guarded_allocator` explains the long form."""

STACK_BYTES = system.STACK_BYTES
"""Each context's own stack, on which compiled code runs."""

FUEL = 1 << 20
"""About how many simple operations run between two polls."""

MAX_RANGES = 32
"""How many threads start a job on a range of chunks of their own."""


class BlockHeader:
    """Before the data of a reference-counted block. The links put it in its context's ring."""

    PREVIOUS = RecordField(0, PTR)
    NEXT = RecordField(1, PTR)
    REFERENCES = RecordField(2)
    ALLOCATION = RecordField(3, PTR)  # What the allocator needs in order to free it.
    BYTES = RecordField(4)  # Set only when memory is checked.


class UndoLog:
    """What has been overwritten in an array that the caller has lent. It is that array's block."""

    MARK = 1 << 48
    """Added to the count of references, so that the block is never freed."""
    ONE_REFERENCE = MARK + 1
    ARRAY = RecordField(3, PTR)
    LENGTH = RecordField(4)
    CAPACITY = RecordField(5)
    ENTRIES = RecordField(6)
    ENTRY_WORDS = 3  # An address, and room for the widest element.


class Context:
    """The state of one running thread. Two links make it the head of its ring of blocks."""

    PREVIOUS = RecordField(0, PTR)
    NEXT = RecordField(1, PTR)
    FUEL = RecordField(2)
    STACK_BASE = RecordField(3, PTR)
    STACK_LIMIT = RecordField(4, PTR)  # Recursion stops here.
    THREAD_STACK = RecordField(5, PTR)  # The free part of the thread's own stack.
    JUMP_BUFFER = RecordField(6, PTR)
    ERROR = RecordField(7)
    DETAIL = RecordField(8)  # Two numbers for the error's message.
    SECOND_DETAIL = RecordField(9)
    JOB_FAILED = RecordField(10, PTR)  # The pool's `FAILED` while in a job; else null.
    CANCELLED = RecordField(11, PTR)  # A flag, while the call can be cancelled; else null.
    POOL = RecordField(12, PTR)
    RANK = RecordField(13)  # Which thread of the pool it is. The caller is 0.
    CALLER = RecordField(14, PTR)  # The calling thread's context: this one, but for a worker.
    FREE_LISTS = RecordField(15, PTR)
    GUARDED_SCRATCH = RecordField(16)  # How many scratch buffers are guarded blocks.
    TIMERS = RecordField(17, PTR)  # The table of a call that is profiled.
    PRIORITY = RecordField(18)  # Of the chunk that it runs. An earlier one has a higher.
    OTHER_STACK = RecordField(19, PTR)  # Three words: the bounds of the stack that is not in use.
    EMBEDDER = RecordField(22)  # The rest of its page is the embedder's.


class Pool:
    """The thread pool. Fields that threads contend for are a cache line apart."""

    BUSY = RecordField(0)
    TASK = RecordField(1, PTR)
    DATA = RecordField(2, PTR)
    CHUNKS = RecordField(3)
    FAILED = RecordField(4)  # The highest priority of a chunk that has, or 0.
    ERROR = RecordField(5)
    DETAIL = RecordField(6)
    SECOND_DETAIL = RecordField(7)
    GENERATION = RecordField(8)  # How many jobs there have been.
    SLEEPERS = RecordField(9)
    IS_ORDERED = RecordField(10)  # Whether the earliest chunk's error counts, or the first to come.
    OPEN = RecordField(16)  # Whether workers may still join the job.
    INSIDE = RecordField(17)  # How many have, and are not done.
    WORKERS = RecordField(24)
    RANGES = RecordField(25)
    CALLER = RecordField(26, PTR)
    MUTEX = RecordField(32)
    CONDITION = RecordField(48)
    NEXT_CHUNKS = RecordField(64)  # A cache line for each range.
    SIZE = 64 + MAX_RANGES * CACHE_LINE // WORD_BYTES


class Failure(enum.IntEnum):
    """Error codes. Larger ones number the places where a compiled function may raise."""

    INTERRUPTED = 1
    OUT_OF_MEMORY = 2
    CANCELLED = 3
    HOST = 4
    FIRST_SITE = 5


TASK_PARAMETERS = (PTR, PTR, WORD)
"""Of an entry point, or a task for the pool: a context, a record of operands, and a chunk."""

# The services. Each takes the context first.
FAIL = Prototype("tigon_fail", None, (PTR, WORD, WORD, WORD), "cold noreturn")
POLL = Prototype("tigon_poll", None, (PTR,), "cold")
ALLOCATE = Prototype("tigon_allocate", PTR, (PTR, WORD))
ADD_REFERENCES = Prototype("tigon_add_references", None, (PTR, PTR, WORD))
RUN_PARALLEL = Prototype("tigon_parallel", None, (PTR, PTR, PTR, WORD, WORD))


def data_of(block: Val) -> Val:
    return block.offset(HEADER_BYTES)


def fail(context: Val, error: int | Val, details: Sequence[int | Val] = ()) -> None:
    """End the call with an error code, and up to two numbers for its message."""
    first, second, *_ = (*details, 0, 0)
    FAIL(context.code, context, error, first, second)
    context.code.leave("unreachable")
