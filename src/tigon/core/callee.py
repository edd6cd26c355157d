"""The interface through which tapes call and differentiate a staged function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from tigon.core.callbacks import OpCallback, Report, attributed_to, current_origin
from tigon.core.errors import Location
from tigon.core.observers import active
from tigon.core.primitive import Attrs, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor


class Callee(Protocol):
    """A function from tensors to tensors that can differentiate itself."""

    @property
    def name(self) -> str: ...

    def run(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]: ...

    def step_through(self, inputs: Sequence[Tensor], report: Report) -> Sequence[Tensor]:
        """Like `run`, but op by op as the program has them, reporting each."""

    def varying(self, active: Sequence[bool]) -> Sequence[bool]: ...

    def jvp(self, inputs: Sequence[Tensor], tangents: Derivatives) -> Derivatives: ...

    def vjp(
        self, inputs: Sequence[Tensor], cotangents: Derivatives, wanted: Sequence[bool]
    ) -> Derivatives: ...

    def has_forward_mode(self) -> bool:
        """Whether no custom gradient in it stands in the way of `jvp`."""

    def suits_forward_mode(self) -> bool:
        """Whether `jvp` is sure to give the derivative that `vjp` does."""

    def repeats(self) -> bool:
        """Whether it may run a loop or a recursion."""

    def results_fed_by(self, position: int) -> Sequence[bool]:
        """Which other results are computed from this one."""

    def vjp_to_result(self, op: Op, cotangents: Derivatives, position: int) -> Tensor:
        """The cotangent that this result gets from the other results that it feeds."""


class _Invoke(Primitive):
    """To a tape, a staged function, branch or loop is this one op."""

    def run(self, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
        if not (callbacks := active(OpCallback)):
            return _callee(attrs).run(inputs)

        def report(op: Op, location: Location | None) -> None:
            with attributed_to(current_origin()._replace(location=location)):
                for callback in reversed(callbacks):
                    callback._report(op.primitive, op.inputs, op.attrs, op.outputs)

        return _callee(attrs).step_through(inputs, report)

    def varying(self, op: Op, active: Sequence[bool]) -> Sequence[bool]:
        return _callee(op.attrs).varying(active)

    def vjp_reads(self, active: tuple[bool, ...]) -> range:
        return range(len(active))

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return _callee(op.attrs).jvp(op.inputs, tangents)

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        return _callee(op.attrs).vjp(op.inputs, cotangents, wanted)


def _callee(attrs: Attrs) -> Callee:
    callee: Callee = attrs["callee"]
    return callee


invoke_p = _Invoke("invoke", infer=lambda *_, callee: callee.result_types)
