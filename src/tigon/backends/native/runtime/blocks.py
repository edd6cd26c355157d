"""Reference-counted blocks, in LLVM IR. Each is in the ring of the context that made it.

An allocator, which is `shelves` or `memory_check`, defines three functions:

- `new_block(context, size)` gives a block with `Block.ALLOCATION` filled in, or fails;
- `give_back(context, allocation)` frees one on the thread that made it;
- `recycle(allocation)` frees one on any thread, as when Python drops a result.
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import CHECKED_SIDE, Block, Context
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.runtime import allocator
from tigon.backends.native.toolchain.ir_builder import WORD, Module


def define(module: Module) -> None:
    if CHECKED_SIDE:
        from tigon.backends.native.runtime import guarded_allocator

        guarded_allocator.define(module)
    else:
        allocator.define(module)

    with module.function("tigon_allocate", WORD, [WORD] * 2, exported=True) as code:
        context, size = code.parameters
        block = code.call("new_block", WORD, context, size)
        following = load(context, WORD, Context.NEXT)
        store(block, context, Block.PREVIOUS)
        store(block, following, Block.NEXT)
        store(block, 1, Block.REFERENCES)
        store(following, block, Block.PREVIOUS)
        store(context, block, Context.NEXT)
        code.ret(block)

    with module.function("free_block", None, [WORD] * 2) as code:
        context, block = code.parameters
        previous, following = load(block, WORD, Block.PREVIOUS), load(block, WORD, Block.NEXT)
        store(previous, following, Block.NEXT)
        store(following, previous, Block.PREVIOUS)
        code.call("give_back", None, context, load(block, WORD, Block.ALLOCATION))
        code.ret()

    # A null block stands for memory that somebody else owns.
    with module.function("tigon_count", None, [WORD] * 3, exported=True) as code:
        context, block, change = code.parameters
        with code.when(block.ne(0)):
            references = load(block, WORD, Block.REFERENCES) + change
            store(block, references, Block.REFERENCES)
            with code.when(references.eq(0)):
                code.call("free_block", None, context, block)
        code.ret()
