"""From a traced function to a module of LLVM IR: the passes in order, and the entry point."""

from __future__ import annotations

import itertools

from tigon.backends.native.codegen import emit_body
from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.abi import Block
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Memory, Registers, product, times
from tigon.backends.native.emit.frame import Frame, Program
from tigon.backends.native.emit.outlining import Parameter
from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.lower.matrix.prepacking import PackingHoister
from tigon.backends.native.toolchain.ir_builder import U8, WORD, Val
from tigon.graph.ir import Function
from tigon.transforms.batching.empty_batches import with_shapes_when_empty
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


def optimise(function: Function) -> Function:
    """The function in the form that `generate` takes."""
    function = with_shapes_when_empty(function)
    return PackingHoister().run(simplify(plan_gangs(simplify(expand_gradients(function)))))


def generate(function: Function) -> Program:
    """The entry point takes its arguments as `bridge` describes."""
    program = Program()
    with program.module.function("entry", None, [WORD] * 3, exported=True) as code:
        frame, data, positions = Frame(program, code), code.parameters[1], itertools.count()
        args = []
        for type in function.param_types:
            address = load(data, WORD, next(positions))
            dims = [load(data, WORD, next(positions)) if n is None else n for n in type.shape]
            args.append(frame.settle(frame.borrowed(dims, type.dtype, address), type))
        for result in emit_body(frame, function, args, [False] * len(args)):
            if isinstance(result, Registers):
                store(load(data, WORD, next(positions)), result.value)
                continue
            reply = data + 8 * next(positions)
            size = times(product(result.dims), result.dtype.itemsize)
            outlining.call(
                frame, _hand_over, *map(Parameter, (result.data, result.block, size)), reply
            )
            next(positions)
            for dim in result.dims:
                store(data, dim, next(positions))
        code.ret()
    return program


def _hand_over(frame: Frame, data: Val, block: Val, size: Val, reply: Val) -> None:
    """Give the address and the allocation of a result that nothing else holds."""
    result = frame.unshared(Memory((size,), U8, data, block))
    store(reply, result.data)
    store(reply, load(result.block, WORD, Block.ALLOCATION), 1)
