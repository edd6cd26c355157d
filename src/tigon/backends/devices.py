"""What runs IR functions, here or elsewhere, and single ops as functions of one node."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from tigon.backends import Executable, compile_function
from tigon.core import devices
from tigon.core.dispatch import apply
from tigon.core.dtypes import Array
from tigon.core.errors import StagingError
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor, computed_on
from tigon.core.types import TensorType
from tigon.graph.builder import build, derived_from
from tigon.graph.ir import Function, Node
from tigon.ops.base.elementwise import identity_p
from tigon.transforms.replay import transforming

T = TypeVar("T")
Arrays: TypeAlias = Sequence[Array]

AS_WRITTEN = "as written"
"""In place of a back end's name: run each op in turn on NumPy, with nothing optimised."""


def derive(function: Function, key: Any, make: Callable[[], T]) -> T:
    """What `make` gives, made once for this function."""
    if key not in function.derived:
        with transforming:
            if key not in function.derived:
                function.derived[key] = make()
    made: T = function.derived[key]
    return made


def compiled_here(function: Function, backend: str) -> Executable:
    return derive(function, ("executable", backend), lambda: compile_function(function, backend))


def run_here(function: Function, args: Arrays, backend: str) -> Arrays:
    if backend == AS_WRITTEN:
        from tigon.backends.interpreter import step_through

        return step_through(function, args, lambda op, location: None)
    return compiled_here(function, backend)(args)


class Device:
    """Runs functions. Their arguments and results are in this process's memory."""

    name: str

    def run(self, function: Function, args: Arrays, backend: str) -> Arrays:
        raise NotImplementedError

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        types = tuple(x.type for x in inputs)
        if primitive.numpy is None or primitive.foreign or not primitive.infer(types, attrs):
            return primitive.run(inputs, attrs)  # Python code, or a callee that places itself.
        if primitive is identity_p:  # As for each read of a variable.
            return [computed_on(self.name, inputs[0]._buffer)]
        try:
            function = _single_op(primitive, types, tuple(attrs.items()))
        except TypeError:  # An attribute cannot be hashed.
            function = _single_op.__wrapped__(primitive, types, attrs)
        try:
            results = self.run(function, [x._buffer for x in inputs], AS_WRITTEN)
        except StagingError:  # XLA cannot give a result whose shape depends on values.
            return primitive.run(inputs, attrs)
        return [computed_on(self.name, y) for y in results]


@functools.lru_cache(maxsize=1024)
def _single_op(primitive: Primitive, types: Sequence[TensorType], attrs: Any) -> Function:
    with derived_from(Node(primitive, (), {}, (), None)):  # It serves every line.
        return build(primitive.name, types, lambda *args: apply(primitive, args, dict(attrs)))


@functools.cache
def _xla_devices() -> Mapping[str, Device]:
    if importlib.util.find_spec("jax") is None:
        return {}
    from tigon.backends.xla.devices import found_by_jax

    return {device.name: device for device in found_by_jax()}


devices.sources.append(_xla_devices)
