"""Errors, by `longjmp`. Compiled code has no clean-up paths: `contexts` frees what it held."""

from __future__ import annotations

from tigon.backends.native.emit.abi import FAIL, Context, fail
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Module, Val
from tigon.backends.native.toolchain.system import calls as system

_JUMP_BUFFER_BYTES = 512  # More than a `jmp_buf` takes on any system.

ERROR_FIELDS = Context.ERROR, Context.DETAIL, Context.SECOND_DETAIL


def define(module: Module) -> None:
    """`tigon_fail`, and `try_task`, to which it jumps."""
    with FAIL.define(module) as code:
        context, *report = code.parameters
        for field, word in zip(ERROR_FIELDS, report, strict=True):
            field.set(context, word)
        system.long_jump(Context.JUMP_BUFFER.get(context))

    # Calls `task(context, data, chunk)`, and returns whether or not that fails.
    with module.function("try_task", None, [PTR, PTR, PTR, WORD], attributes="noinline") as code:
        context, task, data, chunk = code.parameters
        outer, buffer = Context.JUMP_BUFFER.get(context), code.scratch(_JUMP_BUFFER_BYTES)
        Context.JUMP_BUFFER.set(context, buffer)
        with code.when(system.set_jump(buffer).eq(0)):
            code.call_pointer(task, context, data, chunk)
        Context.JUMP_BUFFER.set(context, outer)
        code.ret()


def try_task(context: Val, task: str, data: Val) -> None:
    """Call a task of this module. If it fails, go on with the error in the context."""
    code = context.code
    code.call("try_task", None, context, code.address_of(task), data, 0)


def fail_if_set(context: Val) -> None:
    """Pass on an error that has been left in the context."""
    error = Context.ERROR.get(context)
    with context.code.when(error.ne(0)):
        fail(context, error)
