"""The runtime's core: contexts, errors, memory and the thread pool. It needs only the C library.

A program embeds it by defining `tigon_embedder_poll` and `tigon_embedder_allows_threads`, and
calling:

    context = tigon_new_context();          // One for each thread that makes calls.
    tigon_start_pool(context, workers);     // If it wants threads.
    error = tigon_run(context, entry, record);
    tigon_free(allocation);                 // For each result in memory.
    tigon_free_context(context);

`python` is such an embedder.
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import (
    ADD_REFERENCES,
    ALLOCATE,
    CHECKED_SIDE,
    FAIL,
    POLL,
    RUN_PARALLEL,
)
from tigon.backends.native.runtime import allocator, blocks, contexts, errors, polling, pool
from tigon.backends.native.toolchain.ir_builder import Module

SERVICES = [service.name for service in (FAIL, POLL, ALLOCATE, ADD_REFERENCES, RUN_PARALLEL)]
"""What compiled code is linked with."""

if CHECKED_SIDE:
    from tigon.backends.native.runtime import guarded_allocator

    SERVICES += guarded_allocator.SERVICES


def define(module: Module) -> None:
    errors.define(module)
    if CHECKED_SIDE:
        guarded_allocator.define(module)
    else:
        allocator.define(module)
    blocks.define(module)
    contexts.define(module)
    polling.define(module)
    pool.define(module)
