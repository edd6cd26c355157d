"""`TIGON_CHECK_MEMORY`: each buffer gets pages of its own, between two that cannot be touched.

Its data lies against one of the two, so a step past that side faults at once. The slack on the
other side is checked when the buffer is freed. A block is mapped as:

    | header, in two pages | no access | data and slack | no access |
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tigon.backends.native.emit.abi import (
    ALLOCATE,
    CHECKED_SIDE,
    HEADER_BYTES,
    PAGE,
    BlockHeader,
    Context,
    Failure,
    data_of,
    fail,
)
from tigon.backends.native.emit.access import atomic, load
from tigon.backends.native.runtime.blocks import FREE
from tigon.backends.native.toolchain.ir_builder import (
    I64,
    INT,
    PTR,
    U8,
    WORD,
    Module,
    Prototype,
    Type,
    Val,
)
from tigon.backends.native.toolchain.system import calls as system

POISON = 0xFF  # NaN, as a float of either size.
_QUARANTINED = 1024
_COUNT_BITS = 28  # A mapping in quarantine is one word: its first page, and how many it has.
_MAX_SCRATCH = 512  # A process may have only some 65,000 mappings, and a recursion may be deep.
_COMPLAINT = b"Tigon: compiled code wrote outside a buffer\n"

TAKE_SCRATCH = Prototype("tigon_take_scratch", PTR, (PTR, PTR, WORD))
"""`(context, in_frame, size)` gives a guarded buffer or, if there are too many, `in_frame`."""

DROP_SCRATCH = Prototype("tigon_drop_scratch", None, (PTR, PTR, PTR))
SERVICES = [TAKE_SCRATCH.name, DROP_SCRATCH.name]


def whole_pages(size: Any) -> Any:
    """A size, as an int or a `Val`, rounded up."""
    return (size + (PAGE - 1)) & -PAGE


def data_offset(size: Any) -> Any:
    """Where the data begins in its pages."""
    return whole_pages(size) - size if CHECKED_SIDE == "end" else 0


def define(module: Module) -> None:
    """What `blocks` needs of an allocator, and the services for scratch buffers."""
    _define_new_block(module)
    _define_free(module)
    with module.function("free_allocation", None, [PTR, PTR]) as code:
        FREE(code, code.parameters[1])
        code.ret()
    with module.function("release_spare_memory", None, [PTR]) as code:
        code.ret()
    _define_scratch(module)


def _define_new_block(module: Module) -> None:
    """Map a block without access, then open its header and its data, and poison the data."""
    with module.function("new_block", PTR, [PTR, WORD]) as code:
        context, size = code.parameters
        room = whole_pages(size)
        length = room + (HEADER_BYTES + PAGE)
        start, is_refused = system.map_pages(code, length, system.NO_ACCESS)
        with code.when(is_refused):
            fail(context, Failure.OUT_OF_MEMORY)
        has_header = system.protect_pages(start, HEADER_BYTES - PAGE, system.READ_AND_WRITE)
        has_data = system.protect_pages(data_of(start), room, system.READ_AND_WRITE)
        with code.when(~(has_header & has_data)):
            system.unmap_pages(start, length)
            fail(context, Failure.OUT_OF_MEMORY)
        code.call("memset", PTR, data_of(start), code.constant(POISON, INT), room)
        block = start.offset(data_offset(size))
        BlockHeader.ALLOCATION.set(block, block)
        BlockHeader.BYTES.set(block, size)
        code.ret(block)


def _define_free(module: Module) -> None:
    """Abort if the slack has been written. Else take away all access to the block."""
    module.table("complaint", np.frombuffer(_COMPLAINT, U8))
    with FREE.define(module) as code:
        (block,) = code.parameters
        size, start = BlockHeader.BYTES.get(block), block.aligned_down(PAGE)
        room = whole_pages(size)
        slack = data_of(start).offset(0 if CHECKED_SIDE == "end" else size)
        with code.for_range(0, room - size) as at, code.when(load(slack, Type(U8), at).ne(POISON)):
            system.complain(code.address_of("complaint"), len(_COMPLAINT))
            code.call("abort", None)
        length = room + (HEADER_BYTES + PAGE)
        system.protect_pages(start, length, system.NO_ACCESS)
        system.discard_pages(start, length)
        _quarantine(start, length)
        code.ret()


def _quarantine(start: Val, length: Val) -> None:
    """Keep a mapping's addresses out of use for a while, so that a use after free faults too.

    The quarantine is a counter, then a ring of words. The mapping that leaves it is unmapped.
    """
    code = start.code
    code.module.variable("quarantine", 1 + _QUARANTINED)
    quarantine = code.address_of("quarantine")
    place = quarantine.offset(atomic("add", quarantine, 0, 1) % _QUARANTINED, I64)
    packed = (start.address_bits() // PAGE) << _COUNT_BITS | length // PAGE
    oldest = atomic("xchg", place, 1, packed)
    with code.when(oldest.ne(0)):
        first, count = oldest.binary("lshr", code.word(_COUNT_BITS)), oldest & (2**_COUNT_BITS - 1)
        system.unmap_pages(code.emit(PTR, f"inttoptr {first * PAGE} to ptr"), count * PAGE)


def _define_scratch(module: Module) -> None:
    with TAKE_SCRATCH.define(module) as code:
        context, in_frame, size = code.parameters
        taken = Context.GUARDED_SCRATCH.get(context)
        with code.when(taken >= _MAX_SCRATCH):
            code.ret(in_frame)
        Context.GUARDED_SCRATCH.set(context, taken + 1)
        code.ret(data_of(ALLOCATE(code, context, size)))

    with DROP_SCRATCH.define(module) as code:
        context, in_frame, data = code.parameters
        with code.when(data.ne(in_frame)):
            Context.GUARDED_SCRATCH.set(context, Context.GUARDED_SCRATCH.get(context) - 1)
            code.call("free_block", None, context, data.offset(-HEADER_BYTES))
        code.ret()
