"""Compiles a function, and calls the machine code."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from tigon.backends.native.emit.abi import CHECKED_SIDE, Failure
from tigon.backends.native.emit.constants import BoundConstants
from tigon.backends.native.emit.frame import Site
from tigon.backends.native.function_cache import Entry, Tables
from tigon.backends.native.runtime.python import host_calls
from tigon.backends.native.runtime.python.bridge import Bridge
from tigon.backends.native.runtime.python.process import begin_runtime
from tigon.backends.native.toolchain import jit, linker
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Library
from tigon.graph.verifier import verify

if CHECKED_SIDE:
    from tigon.backends.native.runtime import guarded_allocator


class Executable:
    def __init__(self, function: Function) -> None:
        self._function = function
        with _collector_paused():
            wait_for_runtime = begin_runtime()
            try:
                objects, tables = _compiled(function)
            finally:
                self._runtime = wait_for_runtime()
        constants = tables.constants
        if CHECKED_SIDE:
            constants = list(map(guarded_allocator.guarded_copy, constants))
        self._constants = BoundConstants(constants)
        self._host = partial(host_calls.serve, tables.host_nodes)
        self.host_calls = sorted({f"{n.primitive} at {n.location}" for n in tables.host_nodes})
        imports = {"tigon_host": id(self._host), **self._constants.imports}
        self._linked = linker.load(objects.files, ["entry"], self._runtime.services | imports)
        types = tables.param_types, tables.result_types
        self._bridge = Bridge(self._runtime.bridge, self._linked["entry"], *types)
        explain = partial(_exception, function.name, tables.sites)
        call = self._bridge.call
        if CHECKED_SIDE:
            call = guarded_allocator.with_guarded_arguments(call)
        self.try_call = partial(self._runtime.run, call, explain)

    @cached_property
    def library(self) -> Library:
        """Made on demand, since code from the cache has skipped the passes."""
        from tigon.backends.native.pipeline import optimise

        return Library(optimise(self._function))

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


def _compiled(function: Function) -> tuple[jit.Objects, Tables]:
    entry = Entry(function)
    if cached := entry.read():
        return cached
    from tigon.backends.native import pipeline  # Large, and of no use while the cache answers.

    function = pipeline.optimise(function)
    verify(Library(function))
    program = pipeline.generate(function)
    types = function.param_types, function.result_types
    tables = Tables(*types, program.sites, program.host_nodes, program.constants.arrays)
    module = (
        guarded_allocator.WithGuardedScratch(program.module) if CHECKED_SIDE else program.module
    )
    objects = jit.begin(module)()
    entry.write(objects, tables)
    return objects, tables


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The passes make many objects, and visiting them again and again took up to half the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _exception(
    name: str, sites: Sequence[Site], code: int, details: Sequence[int]
) -> BaseException:
    if code == Failure.OUT_OF_MEMORY:
        return MemoryError(f"{name} could not allocate an array")
    error, has_details, location = sites[code - Failure.FIRST_SITE]
    return located(type(error)(str(error).format(*details)) if has_details else error, location)
