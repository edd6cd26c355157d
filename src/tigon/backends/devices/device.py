"""A device that runs IR functions, and runs an eager op as a function of one node."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tigon.backends.devices.local import AS_WRITTEN
from tigon.backends.interface import Arrays
from tigon.core.dispatch import apply
from tigon.core.errors import StagingError
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor, computed_on
from tigon.core.types import TensorType
from tigon.graph.builder import build, derived_from
from tigon.graph.ir import Function, Node
from tigon.ops.base.elementwise import identity_p


class FunctionDevice:
    """Runs functions. Their arguments and results are in this process's memory."""

    name: str

    def run(self, function: Function, args: Arrays, backend: str) -> Arrays:
        raise NotImplementedError

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        """Run one eager op here. One that this device cannot run stays on the CPU."""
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
    with derived_from(Node(primitive, (), {}, (), None)):  # No line: all callers share it.
        return build(primitive.name, types, lambda *args: apply(primitive, args, dict(attrs)))
