"""A run of a tape's ops whose values have been dropped, to be computed again when they are needed.

Only ops that have a derivative are on a tape. So a random draw or a mask is kept, as an input.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tigon.core.callee import invoke_p
from tigon.core.devices import placed
from tigon.core.dispatch import chain, handled_by
from tigon.core.placement import Placement
from tigon.core.primitive import Op
from tigon.core.shape_only import ShapeOnly
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.base.custom_gradient import custom_p

Numbers: TypeAlias = Sequence[int | None]
"""None stands for a value that is not tracked."""

Apart: TypeAlias = Callable[
    [Callable[[], Sequence[Tensor]], Sequence[TensorType]], Sequence[Tensor]
]
"""In a trace, computes values of these types so that they are not merged with the first ones."""


class _Dropped(ShapeOnly):
    __slots__ = ("number",)

    def __init__(self, type: TensorType, number: int) -> None:
        super().__init__(type)
        self.number = number


class Forgotten:
    def __init__(self, apart: Apart | None) -> None:
        self._apart = apart
        self._ops: list[tuple[Op, Placement]] = []
        self._dropped: dict[int | None, _Dropped] = {}

    def add(self, op: Op, inputs: Numbers, outputs: Numbers, where: Placement) -> Op:
        """The op without the values that can be computed again.

        It keeps its results if it may have effects, or is the user's.
        """
        primitive = op.primitive
        is_repeatable = not (primitive.foreign or primitive in (invoke_p, custom_p))
        if is_repeatable := is_repeatable and None not in outputs:
            for y, number in zip(op.outputs, outputs, strict=True):
                assert number is not None
                self._dropped[number] = _Dropped(y.type, number)
        bare = op._replace(
            inputs=list(map(self._dropped.get, inputs, op.inputs)),
            outputs=list(map(self._dropped.get, outputs, op.outputs)),
        )
        if is_repeatable:
            self._ops.append((bare, where))
        return bare

    def recompute(self) -> dict[int, Tensor]:
        """The dropped values, by their numbers. No watcher sees the ops."""
        dropped = list(self._dropped.values())

        def compute() -> Sequence[Tensor]:
            values: dict[int, Tensor] = {}
            for op, where in self._ops:
                with placed(where):
                    outputs = chain.get().apply(op.primitive, _known(op.inputs, values), op.attrs)
                values.update(zip([y.number for y in op.outputs], outputs, strict=True))  # type: ignore[attr-defined]
            return _known(dropped, values)

        with handled_by(chain.get().base):
            found = self._apart(compute, [x.type for x in dropped]) if self._apart else compute()
        return {x.number: value for x, value in zip(dropped, found, strict=True)}


def _known(tensors: Sequence[Tensor], values: dict[int, Tensor]) -> list[Tensor]:
    return [values[x.number] if type(x) is _Dropped else x for x in tensors]


def restored(op: Op, values: dict[int, Tensor]) -> Op:
    """An op that `add` gave, with the values that `recompute` gave."""
    return op._replace(inputs=_known(op.inputs, values), outputs=_known(op.outputs, values))
