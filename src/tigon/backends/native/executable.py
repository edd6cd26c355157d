"""Compiles a function, and calls the machine code."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from tigon.backends.native import jit
from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import Registers
from tigon.backends.native.bridge import Bridge
from tigon.backends.native.codegen import emit_body
from tigon.backends.native.frame import Frame, Program, Site
from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.host_calls import Host
from tigon.backends.native.llvm import WORD
from tigon.backends.native.process import the_runtime
from tigon.backends.native.runtime import Block, Failure
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Library
from tigon.graph.verifier import verify
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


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


class Executable:
    def __init__(self, function: Function) -> None:
        self._function = simplify(plan_gangs(simplify(expand_gradients(function))))
        self.library = Library(self._function)
        verify(self.library)
        program = generate(self._function)
        self._constants = program.constants  # The code holds their addresses.
        self._runtime = the_runtime()
        self._host = Host(program.host_nodes)
        self.host_calls = sorted({f"{n.primitive} at {n.location}" for n in program.host_nodes})
        imports = {**self._runtime.services, "tigon_host": self._host.address}
        self._linked = jit.link(program.module, ["entry"], imports)
        types = self._function.param_types, self._function.result_types
        self._bridge = Bridge(self._runtime.bridge, self._linked["entry"], *types)
        explain = partial(_exception, self._function.name, program.sites, self._host)
        self.try_call = partial(self._runtime.run, self._bridge.call, explain)

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        results: Sequence[Array] = self.try_call(tuple(args))
        if results is not NotImplemented:
            return results
        for arg, type in zip(args, self._function.param_types, strict=True):
            if not type.admits(TensorType(arg.dtype, arg.shape)):
                raise TypeError(f"expected {type}, got {TensorType(arg.dtype, arg.shape)}")
        pairs = zip(args, self._bridge.dtypes, strict=False)
        return list(
            self.try_call(tuple(np.require(x, None, ["C", "A", "E"]).view(t) for x, t in pairs))
        )


def _exception(
    name: str, sites: Sequence[Site], host: Host, code: int, details: Sequence[int]
) -> BaseException:
    if code == Failure.OUT_OF_MEMORY:
        return MemoryError(f"{name} could not allocate an array")
    if code == Failure.HOST:
        return host.error(details[0])
    error, has_details, location = sites[code - Failure.FIRST_SITE]
    return located(type(error)(str(error).format(*details)) if has_details else error, location)
