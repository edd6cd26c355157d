"""The ops with which `profiling.py` brackets a node."""

from __future__ import annotations

from collections.abc import Callable

from tigon.backends.native.emit import timers
from tigon.backends.native.emit.arrays import NativeArray, Registers
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.lower.kernels.private import PrivatePrimitive
from tigon.core.dtypes import int64
from tigon.core.primitive import Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node

begin_section_p = PrivatePrimitive("begin_section", infer=lambda *, section: TensorType(int64))
end_section_p = PrivatePrimitive("end_section", infer=lambda begun: ())


def _begin(frame: Frame, node: Node) -> NativeArray:
    assert frame.unit.sections is not None
    return Registers((), timers.begin(frame.context, frame.unit.sections, node.attrs["section"]))


def _end(frame: Frame, node: Node, outer: Registers) -> None:
    timers.resume(frame.context, outer.value)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    begin_section_p: _begin,
    end_section_p: _end,
}
