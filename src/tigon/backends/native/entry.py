"""The entry point of a compiled function: `void entry(context, record, unused)`.

The record has, in this order:

- for each argument, its address and then those of its dimensions that its type leaves open;
- for each result that lives in registers, the address at which to store it;
- for each other result, room for its address, its allocation and all its dimensions.

Results come in their own order, whatever their kind. The caller owns each allocation, and frees it
with `tigon_free`.
"""

from __future__ import annotations

from tigon.backends.native.codegen import emit_body
from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.abi import TASK_PARAMETERS, BlockHeader
from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import Memory, Registers, product, times
from tigon.backends.native.emit.frame import CompilationUnit, Frame
from tigon.backends.native.emit.outlining import RunTimeScalar
from tigon.backends.native.emit.records import RecordCursor
from tigon.backends.native.lower.kernels.loans import borrow_p
from tigon.backends.native.toolchain.ir_builder import PTR, U8, Module, Val
from tigon.backends.native.toolchain.target import Target
from tigon.graph.ir import Function


def generate(function: Function, target: Target, is_timed: bool = False) -> CompilationUnit:
    """The LLVM IR for a function that has been through the passes."""
    unit = CompilationUnit(Module(target), sections={} if is_timed else None)
    with unit.module.function("entry", None, TASK_PARAMETERS, exported=True) as code:
        frame, fields = Frame(unit, code), RecordCursor(code.parameters[1])
        frame.will_finish, args = any(node.primitive is borrow_p for node in function.nodes), []
        for type in function.param_types:
            address = fields.read(PTR)
            dims = [fields.read() if n is None else n for n in type.shape]
            args.append(frame.coerce(frame.borrowed(dims, type.dtype, address), type))
        for result in emit_body(frame, function, args, [False] * len(args)):
            if isinstance(result, Registers):
                store(fields.read(PTR), result.value)
                continue
            size = times(product(result.dims), result.dtype.itemsize)
            operands = map(RunTimeScalar, (result.data, result.block, size))
            outlining.call(frame, _hand_over, *operands, fields.skip(2))
            for dim in result.dims:
                fields.write(dim)
        code.ret()
    return unit


def _hand_over(frame: Frame, data: Val, block: Val, size: Val, reply: Val) -> None:
    """Give the address and the allocation of a result, copied if anything else holds it."""
    result, fields = frame.unshared(Memory((size,), U8, data, block)), RecordCursor(reply)
    fields.write(result.data)
    fields.write(BlockHeader.ALLOCATION.get(result.block))
