"""Each running thread has a *context*, with a deep stack and a ring of the blocks that it holds.

Both are in one mapping, whose pages cost nothing until they are used:

    | no access | stack | no access | context |
"""

from __future__ import annotations

from tigon.backends.native.emit.abi import PAGE, STACK_BYTES, Context
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Module, Prototype, Val
from tigon.backends.native.toolchain.system import calls as system
from tigon.backends.native.toolchain.target import CACHE_LINE

MAPPED_BYTES = STACK_BYTES + 3 * PAGE
_CONTEXT_OFFSET = MAPPED_BYTES - PAGE
_STACK_MARGIN = 4 << 20  # For the frames below the last check of a recursion.
_RED_ZONE = 4096  # Below a stack pointer, in case its function still uses that.

NEW_CONTEXT = Prototype("tigon_new_context", PTR, ())
"""Gives null if the system refuses the memory."""

FREE_CONTEXT = Prototype("tigon_free_context", None, (PTR,))

RUN = Prototype("tigon_run", WORD, (PTR, PTR, PTR))
"""`(context, entry, record)` calls a compiled function, and gives its error code or 0."""

STACK_SWITCHED_PARAMETERS = (PTR, PTR, PTR, WORD)
"""Of a function that is called on another stack. The last is of no use to it."""


def define(module: Module) -> None:
    """Making and freeing a context, and running a task in one."""
    _define_lifetime(module)
    _define_switch_stack(module)

    # Runs a task on the context's stack. If it fails, frees all that it held.
    with module.function("run_task", None, [PTR] * 3) as code:
        context, task, data = code.parameters
        base = Context.STACK_BASE.get(context)
        Context.ERROR.set(context, 0)
        Context.THREAD_STACK.set(context, code.stack_pointer().offset(-_RED_ZONE))
        top = base.offset(STACK_BYTES - CACHE_LINE)
        _call_on_other_stack(context, top, "try_task", context, task, data)
        with code.when(Context.ERROR.get(context).ne(0)):
            with code.loop() as continue_if:
                block = Context.NEXT.get(context)
                continue_if(block.ne(context))
                code.call("free_block", None, context, block)
            Context.GUARDED_SCRATCH.set(context, 0)
            system.discard_pages(base, STACK_BYTES)  # A runaway recursion has filled it.
        code.ret()

    with RUN.define(module) as code:
        context = code.parameters[0]
        code.call("run_task", None, *code.parameters)
        _empty_ring(context)  # The blocks that are left hold the results, which the caller owns.
        code.ret(Context.ERROR.get(context))


def call_on_thread_stack(context: Val, function: str, argument: Val) -> None:
    """Call back into an embedder, which may check that it is on the thread's own stack."""
    code, top = context.code, Context.THREAD_STACK.get(context)
    _call_on_other_stack(context, top, function, argument, code.null, code.null)


def _call_on_other_stack(context: Val, top: Val, function: str, *arguments: Val) -> None:
    code = context.code
    with system.switching_stacks(Context.OTHER_STACK.address(context)):
        code.call("switch_stack", None, top, code.address_of(function), *arguments)


def _empty_ring(context: Val) -> None:
    Context.PREVIOUS.set(context, context)
    Context.NEXT.set(context, context)


def _define_lifetime(module: Module) -> None:
    with NEW_CONTEXT.define(module) as code:
        start, is_refused = system.map_pages(code, MAPPED_BYTES, system.READ_AND_WRITE)
        with code.when(is_refused):
            code.ret(code.null)
        base, context = start.offset(PAGE), start.offset(_CONTEXT_OFFSET)
        guards = start, base.offset(STACK_BYTES)
        below, above = (system.protect_pages(guard, PAGE, system.NO_ACCESS) for guard in guards)
        with code.when(~(below & above)):
            system.unmap_pages(start, MAPPED_BYTES)
            code.ret(code.null)
        _empty_ring(context)
        Context.STACK_BASE.set(context, base)
        Context.STACK_LIMIT.set(context, base.offset(_STACK_MARGIN))
        system.describe_stack(Context.OTHER_STACK.address(context), base)
        Context.CALLER.set(context, context)
        code.ret(context)

    with FREE_CONTEXT.define(module) as code:
        (context,) = code.parameters
        code.call("release_spare_memory", None, context)
        system.unmap_pages(context.offset(-_CONTEXT_OFFSET), MAPPED_BYTES)
        code.ret()


def _define_switch_stack(module: Module) -> None:
    """`switch_stack(top, function, a, b, c)` calls `function(a, b, c, _)` on another stack.

    An `alloca` of just the right size, even a negative one, is the portable way to move the stack
    pointer there and back. Its address is passed on only so that LLVM does not remove it.
    """
    attributes = 'noinline "no-stack-arg-probe"'
    with module.function("switch_stack", None, [PTR] * 5, attributes=attributes) as code:
        top, function, *arguments = code.parameters
        distance = code.stack_pointer().address_bits() - top.address_bits()
        gap = code.emit(PTR, f"alloca i8, {distance}, align 16")
        code.call_pointer(function, *arguments, gap.address_bits())
        code.ret()
