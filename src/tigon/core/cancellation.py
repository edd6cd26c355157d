"""Stopping a running call from another thread."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tigon.core.dispatch import Handler
from tigon.core.observers import Instrument
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor


class CancelledError(Exception):
    """The call ran under a `CancellationToken`, and that was cancelled."""

    def __init__(self, message: str = "the call was cancelled") -> None:
        super().__init__(message)


class CancellationToken(Instrument):
    """Once `cancel` is called, whatever runs in a `with token:` block raises `CancelledError`.

    Eager code stops at its next op, and a staged call as it runs, on all its threads, with none of
    its assignments made. Many threads may be in one token's block at a time.
    """

    _name = "CancellationToken"

    def __init__(self) -> None:
        super().__init__()
        self._cancelled = False
        self._alarms: list[Callable[[], None]] = []

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called. That is never undone."""
        return self._cancelled

    def cancel(self) -> None:
        """Stop what runs under this token, without waiting. Any thread may call this."""
        self._cancelled = True
        for alarm in self._alarms.copy():
            alarm()

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if self._cancelled:
            raise CancelledError
        return outer.apply(primitive, inputs, attrs)


def raise_if_cancelled(tokens: Sequence[CancellationToken]) -> None:
    for token in tokens:
        if token.cancelled:
            raise CancelledError


@contextmanager
def on_cancel(tokens: Sequence[CancellationToken], alarm: Callable[[], None]) -> Iterator[None]:
    """Have `alarm` called if a token is cancelled. It may be called just after the block, too."""
    for token in tokens:
        token._alarms.append(alarm)
    try:
        raise_if_cancelled(tokens)  # Only now, so that no cancellation falls in between.
        yield
    finally:
        for token in tokens:
            token._alarms.remove(alarm)
