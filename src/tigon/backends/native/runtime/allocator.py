"""The allocator, in LLVM IR: `malloc`, and *shelves* that keep freed blocks for the next call.

Fresh pages cost several times what it takes to fill them, and `malloc` gives large blocks back to
the system. A shelf has a list for each size class. Each thread has one for small blocks, and all
share one for large blocks. A shelf that gets too full is emptied, so old sizes do not linger.
"""

from __future__ import annotations

import enum
import mmap

from tigon.backends.native.emit.abi import HEADER_BYTES, INT, Block, Context, Failure, fail
from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.toolchain.ir_builder import BOOL, WORD, Code, Module, Type, Val

_LARGE = 1 << 17
_HUGE = 1 << 22  # From here on, as in NumPy, ask for huge pages.
_PRIVATE_BYTES, _SHARED_BYTES = 8 << 20, 256 << 20
_CLASSES = 4 * 64


class _Shelf(enum.IntEnum):
    LOCK = 0
    BYTES = 1
    LISTS = 2
    SIZE = LISTS + _CLASSES


class _Allocation(enum.IntEnum):
    """The words at the address that `malloc` gave."""

    CAPACITY = 0
    NEXT = 1  # While it is on a shelf.


def _size_class(size: Val) -> tuple[Val, Val]:
    """A class and its capacity. There are four for each power of two."""
    code, last = size.code, size.intrinsic("smax", 64) - 1
    shift = 61 - code.call("llvm.ctlz.i64", WORD, last, code.constant(True, Type(BOOL)))
    return 4 * shift + ((last >> shift) & 3), ((last >> shift) + 1) << shift


def _list(shelf: Val, capacity: Val) -> Val:
    return shelf + 8 * (_size_class(capacity)[0] + _Shelf.LISTS)


def _take(shelf: Val, capacity: Val) -> Val:
    """An allocation, or 0."""
    allocation = load(head := _list(shelf, capacity))
    with shelf.code.when(allocation.ne(0)):
        store(head, load(allocation, WORD, _Allocation.NEXT))
        store(shelf, load(shelf, WORD, _Shelf.BYTES) - capacity, _Shelf.BYTES)
    return allocation


def _put(shelf: Val, allocation: Val, limit: int) -> None:
    code, capacity = shelf.code, load(allocation, WORD, _Allocation.CAPACITY)
    with code.when(load(shelf, WORD, _Shelf.BYTES) + capacity > limit, rarely=True):
        code.call("empty_shelf", None, shelf)
    store(allocation, load(head := _list(shelf, capacity)), _Allocation.NEXT)
    store(head, allocation)
    store(shelf, load(shelf, WORD, _Shelf.BYTES) + capacity, _Shelf.BYTES)


def _try_lock(code: Code) -> tuple[Val, Val]:
    """The shared shelf, and whether we have it. Nobody waits, so `fork` cannot cause a deadlock."""
    shelf = code.address_of("shared_shelf")
    return shelf, atomic("xchg", shelf, _Shelf.LOCK, 1).eq(0)


def define(module: Module) -> None:
    module.variable("shared_shelf", _Shelf.SIZE)
    _define_new_block(module)

    with module.function("empty_shelf", None, [WORD], attributes="cold") as code:
        (shelf,) = code.parameters
        with code.count(_Shelf.LISTS, _Shelf.SIZE) as position, code.loop() as go_on_if:
            allocation = load(shelf, WORD, position)
            go_on_if(allocation.ne(0))
            store(shelf, load(allocation, WORD, _Allocation.NEXT), position)
            code.call("free", None, allocation)
        store(shelf, 0, _Shelf.BYTES)
        code.ret()

    with module.function("recycle", None, [WORD]) as code:
        (allocation,) = code.parameters
        capacity = load(allocation, WORD, _Allocation.CAPACITY)
        with code.when((capacity >= _LARGE) & (capacity <= _SHARED_BYTES)):
            shelf, is_ours = _try_lock(code)
            with code.when(is_ours):
                _put(shelf, allocation, _SHARED_BYTES)
                atomic("xchg", shelf, _Shelf.LOCK, 0)
                code.ret()
        code.call("free", None, allocation)
        code.ret()

    with module.function("give_back", None, [WORD] * 2, attributes="alwaysinline") as code:
        context, allocation = code.parameters
        with code.when(load(allocation, WORD, _Allocation.CAPACITY) < _LARGE):
            _put(load(context, WORD, Context.SHELF), allocation, _PRIVATE_BYTES)
            code.ret()
        code.call("recycle", None, allocation)
        code.ret()


def _define_new_block(module: Module) -> None:
    # As `malloc`, but before it gives up it tries again without what the shelves hold.
    with module.function("obtain", WORD, [WORD] * 2) as code:
        context, size = code.parameters
        with code.when((address := code.call("malloc", WORD, size)).ne(0)):
            code.ret(address)
        code.call("empty_shelf", None, load(context, WORD, Context.SHELF))
        shared, is_ours = _try_lock(code)
        with code.when(is_ours):
            code.call("empty_shelf", None, shared)
            atomic("xchg", shared, _Shelf.LOCK, 0)
        code.ret(code.call("malloc", WORD, size))

    with module.function("new_block", WORD, [WORD] * 2, attributes="alwaysinline") as code:
        context, size = code.parameters
        capacity, found = _size_class(size)[1], code.slot(code.word(0))

        def checked(address: Val) -> Val:
            with code.when(address.eq(0), rarely=True):
                fail(context, Failure.OUT_OF_MEMORY)
            return address

        def small() -> None:
            found.set(_take(load(context, WORD, Context.SHELF), capacity))

        def large() -> None:
            shelf, is_ours = _try_lock(code)
            with code.when(is_ours):
                found.set(_take(shelf, capacity))
                atomic("xchg", shelf, _Shelf.LOCK, 0)

        with code.when(load(context, WORD, Context.SHELF).eq(0), rarely=True):
            store(context, checked(code.call("calloc", WORD, _Shelf.SIZE, 8)), Context.SHELF)
        code.switch(capacity >= _LARGE, [small, large])
        # Large blocks would all begin alike within a page, and so compete for the same cache sets.
        stagger = (capacity >= _LARGE).select(code.word(mmap.PAGESIZE - HEADER_BYTES), 0)
        with code.when(found.get().eq(0)):
            length = capacity + stagger + 2 * HEADER_BYTES
            fresh = checked(code.call("obtain", WORD, context, length))
            store(fresh, capacity, _Allocation.CAPACITY)
            found.set(fresh)
            if hasattr(mmap, "MADV_HUGEPAGE"):
                with code.when(capacity >= _HUGE):
                    advice = code.constant(mmap.MADV_HUGEPAGE, INT)
                    code.call("madvise", INT, fresh & -mmap.PAGESIZE, capacity, advice)
        allocation = found.get()
        block = (
            allocation + HEADER_BYTES + (((allocation >> 12) * 0x9E3779B1 >> 20) & stagger)
        ) & -64
        store(block, allocation, Block.ALLOCATION)
        code.ret(block)
