"""The counters behind random ops that are given a `seed`.

They are apart from the global generator, so such an op repeats from run to run whatever else is
drawn. As in TensorFlow, eager ops have one counter for each op, dtype and seed. A function counts
its calls, and a dataset's function its elements: the third call of each draws alike.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from tigon.core.claims import atomically
from tigon.core.dtypes import uint64
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.ops.random import prng
from tigon.staging.api.members import is_in_member

R = TypeVar("R")

# Both are odd, and no small multiple of one is a multiple of the other.
_STEP_OF_A_DRAW, _STEP_OF_A_CALL = 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03

_start = 0
"""The key of the global seed, or 0 if there is none."""
_states: dict[Hashable, Tensor] = {}
_calls = weakref.WeakKeyDictionary[Any, Iterator[int]]()
_current_call: ContextVar[list[Any] | None] = ContextVar("tigon.tf.call_state", default=None)
"""Holds the running call's state: an integer, until an op wants it."""
_member_counter: ContextVar[Variable | None] = ContextVar("tigon.tf.member_counter", default=None)


def restart(key: int) -> None:
    """Start every eager op and every function again, from the key of a new global seed."""
    global _start
    _start = key
    _states.clear()
    _calls.clear()


def global_key() -> int:
    return _start


def _as_tensor(state: int) -> Tensor:
    return wrap(np.array(state % 2**64, uint64))


class Counter(Variable):
    """A variable, so that staged code can draw. `restart` resets it without knowing of it."""

    __slots__ = ("_kind",)

    def __init__(self, kind: Hashable) -> None:
        self.trainable, self.name, self._kind = False, "seeded", kind

    @property
    def type(self) -> TensorType:
        return TensorType(uint64, ())

    @property
    def _value(self) -> Tensor:
        return _states.setdefault(self._kind, _as_tensor(_start))

    @_value.setter
    def _value(self, state: Tensor) -> None:
        _states[self._kind] = state


class _CallCounter(Counter):
    """Each call has a state of its own, so one trace serves calls in several threads."""

    __slots__ = ()
    _is_shared = False
    is_used = False
    """Until some function has a seeded op, the quickest calls need no state."""

    @property
    def _value(self) -> Tensor:
        if (held := _current_call.get()) is None:
            return _states.setdefault(self._kind, _as_tensor(_start))
        if isinstance(held[0], int):
            held[0] = _as_tensor(held[0])
        state: Tensor = held[0]
        return state

    @_value.setter
    def _value(self, state: Tensor) -> None:
        if (held := _current_call.get()) is None:
            _states[self._kind] = state
        else:
            held[0] = state


eager_counter = functools.cache(Counter)
call_counter = _CallCounter("call")


def next_key(counter: Variable) -> Tensor:
    if isinstance(counter, Counter) and is_in_member():
        return prng.next_key()  # The one outer state that a batch shares out among its members.
    return atomically(_advance, Variable._to_claim, counter)


def _advance(counter: Variable) -> Tensor:
    state = counter.value()
    counter.assign(state + _STEP_OF_A_DRAW)
    return state


def next_key_of_call() -> Tensor:
    _CallCounter.is_used = True
    own = _member_counter.get()
    return next_key(call_counter if own is None else own)


def as_member(state: Tensor, function: Callable[..., R], /, *args: Any) -> R:
    """`with_state` for a member of a batch, which may assign only to a variable of its own."""
    token = _member_counter.set(Variable(state, trainable=False))
    try:
        return function(*args)
    finally:
        _member_counter.reset(token)


def call_states(salt: int = 0) -> Iterator[int]:
    """The state for each call in turn. Those of one `salt` are alike."""
    return itertools.count(hash((_start, salt)), _STEP_OF_A_CALL)


def with_state(state: int | None, function: Callable[..., R], /, *args: Any) -> R:
    """Call a function with one of `call_states`, or with None as if outside any call."""
    token = _current_call.set(None if state is None else [state])
    try:
        return function(*args)
    finally:
        _current_call.reset(token)


def as_next_call(owner: object, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a function with the next of its `owner`'s states. Inside another call it shares that."""
    if _current_call.get() is not None:
        return function(*args, **kwargs)
    token = _current_call.set([next(_calls.get(owner) or _calls.setdefault(owner, call_states()))])
    try:
        return function(*args, **kwargs)
    finally:
        _current_call.reset(token)
