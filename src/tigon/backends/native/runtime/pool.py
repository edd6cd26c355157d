"""The thread pool, in LLVM IR.

It runs one job at a time; a second caller, or a nested job, runs alone. The caller claims chunks
beside the workers and waits only for those that joined, so a worker that is asleep costs nothing.
Each thread starts on its own range of the chunks, whose data it is likely to have from the last
job, and then helps with the others. Idle workers spin briefly, then sleep.
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import INT, MAX_RANGES, Context, Failure, Pool, fail
from tigon.backends.native.emit.access import atomic, load, store
from tigon.backends.native.runtime.core import call_address
from tigon.backends.native.toolchain.ir_builder import WORD, Code, Module, Val

_SPINS = 300


def _report_failure(code: Code, context: Val, pool: Val) -> None:
    """The first thread to fail leaves its error in the pool. The flag stops the others."""
    failed = load(context, WORD, Context.ERROR).ne(0)
    with code.when(failed), code.when(atomic("xchg", pool, Pool.FAILED, 1).eq(0)):
        for offset in range(3):
            store(pool, load(context, WORD, Context.ERROR + offset), Pool.ERROR + offset)


def define(module: Module) -> None:
    with module.function("claim_chunks", None, [WORD] * 3) as code:
        context, pool, _ = code.parameters
        store(context, pool + 8 * Pool.FAILED, Context.CANCELLED)
        store(context, load(pool, WORD, Pool.CALLER), Context.CALLER)
        chunks, ranges = load(pool, WORD, Pool.CHUNKS), load(pool, WORD, Pool.RANGES)
        with code.count(0, ranges) as turn:
            number = (load(context, WORD, Context.RANK) + turn) % ranges
            stop = (number + 1) * chunks // ranges
            with code.loop() as go_on_if:
                chunk = atomic("add", pool + 64 * number, Pool.NEXT_CHUNKS, 1)
                go_on_if((chunk < stop) & atomic("load", pool, Pool.FAILED).eq(0))
                task, data = load(pool, WORD, Pool.TASK), load(pool, WORD, Pool.DATA)
                call_address(task, context, data, chunk)
        code.ret()
    _define_worker(module)
    _define_parallel(module)


def _define_worker(module: Module) -> None:
    with module.function("tigon_worker", WORD, [WORD], exported=True) as code:
        (context,) = code.parameters
        pool = load(context, WORD, Context.POOL)
        mutex, seen = pool + 8 * Pool.MUTEX, code.slot(code.word(0))
        store(context, atomic("add", pool, Pool.WORKERS, 1) + 1, Context.RANK)

        def no_news() -> Val:
            return atomic("load", pool, Pool.GENERATION).eq(seen.get())

        with code.loop():
            spins = code.slot(code.word(_SPINS))
            with code.loop() as go_on_if:
                go_on_if(no_news() & (spins.get() > 0))
                spins.set(spins.get() - 1)
                code.call("sched_yield", INT)
            with code.when(no_news()):
                code.call("pthread_mutex_lock", INT, mutex)
                atomic("add", pool, Pool.SLEEPERS, 1)
                with code.loop() as go_on_if:
                    go_on_if(no_news())
                    code.call("pthread_cond_wait", INT, pool + 8 * Pool.CONDITION, mutex)
                atomic("sub", pool, Pool.SLEEPERS, 1)
                code.call("pthread_mutex_unlock", INT, mutex)
            seen.set(atomic("load", pool, Pool.GENERATION))
            atomic("add", pool, Pool.INSIDE, 1)
            with code.when(atomic("load", pool, Pool.OPEN).ne(0)):
                code.call("run_task", None, context, code.address_of("claim_chunks"), pool)
                _report_failure(code, context, pool)
            atomic("sub", pool, Pool.INSIDE, 1)


def _define_parallel(module: Module) -> None:
    # Calls `task(context, data, chunk)` for each chunk.
    with module.function("tigon_parallel", None, [WORD] * 4, exported=True) as code:
        context, task, data, chunks = code.parameters
        pool = load(context, WORD, Context.POOL)
        with (
            code.when(pool.ne(0) & (chunks > 1) & load(context, WORD, Context.CANCELLED).eq(0)),
            # While Python shuts down, a worker could not call it.
            code.when(code.call("Py_IsInitialized", INT).ne(0)),
            code.when(atomic("xchg", pool, Pool.BUSY, 1).eq(0)),
        ):
            store(pool, context, Pool.CALLER)
            _open_job(code, pool, task, data, chunks)
            code.call("guard", None, context, code.address_of("claim_chunks"), pool, 0)
            store(context, 0, Context.CANCELLED)
            _close_job(code, context, pool)
            code.ret()
        with code.count(0, chunks) as chunk:
            call_address(task, context, data, chunk)
        code.ret()


def _open_job(code: Code, pool: Val, task: Val, data: Val, chunks: Val) -> None:
    for field, word in {Pool.TASK: task, Pool.DATA: data, Pool.CHUNKS: chunks}.items():
        store(pool, word, field)
    ranges = (atomic("load", pool, Pool.WORKERS) + 1).intrinsic("smin", MAX_RANGES)
    store(pool, ranges, Pool.RANGES)
    with code.count(0, ranges) as number:
        store(pool + 64 * number, number * chunks // ranges, Pool.NEXT_CHUNKS)
    store(pool, 0, Pool.FAILED)
    atomic("xchg", pool, Pool.OPEN, 1)
    atomic("add", pool, Pool.GENERATION, 1)
    with code.when(atomic("load", pool, Pool.SLEEPERS).ne(0)):
        code.call("pthread_mutex_lock", INT, pool + 8 * Pool.MUTEX)
        code.call("pthread_cond_broadcast", INT, pool + 8 * Pool.CONDITION)
        code.call("pthread_mutex_unlock", INT, pool + 8 * Pool.MUTEX)


def _close_job(code: Code, context: Val, pool: Val) -> None:
    atomic("xchg", pool, Pool.OPEN, 0)
    spins = code.slot(code.word(_SPINS))
    with code.loop() as go_on_if:
        _report_failure(code, context, pool)
        go_on_if(atomic("load", pool, Pool.INSIDE).ne(0))
        spins.set(spins.get() - 1)
        code.call("sched_yield", INT)
        with code.when(spins.get() < 0):
            code.call("usleep", INT, code.constant(50, INT))
            code.call("attend_to_python", None, context)
    failed = load(pool, WORD, Pool.FAILED).ne(0)
    error, *details = (load(pool, WORD, Pool.ERROR + offset) for offset in range(3))
    atomic("xchg", pool, Pool.BUSY, 0)
    with code.when(failed):
        # Python already holds the exception of an interruption, so that one comes first.
        own = load(context, WORD, Context.ERROR)
        fail(context, own.eq(Failure.INTERRUPTED).select(own, error), details)
