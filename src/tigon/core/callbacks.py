"""Callbacks that see each op after it has run, and what they can learn of where it came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Self, TypeAlias

from tigon.core.dispatch import EAGER, Handler, handled_by
from tigon.core.errors import Location, user_location
from tigon.core.observers import Instrument
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import Tensor

Callback: TypeAlias = Callable[[str, list[Tensor], dict[str, Any], list[Tensor]], object]
Report: TypeAlias = Callable[[Op, Location | None], None]
"""Called with each op of a staged function, and the line that it came from."""


class Provenance(NamedTuple):
    """The user's line behind an op that runs later, in a backward pass or a staged function."""

    location: Location | None
    gradient_of: str | None = None


_origin: ContextVar[Provenance | None] = ContextVar("tigon.origin", default=None)
open_callbacks: list[OpCallback] = []
"""The callbacks that are active in any thread. While there is none, tapes note no lines."""


@contextmanager
def attributed_to(origin: Provenance) -> Iterator[None]:
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


def current_origin() -> Provenance:
    return _origin.get() or Provenance(user_location())


class OpCallback(Instrument):
    """What `op_callback` returns."""

    def __init__(self, callback: Callback, name: str) -> None:
        super().__init__()
        self._callback, self._name = callback, name

    def __enter__(self) -> Self:
        super().__enter__()
        open_callbacks.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        open_callbacks.remove(self)
        super().__exit__(*exception)

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        outputs = outer.apply(primitive, inputs, attrs)
        if "callee" not in attrs:  # A staged function reports the ops inside it instead.
            self._report(primitive, inputs, attrs, outputs)
        return outputs

    def _report(
        self,
        primitive: Primitive,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        outputs: Sequence[Tensor],
    ) -> None:
        with handled_by(EAGER):
            self._callback(primitive.name, list(inputs), dict(attrs), list(outputs))


def op_callback(fn: Callback) -> OpCallback:
    """In this `with` block, call `fn(name, inputs, attrs, outputs)` after each op has run.

    That includes the ops of derivatives, and those inside staged functions, which then run op by
    op on NumPy and one member of a batch at a time. What `fn` returns is ignored, what it raises
    stops the program at that op, and no callback or tape sees the ops that it runs itself.
    """
    if not callable(fn):
        raise TypeError(f"op_callback: expected a function, got {type(fn).__name__}")
    return OpCallback(fn, "op_callback")
