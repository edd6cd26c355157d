"""The allocator: `malloc`, behind free lists that keep blocks for the next call.

Fresh pages cost several times what it takes to fill them, and `malloc` gives large blocks back to
the system. So there is a free list for each size class. Each thread has a set of lists for small
blocks, and all share one for large blocks. A set that gets too full is emptied, so that sizes that
are no longer used do not linger.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tigon.backends.native.emit.abi import HEADER_BYTES, PAGE, BlockHeader, Context, Failure, fail
from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.runtime.blocks import FREE
from tigon.backends.native.toolchain.ir_builder import (
    ADDRESS,
    BOOL,
    PTR,
    WORD,
    WORD_BYTES,
    Code,
    Module,
    Type,
    Val,
)
from tigon.backends.native.toolchain.system import calls as system
from tigon.backends.native.toolchain.target import CACHE_LINE

_SMALLEST = 64
_LARGE = 1 << 17
_HUGE = 1 << 22  # From here on, as in NumPy, ask for huge pages.
_PRIVATE_BYTES, _SHARED_BYTES = 8 << 20, 256 << 20
_CLASSES = 4 * 64
_GOLDEN_RATIO = 0x9E3779B1  # As a 32-bit fraction, for Fibonacci hashing.


class _FreeLists:
    """A set of free lists, and how many bytes they hold."""

    LOCK = RecordField(0)
    BYTES = RecordField(1)
    HEADS = RecordField(2, PTR)  # One for each class.
    SIZE = 2 + _CLASSES


class _Allocation:
    """The fields at the address that `malloc` gave. The block begins further on."""

    CAPACITY = RecordField(0)
    NEXT = RecordField(1, PTR)  # While it is on a free list.


def _size_class(size: Val) -> tuple[Val, Val]:
    """A class and its capacity. There are four for each power of two: 80, 96, 112, 128, 160..."""
    code, last = size.code, size.intrinsic("smax", _SMALLEST) - 1
    leading_zeros = code.call("llvm.ctlz.i64", WORD, last, code.constant(True, Type(BOOL)))
    shift = 64 - 3 - leading_zeros  # It leaves the top three bits.
    return 4 * shift + ((last >> shift) & 3), ((last >> shift) + 1) << shift


def _head(lists: Val, capacity: Val) -> Val:
    return lists.offset(_size_class(capacity)[0] + _FreeLists.HEADS, ADDRESS)


def _pop(lists: Val, capacity: Val) -> Val:
    """An allocation, or null."""
    head = _head(lists, capacity)
    allocation = load(head, PTR)
    with lists.code.when(allocation.ne(0)):
        store(head, _Allocation.NEXT.get(allocation))
        _FreeLists.BYTES.set(lists, _FreeLists.BYTES.get(lists) - capacity)
    return allocation


def _push(lists: Val, allocation: Val, limit: int) -> None:
    code, capacity = lists.code, _Allocation.CAPACITY.get(allocation)
    with code.when(_FreeLists.BYTES.get(lists) + capacity > limit, unlikely=True):
        code.call("empty_free_lists", None, lists)
    head = _head(lists, capacity)
    _Allocation.NEXT.set(allocation, load(head, PTR))
    store(head, allocation)
    _FreeLists.BYTES.set(lists, _FreeLists.BYTES.get(lists) + capacity)


@contextmanager
def _shared_lists_if_unlocked(code: Code) -> Iterator[Val]:
    """Skips the block if another thread has them. Nobody waits, so `fork` cannot deadlock."""
    lists = code.address_of("shared_free_lists")
    with code.when(atomic("xchg", lists, _FreeLists.LOCK, 1).eq(0)):
        yield lists
        atomic("xchg", lists, _FreeLists.LOCK, 0)


def define(module: Module) -> None:
    """What `blocks` needs of an allocator."""
    module.variable("shared_free_lists", _FreeLists.SIZE)
    _define_malloc(module)
    _define_new_block(module)
    _define_freeing(module)


def _define_freeing(module: Module) -> None:
    """A small allocation goes to its thread's lists, and a large one to the shared lists."""
    with module.function("empty_free_lists", None, [PTR], attributes="cold") as code:
        (lists,) = code.parameters
        with code.for_range(_FreeLists.HEADS, _FreeLists.SIZE) as head, code.loop() as continue_if:
            allocation = load(lists, PTR, head)
            continue_if(allocation.ne(0))
            store(lists, _Allocation.NEXT.get(allocation), head)
            code.call("free", None, allocation)
        _FreeLists.BYTES.set(lists, 0)
        code.ret()

    with FREE.define(module) as code:
        (allocation,) = code.parameters
        capacity, unkept = _Allocation.CAPACITY.get(allocation), code.local(allocation)
        is_worth_keeping = (capacity >= _LARGE) & (capacity <= _SHARED_BYTES)
        with code.when(is_worth_keeping), _shared_lists_if_unlocked(code) as lists:
            _push(lists, allocation, _SHARED_BYTES)
            unkept.set(code.null)
        code.call("free", None, unkept.get())
        code.ret()

    with module.function("free_allocation", None, [PTR, PTR], attributes="alwaysinline") as code:
        context, allocation = code.parameters
        with code.when(_Allocation.CAPACITY.get(allocation) < _LARGE):
            _push(Context.FREE_LISTS.get(context), allocation, _PRIVATE_BYTES)
            code.ret()
        FREE(code, allocation)
        code.ret()

    with module.function("release_spare_memory", None, [PTR]) as code:
        lists = Context.FREE_LISTS.get(code.parameters[0])
        with code.when(lists.ne(0)):
            code.call("empty_free_lists", None, lists)
            code.call("free", None, lists)
        code.ret()


def _define_malloc(module: Module) -> None:
    """As `malloc`, but before it gives up it tries again without what the free lists hold."""
    with module.function("malloc_or_trim", PTR, [PTR, WORD]) as code:
        context, size = code.parameters
        address = code.call("malloc", PTR, size)
        with code.when(address.ne(0)):
            code.ret(address)
        code.call("empty_free_lists", None, Context.FREE_LISTS.get(context))
        with _shared_lists_if_unlocked(code) as lists:
            code.call("empty_free_lists", None, lists)
        code.ret(code.call("malloc", PTR, size))


def _define_new_block(module: Module) -> None:
    """Take an allocation from a free list or else from `malloc`, and place a block in it."""
    with module.function("new_block", PTR, [PTR, WORD], attributes="alwaysinline") as code:
        context, size = code.parameters
        capacity, found = _size_class(size)[1], code.local(code.null)

        def checked(address: Val) -> Val:
            with code.when(address.eq(0), unlikely=True):
                fail(context, Failure.OUT_OF_MEMORY)
            return address

        def small() -> None:
            found.set(_pop(Context.FREE_LISTS.get(context), capacity))

        def large() -> None:
            with _shared_lists_if_unlocked(code) as lists:
                found.set(_pop(lists, capacity))

        with code.when(Context.FREE_LISTS.get(context).eq(0), unlikely=True):
            lists = code.call("calloc", PTR, _FreeLists.SIZE, WORD_BYTES)
            Context.FREE_LISTS.set(context, checked(lists))
        code.switch(capacity >= _LARGE, [small, large])
        # Large blocks would all begin alike within a page, and so compete for the same cache sets.
        # Each is shifted by some whole cache lines, which a hash of its page chooses.
        most_shift = (capacity >= _LARGE).select(code.word(PAGE - HEADER_BYTES), 0)
        with code.when(found.get().eq(0)):
            length = capacity + most_shift + 2 * HEADER_BYTES
            fresh = checked(code.call("malloc_or_trim", PTR, context, length))
            _Allocation.CAPACITY.set(fresh, capacity)
            found.set(fresh)
            with code.when(capacity >= _HUGE):
                system.prefer_huge_pages(fresh.aligned_down(PAGE), capacity)
        allocation = found.get()
        page_hash = (allocation.address_bits() >> 12) * _GOLDEN_RATIO >> 20
        block = allocation.offset(HEADER_BYTES + (page_hash & most_shift)).aligned_down(CACHE_LINE)
        BlockHeader.ALLOCATION.set(block, allocation)
        code.ret(block)
