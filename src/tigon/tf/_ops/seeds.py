"""The keys of random ops that are given a `seed`.

In a TensorFlow graph each random op has a counter of its own, so two ops with one seed draw alike
in every call: that keeps an image with its mask. Here a call of a function, an element of a dataset
or a trip of a loop is a *pass*. Its seeded ops share one key, which the first of them takes from
the call's counter. Outside any pass each op takes its own, as in eager TensorFlow.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Hashable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import tigon as tg
from tigon.core.dispatch import Handler, chain, handled_by, is_staging
from tigon.core.tensor import ArrayMethods, Tensor, row_hooks
from tigon.core.variable import Variable
from tigon.staging.control.branches import if_
from tigon.staging.control.loops import trip_runners
from tigon.staging.trace.regions import Region
from tigon.tf._ops.conversion import convert_to_tensor
from tigon.tf._ops.seed_counters import (
    as_member,
    call_states,
    counter_of_call,
    eager_counter,
    global_key,
    next_key,
    next_key_of_call,
    outside_any_call,
    with_state,
)

R = TypeVar("R")


class _BranchKey:
    """A key that is first wanted in a staged branch. Variables carry it out, on those paths."""

    def __init__(self, owner: Handler) -> None:
        with handled_by(owner):
            self._key = Variable(0, tg.uint64, trainable=False)
            self._is_taken = Variable(False, trainable=False)

    def get(self) -> Tensor:
        key: Tensor = if_(self._is_taken.value(), self._key.value, next_key_of_call)
        self._key.assign(key)
        self._is_taken.assign(True)
        return key

    def peek(self, counter: Variable) -> Tensor:
        """What `get` will give."""
        return tg.where(self._is_taken, self._key, counter)


@dataclass
class _Pass:
    keys: dict[Handler, Tensor | _BranchKey] = field(default_factory=dict)
    """A staged loop's body has a handler of its own, and so takes a new key on each trip."""
    draws: int = 0
    draws_before_trip: dict[int, int] = field(default_factory=dict)
    """By the `id` of each tensor that a loop runs over."""


_pass: ContextVar[_Pass | None] = ContextVar("tigon.tf.seeds", default=None)


class Key(NamedTuple):
    """In place of a seed: draw from this key alone."""

    key: Tensor


Seed: TypeAlias = int | Key | None


def key_from(seed: Any) -> Key:
    """The key for a stateless seed."""
    if (pair := convert_to_tensor(seed))._shape != (2,):
        raise ValueError(f"a stateless seed is two integers, got {pair.type}")
    return Key(tg.random.fold_in(tg.random.key(pair[0]), pair[1]))


def key_for(seed: Seed, *kind: Hashable) -> Tensor | None:
    """The key for one draw. None stands for the next of the global generator.

    `kind` is the op and its dtype. Eagerly, only draws of one kind follow on from each other.
    """
    if seed is None or isinstance(seed, Key):
        return seed and seed.key
    if (current := _pass.get()) is None:
        number = seed if isinstance(seed, numbers.Integral) else None
        return tg.random.fold_in(next_key(eager_counter((number, *kind))), seed)
    return tg.random.fold_in(_shared_key(current), seed)


def _shared_key(current: _Pass) -> Tensor:
    if (owner := _owner()) not in current.keys:
        current.keys[owner] = next_key_of_call() if owner is chain.get().base else _BranchKey(owner)
    current.draws += 1
    shared = current.keys[owner]
    return shared.get() if isinstance(shared, _BranchKey) else shared


def _owner() -> Handler:
    """The handler whose key is used here. A branch shares that of the code around it."""
    base = chain.get().base
    if not isinstance(base, Region):
        return base
    return next(region for region in base.ancestry() if region.kind != "branch")


def split_seed(seed: Seed, count: int) -> list[Seed]:
    """Independent seeds, for an op that draws several times."""
    if (key := key_for(seed, "several")) is None:
        return [None] * count
    return [Key(tg.random.fold_in(key, number)) for number in range(count)]


def as_one_pass(function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a function, in which ops with one seed draw alike."""
    token = _pass.set(_Pass())
    try:
        return function(*args, **kwargs)
    finally:
        _pass.reset(token)


def outside_any_pass(function: Callable[..., R], /, *args: Any) -> R:
    """Call a function that TensorFlow would run eagerly."""
    token = _pass.set(None)
    try:
        return outside_any_call(function, *args)
    finally:
        _pass.reset(token)


def on_each_row(function: Callable[[Any], Any], rows: Any, numbers: Tensor) -> Any:
    """`tigon.batch`, in which each row's seeded ops draw from this pass's key and its number.

    In eager code TensorFlow traces a new function each time, so each call starts from the same.
    """
    if (current := _pass.get()) is None:
        args = on_each_row, function, rows, numbers
        if is_staging():
            return as_one_pass(*args)
        return with_state(start := global_key(), next(call_states(start)), as_one_pass, *args)
    here, shared, has_drawn = copy_context(), current.keys.get(_owner()), False

    def state(number: Tensor) -> Tensor:
        nonlocal has_drawn
        has_drawn, key, counter = True, shared, here.run(counter_of_call)
        if not isinstance(key, Tensor):
            key = counter.value() if key is None else key.peek(counter)
        return tg.random.fold_in(tg.random.split(key, 1)[0], number)

    def member(row: Any, number: Tensor) -> Any:
        return as_member(lambda: state(number), as_one_pass, function, row)

    results = tg.batch(member)(rows, numbers)
    if has_drawn:  # The members could only look at the key, since taking it assigns to the counter.
        _shared_key(current)
    return results


def is_in_pass() -> bool:
    return _pass.get() is not None


def next_pass() -> None:
    """Called for each trip of a loop that is not staged, so that its draws do not repeat."""
    if (current := _pass.get()) is not None:
        current.keys.pop(_owner(), None)


def _next_row(tensor: ArrayMethods, index: Any) -> None:
    """Only a loop that draws begins a new pass: unpacking a shape between two ops must not."""
    if (current := _pass.get()) is not None and isinstance(index, int):
        if index and current.draws_before_trip.get(id(tensor)) != current.draws:
            next_pass()
        current.draws_before_trip[id(tensor)] = current.draws


def _run_trip(trip: Callable[[], R]) -> R:
    return as_one_pass(trip) if is_in_pass() else trip()


row_hooks.append(_next_row)
trip_runners.append(_run_trip)
