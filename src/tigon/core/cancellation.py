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
        self._callbacks: list[Callable[[], None]] = []

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called. That is never undone."""
        return self._cancelled

    def cancel(self) -> None:
        """Stop what runs under this token, without waiting. Any thread may call this."""
        self._cancelled = True
        for callback in self._callbacks.copy():
            callback()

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
def on_cancel(tokens: Sequence[CancellationToken], callback: Callable[[], None]) -> Iterator[None]:
    """Have `callback` called if a token is cancelled, in the block or perhaps just after it."""
    for token in tokens:
        token._callbacks.append(callback)
    try:
        raise_if_cancelled(tokens)  # After registering, so that no cancellation is missed.
        yield
    finally:
        for token in tokens:
            token._callbacks.remove(callback)
