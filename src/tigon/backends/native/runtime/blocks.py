"""Reference-counted blocks. Each is in the ring of the context that made it.

An allocator, which is `allocator` or `guarded_allocator`, defines four functions:

- `new_block(context, size)` gives a block with `BlockHeader.ALLOCATION` filled in, or fails;
- `free_allocation(context, allocation)` frees one on the thread that made it;
- `tigon_free(allocation)` frees one on any thread, as when the embedder drops a result;
- `release_spare_memory(context)` frees what it has kept for that context.
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import ADD_REFERENCES, ALLOCATE, BlockHeader, Context
from tigon.backends.native.toolchain.ir_builder import PTR, Module, Prototype

FREE = Prototype("tigon_free", None, (PTR,))


def define(module: Module) -> None:
    """Allocating links a block into its context's ring, and the last reference unlinks it."""
    with ALLOCATE.define(module) as code:
        context, size = code.parameters
        block = code.call("new_block", PTR, context, size)
        following = Context.NEXT.get(context)
        BlockHeader.PREVIOUS.set(block, context)
        BlockHeader.NEXT.set(block, following)
        BlockHeader.REFERENCES.set(block, 1)
        BlockHeader.PREVIOUS.set(following, block)
        Context.NEXT.set(context, block)
        code.ret(block)

    with module.function("free_block", None, [PTR, PTR]) as code:
        context, block = code.parameters
        previous, following = BlockHeader.PREVIOUS.get(block), BlockHeader.NEXT.get(block)
        BlockHeader.NEXT.set(previous, following)
        BlockHeader.PREVIOUS.set(following, previous)
        code.call("free_allocation", None, context, BlockHeader.ALLOCATION.get(block))
        code.ret()

    # A null block stands for memory that somebody else owns.
    with ADD_REFERENCES.define(module) as code:
        context, block, change = code.parameters
        with code.when(block.ne(0)):
            references = BlockHeader.REFERENCES.get(block) + change
            BlockHeader.REFERENCES.set(block, references)
            with code.when(references.eq(0)):
                code.call("free_block", None, context, block)
        code.ret()
