"""Compiled code spends fuel as it works. When that runs out, it asks whether it should stop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tigon.backends.native.emit.abi import FUEL, POLL, Context, Failure, fail
from tigon.backends.native.emit.access import atomic
from tigon.backends.native.runtime.errors import fail_if_set
from tigon.backends.native.toolchain.ir_builder import PTR, Module, Prototype, Val

EMBEDDER_POLL = Prototype("tigon_embedder_poll", None, (PTR,))
"""The embedder defines it. It may set the context's error to `Failure.INTERRUPTED`."""


def define(module: Module) -> None:
    """`tigon_poll` refills the fuel. It fails if an earlier chunk of the job has, or on a stop."""
    # Sets the context's error if the call has been cancelled or interrupted.
    with module.function("check_for_stop", None, [PTR]) as code:
        (context,) = code.parameters
        with code.when(Context.ERROR.get(context).eq(0)), _when_set(Context.CANCELLED.get(context)):
            Context.ERROR.set(context, Failure.CANCELLED)
        EMBEDDER_POLL(code, context)
        code.ret()

    with POLL.define(module) as code:
        (context,) = code.parameters
        Context.FUEL.set(context, FUEL)
        with _when_set(Context.JOB_FAILED.get(context), Context.PRIORITY.get(context)):
            fail(context, Failure.CANCELLED)
        code.call("check_for_stop", None, context)
        fail_if_set(context)
        code.ret()


@contextmanager
def _when_set(flag: Val, above: Val | int = 0) -> Iterator[None]:
    """`flag` is null, or points to a word that another thread may write."""
    with flag.code.when(flag.ne(0)), flag.code.when(atomic("load", flag, 0) > above):
        yield
