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
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

import numpy as np

from tigon.core.claims import atomically
from tigon.core.dtypes import uint64
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.ops.random import prng
from tigon.ops.random.generator import PrivateStream, current_stream, generator, with_stream
from tigon.staging.api.members import is_in_member

R = TypeVar("R")

# Both are odd, and no small multiple of one is a multiple of the other.
_STEP_OF_A_DRAW, _STEP_OF_A_CALL = 0x9E3779B97F4A7C15, 0xD1B54A32D192ED03

_start = 0
"""The key of the global seed, or 0 if there is none."""
_states: dict[Hashable, Tensor] = {}
_calls = weakref.WeakKeyDictionary[Any, Iterator[int]]()
_current_call: ContextVar[list[Any] | None] = ContextVar("tigon.tf.call_state", default=None)
"""Holds the running call's state, an integer until an op wants it; and its global seed's key."""
_member_counter: ContextVar[Callable[[], Variable] | None] = ContextVar(
    "tigon.tf.member_counter", default=None
)


def restart(key: int) -> None:
    """Start every eager op and every function again, from the key of a new global seed."""
    global _start
    _start = key
    _states.clear()
    _calls.clear()


def _as_tensor(state: int) -> Tensor:
    return wrap(np.array(state % 2**64, uint64))


class _CallStream(PrivateStream):
    """What ops with no `seed` draw from, in a function that TensorFlow traces under a global seed.

    There it numbers them and seeds each with its number. So they start again as seeded ones do.
    """

    def __init__(self, state: int) -> None:
        self.state, self.stage_count = _as_tensor(state), 0
        outer = current_stream()
        self.eager: PrivateStream | None = outer.eager if isinstance(outer, _CallStream) else outer


def global_key() -> int:
    """That of the global seed, which a dataset's function remembers from when it was given."""
    held = _current_call.get()
    return _start if held is None else held[1]


def next_stage_key() -> int:
    """For a stage with no `seed`. Under a global one, each call of a function makes it alike."""
    if not isinstance(stream := current_stream(), _CallStream):
        return int(prng.next_key())
    stream.stage_count += 1
    return hash((global_key(), stream.stage_count)) % 2**64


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


def counter_of_call() -> Variable:
    _CallCounter.is_used = True
    if (own := _member_counter.get()) is not None:
        return own()
    return generator if is_in_member() else call_counter


def next_key_of_call() -> Tensor:
    return next_key(counter_of_call())


def as_member(state: Callable[[], Tensor], function: Callable[..., R], /, *args: Any) -> R:
    """`with_state` for a member of a batch, which may assign only to a variable of its own.

    That is made only if an op wants it, but then as if here, outside any branch or loop.
    """
    make = functools.partial(copy_context().run, lambda: Variable(state(), trainable=False))
    token = _member_counter.set(functools.cache(make))
    try:
        return function(*args)
    finally:
        _member_counter.reset(token)


def call_states(start: int, salt: int = 0) -> Iterator[int]:
    """The state for each call in turn, under the global seed whose key is `start`."""
    return itertools.count(hash((start, salt)), _STEP_OF_A_CALL)


def with_state(start: int, state: int, function: Callable[..., R], /, *args: Any) -> R:
    """Call a function with one of `call_states(start)`. Under a global seed it fixes all draws."""
    token = _current_call.set([state, start])
    try:
        if start:
            return with_stream(_CallStream(state), function, *args)
        return function(*args)
    finally:
        _current_call.reset(token)


def outside_any_call(function: Callable[..., R], /, *args: Any) -> R:
    """Call a function, whose ops draw as those of eager code do."""
    token = _current_call.set(None)
    try:
        if isinstance(stream := current_stream(), _CallStream):
            return with_stream(stream.eager, function, *args)
        return function(*args)
    finally:
        _current_call.reset(token)


def as_next_call(owner: object, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a function with the next of its `owner`'s states. Inside another call it shares that."""
    if _current_call.get() is not None:
        return function(*args, **kwargs)
    states = _calls.get(owner) or _calls.setdefault(owner, call_states(_start))
    token = _current_call.set([next(states), _start])
    try:
        return function(*args, **kwargs)
    finally:
        _current_call.reset(token)
