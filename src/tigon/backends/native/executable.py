"""Compiles a function, and calls the machine code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from types import MappingProxyType

import numpy as np

from tigon.backends.interface import check_arguments
from tigon.backends.native.emit.abi import CHECKED_SIDE, Failure
from tigon.backends.native.emit.constants import BoundConstants
from tigon.backends.native.emit.frame import ErrorSite
from tigon.backends.native.function_cache import FunctionEntry, Metadata
from tigon.backends.native.runtime.python import host_calls, numpy_code
from tigon.backends.native.runtime.python.bridge import Bridge
from tigon.backends.native.runtime.python.process import begin_runtime
from tigon.backends.native.timed_calls import call_with_timers
from tigon.backends.native.toolchain import jit, linker
from tigon.backends.native.toolchain.target import Target, host_target
from tigon.backends.native.undo_logs import call_with_loans
from tigon.backends.optimism import is_optimistic
from tigon.core import subnormals
from tigon.core.collector import rare_collections
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.graph.ir import Function, Library

if CHECKED_SIDE:
    from tigon.backends.native.runtime import guarded_scratch
    from tigon.backends.native.runtime.python import guarded_arrays

_NONE: Mapping[int, int] = MappingProxyType({})


class Executable:
    """A function as machine code in this process. `backends.interface` says how it is called."""

    def __init__(
        self,
        function: Function,
        target: Target | None = None,
        lent: Mapping[int, int] = _NONE,
        is_timed: bool = False,
    ) -> None:
        """The target is this CPU, unless another is given whose code this one can run.

        The arguments that are `lent` may be updated in place, as `lending.py` describes. Code that
        `is_timed` reports to the profiles around each call.
        """
        self._function, self._target, self._lent = function, target or host_target(), lent
        with rare_collections():
            wait_for_runtime = begin_runtime()
            try:
                objects, metadata = _compiled(function, self._target, lent, is_timed)
            finally:
                self._runtime = wait_for_runtime()
        constants = metadata.constants
        if CHECKED_SIDE:
            constants = list(map(guarded_arrays.guarded_copy, constants))
        self._constants = BoundConstants(constants)
        self._host = partial(host_calls.serve, metadata.host_nodes)
        self.host_calls = sorted({f"{n.primitive} at {n.location}" for n in metadata.host_nodes})
        imports = {host_calls.SERVER: id(self._host), **self._constants.imports}
        imports |= {symbol: numpy_code.address(symbol) for symbol in metadata.numpy_symbols}
        self._linked = linker.load(objects.files, ["entry"], self._runtime.services | imports)
        types = metadata.param_types, metadata.result_types
        self._bridge = Bridge(self._runtime.bridge, self._linked["entry"], *types)
        explain = partial(_exception, function.name, metadata.sites)
        call = self._bridge.call
        if subnormals.are_flushed:
            call = partial(subnormals.flushing, call)
        if CHECKED_SIDE:
            call = guarded_arrays.with_guarded_arguments(call, lent)
        if is_timed:
            call = partial(call_with_timers, call, metadata.sections)
        self.try_call = partial(self._runtime.run, call, explain)

    @cached_property
    def library(self) -> Library:
        """Made on demand, since code from the cache has skipped the passes."""
        from tigon.backends.native.pipeline import pipeline_for

        return Library(
            pipeline_for(self._target, is_optimistic(self._function)).run(self._function)
        )

    def __call__(self, args: Sequence[Array]) -> Sequence[Array]:
        return call_with_loans(self._call, args, self._lent) if self._lent else self._call(args)

    def _call(self, args: Sequence[Array]) -> Sequence[Array]:
        results: Sequence[Array] = self.try_call(tuple(args))
        if results is not NotImplemented:
            return results
        types = self._function.param_types
        check_arguments(args[: len(types)] if self._lent else args, types)
        # The bridge takes only plain, contiguous and aligned arrays, with its own dtype objects.
        arrays = [np.require(arg, requirements=["C", "ALIGNED", "ENSUREARRAY"]) for arg in args]
        pairs = zip(arrays, self._bridge.dtypes, strict=False)
        return list(self.try_call(tuple(array.view(dtype) for array, dtype in pairs)))


def _compiled(
    function: Function, target: Target, lent: Mapping[int, int], is_timed: bool
) -> tuple[jit.ObjectCode, Metadata]:
    """From the cache, or else through the passes, code generation and LLVM."""
    cache_entry = FunctionEntry(function, target, (lent, is_timed))
    if cached := cache_entry.read():
        return cached
    # These are large, and unused on a cache hit.
    from tigon.backends.native import entry, lending, pipeline, sections

    passes = pipeline.pipeline_for(target, is_optimistic(function))
    function = passes.run(lending.with_loans(function, lent) if lent else function)
    unit = entry.generate(
        sections.with_sections(function) if is_timed else function, target, is_timed
    )
    types = function.param_types, function.result_types
    symbols = numpy_code.symbols_among(unit.module.declared)
    metadata = Metadata(
        *types,
        unit.sites,
        unit.host_nodes,
        unit.constants.arrays,
        symbols,
        [*(unit.sections or ())],
    )
    module = guarded_scratch.WithGuardedScratch(unit.module) if CHECKED_SIDE else unit.module
    objects = jit.begin(module)()
    cache_entry.write(objects, metadata)
    return objects, metadata


def _exception(
    name: str, sites: Sequence[ErrorSite], code: int, details: Sequence[int]
) -> BaseException:
    """The exception that an error code stands for."""
    if code == Failure.OUT_OF_MEMORY:
        return MemoryError(f"{name} could not allocate an array")
    error, has_details, location = sites[code - Failure.FIRST_SITE]
    return located(type(error)(str(error).format(*details)) if has_details else error, location)
