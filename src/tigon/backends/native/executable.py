"""Compiles a function, and calls the machine code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from tigon.backends.native import jit
from tigon.backends.native.bridge import Bridge
from tigon.backends.native.frame import Site
from tigon.backends.native.host_calls import Host
from tigon.backends.native.pipeline import generate, optimise
from tigon.backends.native.process import the_runtime
from tigon.backends.native.runtime import Failure
from tigon.core.dtypes import Array
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Library
from tigon.graph.verifier import verify


class Executable:
    def __init__(self, function: Function) -> None:
        self._function = optimise(function)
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
