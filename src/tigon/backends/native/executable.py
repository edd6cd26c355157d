"""Compiles a function, and passes NumPy arrays in and out of the machine code.

The entry point gets one array of words: for each argument its address and open dimensions, then
for each result either the address to store it at, or room for its address, block and dimensions.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tigon.backends.native import jit
from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import Registers, in_registers
from tigon.backends.native.codegen import emit_body
from tigon.backends.native.frame import Frame, Program
from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.host_calls import Host
from tigon.backends.native.llvm import WORD
from tigon.backends.native.process import libc, the_runtime
from tigon.backends.native.runtime import Block, Failure
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Library
from tigon.graph.verifier import verify
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


def generate(function: Function) -> Program:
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


class _Allocation:
    """Shows NumPy a result that compiled code allocated, and frees it when NumPy is done."""

    _free = libc.free  # Module globals may be gone when the last array is.

    def __init__(self, type: TensorType, words: Iterator[int]) -> None:
        data, self._allocation = next(words), next(words)
        shape = tuple(itertools.islice(words, len(type.shape)))
        self.__array_interface__ = {
            "version": 3,
            "data": (data, False),
            "shape": shape,
            "typestr": type.dtype.str,
        }

    def __del__(self) -> None:
        self._free(self._allocation)


class Executable:
    def __init__(self, function: Function) -> None:
        self._function = simplify(plan_gangs(simplify(expand_gradients(function))))
        self.library = Library(self._function)
        verify(self.library)
        program = generate(self._function)
        self._sites, self._constants = program.sites, program.constants
        self._runtime = the_runtime()
        self._host = Host(program.host_nodes)
        imports = {**self._runtime.services, "tigon_host": self._host.address}
        self._linked = jit.link(program.module, ["entry"], imports)

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        args = [np.require(arg, requirements=["C", "A"]) for arg in args]
        words: list[int] = []
        for arg, type in zip(args, self._function.param_types, strict=True):
            if not type.admits(TensorType(arg.dtype, arg.shape)):
                raise TypeError(f"expected {type}, got {TensorType(arg.dtype, arg.shape)}")
            words.append(arg.ctypes.data)
            words += [n for n, static in zip(arg.shape, type.shape, strict=True) if static is None]
        first_result, types = len(words), self._function.result_types
        small = [np.empty(t.shape, t.dtype) if in_registers(t) else None for t in types]  # type: ignore[type-var]
        for type, array in zip(types, small, strict=True):
            words += [0] * (2 + len(type.shape)) if array is None else [array.ctypes.data]
        data = (ctypes.c_int64 * len(words))(*words)
        error, *details = self._runtime.run(self._linked["entry"], ctypes.addressof(data))
        if error:
            raise self._exception(error, details)
        returned, results = iter(data[first_result:]), []
        for type, array in zip(types, small, strict=True):
            if array is not None:
                next(returned)
            results.append(np.asarray(_Allocation(type, returned)) if array is None else array)
        return results

    def _exception(self, code: int, details: Sequence[int]) -> BaseException:
        if code == Failure.OUT_OF_MEMORY:
            return MemoryError(f"{self._function.name} could not allocate an array")
        if code == Failure.HOST:
            return self._host.error(details[0])
        error, has_details, location = self._sites[code - Failure.FIRST_SITE]
        return located(type(error)(str(error).format(*details)) if has_details else error, location)
