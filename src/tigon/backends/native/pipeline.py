"""From a traced function to a module of LLVM IR: the passes in order, and the entry point."""

from __future__ import annotations

import itertools

from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import Registers
from tigon.backends.native.codegen import emit_body
from tigon.backends.native.frame import Frame, Program
from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.layout import Block
from tigon.backends.native.llvm import WORD
from tigon.backends.native.matrix.prepacking import PackingHoister
from tigon.graph.ir import Function
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


def optimise(function: Function) -> Function:
    """The function in the form that `generate` takes."""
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
            result = frame.unshared(result)
            for word in (result.data, load(result.block, WORD, Block.ALLOCATION), *result.dims):
                store(data, word, next(positions))
        code.ret()
    return program
