"""Tensors on their way into a function, out of a branch, or round a loop."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tigon.backends.native.emit.arrays import NativeArray, from_parts, part_types, parts_of
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.toolchain.ir_builder import Local, Val
from tigon.core.types import TensorType


def flatten(frame: Frame, arrays: Sequence[NativeArray], types: Sequence[TensorType]) -> list[Val]:
    pairs = zip(arrays, types, strict=True)
    return [part for x, type in pairs for part in parts_of(frame.code, frame.coerce(x, type), type)]


def unflatten(parts: Sequence[Val], types: Sequence[TensorType]) -> list[NativeArray]:
    remaining = iter(parts)
    return [from_parts(type, remaining) for type in types]


class CarriedArrays:
    """Locals for the tensors that meet at the end of a branch or the head of a loop.

    Those that are updated in place need none. They are given, by position, as `fixed`.
    """

    def __init__(
        self, frame: Frame, types: Sequence[TensorType], fixed: Mapping[int, NativeArray]
    ) -> None:
        self._frame, self._fixed, self._count = frame, fixed, len(types)
        self._types = [type for n, type in enumerate(types) if n not in fixed]
        self._locals = [Local(frame.code, part) for t in self._types for part in part_types(t)]

    def get(self) -> list[NativeArray]:
        others = iter(unflatten([local.get() for local in self._locals], self._types))
        return [self._fixed[n] if n in self._fixed else next(others) for n in range(self._count)]

    def set(self, arrays: Sequence[NativeArray]) -> None:
        others = [array for n, array in enumerate(arrays) if n not in self._fixed]
        parts = flatten(self._frame, others, self._types)
        for local, part in zip(self._locals, parts, strict=True):
            local.set(part)
