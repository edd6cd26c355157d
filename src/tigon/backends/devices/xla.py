"""The devices that JAX finds, under TensorFlow's names for them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax

from tigon.backends.devices.device import FunctionDevice
from tigon.backends.devices.local import derive
from tigon.backends.interface import Arrays
from tigon.backends.member_errors import MemberNamingExecutable, has_batch
from tigon.backends.optimism import optimistically
from tigon.backends.xla.executable import Executable
from tigon.graph.ir import Function


class XlaDevice(FunctionDevice):
    def __init__(self, name: str, device: Any) -> None:
        self.name, self._device = name, device

    def run(self, function: Function, args: Arrays, backend: str) -> Arrays:
        return derive(function, ("xla", self.name), lambda: self._compile(function))(args)

    def _compile(self, function: Function) -> Callable[[Arrays], Arrays]:
        compiled = optimistically(function, lambda: Executable(function, self._device))
        if not has_batch(function):
            return compiled
        from tigon.backends.native.executable import Executable as NativeExecutable

        return MemberNamingExecutable(compiled, function, NativeExecutable)


def found_by_jax() -> list[XlaDevice]:
    found = []
    for platform in dict.fromkeys([jax.default_backend(), "cpu"]):
        kind = "XLA_CPU" if platform == "cpu" else platform.upper()
        try:
            devices = jax.local_devices(backend=platform)
        except RuntimeError:  # `JAX_PLATFORMS` leaves the CPU out.
            continue
        found += [XlaDevice(f"{kind}:{number}", device) for number, device in enumerate(devices)]
    return found
