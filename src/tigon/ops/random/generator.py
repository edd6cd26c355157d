"""The global generator's state: a variable from which no two threads or processes draw alike."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from threading import get_ident
from typing import Any, TypeVar

import numpy as np

from tigon.core.dtypes import uint64
from tigon.core.locks import on_fork
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable

R = TypeVar("R")

_private: ContextVar[PrivateStream | None] = ContextVar("tigon.private_stream", default=None)
_branches = itertools.count()


def _branch(state: Tensor, number: int) -> Tensor:
    """A state that is far from this one, and from its other branches."""
    return wrap(np.array(hash((state.item(), number)) % 2**64, uint64))


class PrivateStream:
    """A state that stands in for the global one, so that draws in other threads repeat."""

    def __init__(self, key: Tensor, number: int = -1) -> None:
        self.state = _branch(key, number)

    def run(self, function: Callable[..., R], /, *args: Any) -> R:
        """Call a function, whose draws come from this stream."""
        return with_stream(self, function, *args)

    def branches(self) -> Iterator[PrivateStream]:
        """Streams that are independent of this one, and of each other."""
        return map(PrivateStream, itertools.repeat(self.state), itertools.count())


current_stream = _private.get


def with_stream(stream: PrivateStream | None, function: Callable[..., R], /, *args: Any) -> R:
    """Call a function, whose draws come from this stream, or with None from the global state."""
    token = _private.set(stream)
    try:
        return function(*args)
    finally:
        _private.reset(token)


class _Generator(Variable):
    """A variable that gives each thread a state of its own, without a lock.

    A draw reads the state and assigns the next one, and a whole staged call may run in between.
    Two threads that read the same state would draw the same numbers. So the first thread to read a
    state claims it, and any other is given a branch of it.
    """

    __slots__ = ("_held", "_next_fork")
    _is_shared = False

    def __init__(self) -> None:
        self.trainable, self.name = False, "generator"
        self._value = wrap(np.array(int.from_bytes(os.urandom(8)), uint64))

    @property
    def type(self) -> TensorType:
        return self._held[0].type

    @property
    def _value(self) -> Tensor:
        if (stream := _private.get()) is not None:
            return stream.state
        (state, claim), reader = self._held, get_ident()
        if claim.setdefault("reader", reader) == reader:
            return state
        return _branch(state, next(_branches))

    @_value.setter
    def _value(self, state: Tensor) -> None:
        if (stream := _private.get()) is not None:
            stream.state = state
        else:
            self._held: tuple[Tensor, dict[str, int]] = state, {}

    def before_fork(self) -> None:
        self._next_fork = next(_branches)

    def in_child(self) -> None:
        self._value = _branch(self._held[0], self._next_fork)


generator = _Generator()
on_fork(before=generator.before_fork, after_in_child=generator.in_child)
