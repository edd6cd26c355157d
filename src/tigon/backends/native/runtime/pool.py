"""The thread pool.

It runs one job at a time; a second caller, or a nested job, runs alone. The caller claims chunks
beside the workers and waits only for those that joined, so a worker that is asleep costs nothing.
Each thread starts on its own range of the chunks, whose data it is likely to have from the last
job, and then helps with the others. Idle workers spin briefly, then sleep.
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import (
    MAX_RANGES,
    RUN_PARALLEL,
    TASK_PARAMETERS,
    Context,
    Failure,
    Pool,
    fail,
)
from tigon.backends.native.emit.access import atomic, store
from tigon.backends.native.runtime.contexts import FREE_CONTEXT, NEW_CONTEXT
from tigon.backends.native.runtime.errors import ERROR_FIELDS, try_task
from tigon.backends.native.toolchain.ir_builder import (
    INT,
    PTR,
    WORD,
    WORD_BYTES,
    Module,
    Prototype,
    Val,
)
from tigon.backends.native.toolchain.system import calls as system
from tigon.backends.native.toolchain.target import CACHE_LINE

_SPINS = 300
_STOPS_ALL = 2**62  # Above the priority of any chunk.
# Host calls run on it. Unasked, macOS would give 512 KB and musl 128 KB.
_THREAD_STACK_BYTES = 8 << 20
_ERROR_FIELDS = Pool.ERROR, Pool.DETAIL, Pool.SECOND_DETAIL

START_POOL = Prototype("tigon_start_pool", PTR, (PTR, WORD))
"""`(context, workers)` gives a context a new pool, or null. Other contexts may be given it too.

The workers never end. If the system refuses one its thread or its stack, the others do its share.
"""

EMBEDDER_ALLOWS_THREADS = Prototype("tigon_embedder_allows_threads", INT, ())
"""The embedder defines it. While it gives 0, each job runs on the thread that asks for it."""


def define(module: Module) -> None:
    _define_claim_chunks(module)
    _define_worker(module)
    _define_start(module)
    _define_parallel(module)


def _next_chunk(pool: Val, range_number: Val) -> Val:
    """The address of a range's counter."""
    return Pool.NEXT_CHUNKS.address(pool).offset(CACHE_LINE * range_number)


def _report_failure(context: Val, pool: Val) -> None:
    """The first thread to fail leaves its error in the pool, and that stops the others.

    In an ordered job, earlier chunks go on after an error of the program's, and may replace it.
    """
    code, error, own = context.code, Context.ERROR.get(context), Context.PRIORITY.get(context)
    was_stopped = error.eq(Failure.CANCELLED) & (atomic("load", pool, Pool.FAILED) > own)
    is_ordered = Pool.IS_ORDERED.get(pool).ne(0) & (error >= Failure.FIRST_SITE)
    priority = is_ordered.select(own, _STOPS_ALL)
    with (
        code.when(error.ne(0) & ~was_stopped),
        system.locked(Pool.MUTEX.address(pool)),
        code.when(atomic("load", pool, Pool.FAILED) < priority),
    ):
        for shared, field in zip(_ERROR_FIELDS, ERROR_FIELDS, strict=True):
            shared.set(pool, field.get(context))
        atomic("xchg", pool, Pool.FAILED, priority)


def _define_claim_chunks(module: Module) -> None:
    """A task that runs chunks of the open job until none is left: its own range, then the rest."""
    with module.function("claim_chunks", None, TASK_PARAMETERS) as code:
        context, pool, _ = code.parameters
        Context.JOB_FAILED.set(context, Pool.FAILED.address(pool))
        Context.CALLER.set(context, Pool.CALLER.get(pool))
        chunks, ranges = Pool.CHUNKS.get(pool), Pool.RANGES.get(pool)
        with code.for_range(0, ranges) as turn:
            number = (Context.RANK.get(context) + turn) % ranges
            stop = (number + 1) * chunks // ranges
            with code.loop() as continue_if:
                chunk = atomic("add", _next_chunk(pool, number), 0, 1)
                continue_if((chunk < stop) & (atomic("load", pool, Pool.FAILED) < chunks - chunk))
                Context.PRIORITY.set(context, chunks - chunk)
                code.call_pointer(Pool.TASK.get(pool), context, Pool.DATA.get(pool), chunk)
        code.ret()


def _define_worker(module: Module) -> None:
    """The life of a worker: wait for the next job, and join it if it is still open."""
    with module.function("worker", PTR, [PTR]) as code:
        (context,) = code.parameters
        pool, seen = Context.POOL.get(context), code.local(code.word(0))
        Context.RANK.set(context, atomic("add", pool, Pool.WORKERS, 1) + 1)
        with code.loop():
            _wait_for_job(pool, seen.get())
            seen.set(atomic("load", pool, Pool.GENERATION))
            atomic("add", pool, Pool.INSIDE, 1)
            with code.when(atomic("load", pool, Pool.OPEN).ne(0)):
                code.call("run_task", None, context, code.address_of("claim_chunks"), pool)
                _report_failure(context, pool)
            atomic("sub", pool, Pool.INSIDE, 1)


def _wait_for_job(pool: Val, last_generation: Val) -> None:
    """Spin for a while, then sleep, until the pool's generation changes."""
    code, mutex = pool.code, Pool.MUTEX.address(pool)

    def is_idle() -> Val:
        return atomic("load", pool, Pool.GENERATION).eq(last_generation)

    spins = code.local(code.word(_SPINS))
    with code.loop() as continue_if:
        continue_if(is_idle() & (spins.get() > 0))
        spins.set(spins.get() - 1)
        system.yield_processor(code)
    with code.when(is_idle()), system.locked(mutex):
        atomic("add", pool, Pool.SLEEPERS, 1)
        with code.loop() as continue_if:
            continue_if(is_idle())
            system.wait(Pool.CONDITION.address(pool), mutex)
        atomic("sub", pool, Pool.SLEEPERS, 1)


def _define_start(module: Module) -> None:
    with START_POOL.define(module) as code:
        caller, workers = code.parameters
        pool = code.call("calloc", PTR, Pool.SIZE, WORD_BYTES)
        Context.POOL.set(caller, pool)
        with code.when(pool.eq(0)):
            code.ret(pool)
        system.initialise_locks(Pool.MUTEX.address(pool), Pool.CONDITION.address(pool))
        with code.for_range(0, workers):
            context = NEW_CONTEXT(code)
            with code.when(context.eq(0)):
                code.ret(pool)
            Context.POOL.set(context, pool)
            worker = code.address_of("worker")
            with code.when(system.start_thread(worker, context, _THREAD_STACK_BYTES)):
                FREE_CONTEXT(code, context)
                code.ret(pool)
        code.ret(pool)


def _define_parallel(module: Module) -> None:
    """Calls `task(context, data, chunk)` for each chunk, on the pool if that is free."""
    with RUN_PARALLEL.define(module) as code:
        context, task, data, chunks, is_ordered = code.parameters
        pool, is_nested = Context.POOL.get(context), Context.JOB_FAILED.get(context).ne(0)
        with (
            code.when(pool.ne(0) & (chunks > 1) & ~is_nested),
            code.when(EMBEDDER_ALLOWS_THREADS(code).ne(0)),
            code.when(atomic("xchg", pool, Pool.BUSY, 1).eq(0)),
        ):
            Pool.CALLER.set(pool, context)
            Pool.IS_ORDERED.set(pool, is_ordered)
            _open_job(pool, task, data, chunks)
            try_task(context, "claim_chunks", pool)
            Context.JOB_FAILED.set(context, code.null)
            _close_job(context, pool)
            code.ret()
        with code.for_range(0, chunks) as chunk:
            code.call_pointer(task, context, data, chunk)
        code.ret()


def _open_job(pool: Val, task: Val, data: Val, chunks: Val) -> None:
    """Deal the chunks into a range for each thread, and wake the workers."""
    code = pool.code
    Pool.TASK.set(pool, task)
    Pool.DATA.set(pool, data)
    Pool.CHUNKS.set(pool, chunks)
    ranges = (atomic("load", pool, Pool.WORKERS) + 1).intrinsic("smin", MAX_RANGES)
    Pool.RANGES.set(pool, ranges)
    with code.for_range(0, ranges) as number:
        store(_next_chunk(pool, number), number * chunks // ranges)
    Pool.FAILED.set(pool, 0)
    atomic("xchg", pool, Pool.OPEN, 1)
    atomic("add", pool, Pool.GENERATION, 1)
    has_sleepers = atomic("load", pool, Pool.SLEEPERS).ne(0)
    with code.when(has_sleepers), system.locked(Pool.MUTEX.address(pool)):
        system.wake_all(Pool.CONDITION.address(pool))


def _close_job(context: Val, pool: Val) -> None:
    """Wait for the workers that joined, free the pool, and fail if any thread has."""
    code = context.code
    atomic("xchg", pool, Pool.OPEN, 0)
    spins = code.local(code.word(_SPINS))
    with code.loop() as continue_if:
        _report_failure(context, pool)
        continue_if(atomic("load", pool, Pool.INSIDE).ne(0))
        spins.set(spins.get() - 1)
        system.yield_processor(code)
        with code.when(spins.get() < 0):
            system.nap(code)
            code.call("check_for_stop", None, context)
    failed = Pool.FAILED.get(pool).ne(0)
    error, *details = (field.get(pool) for field in _ERROR_FIELDS)
    atomic("xchg", pool, Pool.BUSY, 0)
    with code.when(failed):
        # The embedder already holds the exception of an interruption, so that one comes first.
        own = Context.ERROR.get(context)
        fail(context, own.eq(Failure.INTERRUPTED).select(own, error), details)
