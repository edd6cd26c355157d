"""The keys of random ops that are given a `seed`.

In a TensorFlow graph each random op has a counter of its own, so two ops with one seed draw alike
in every call: that keeps an image with its mask. Here a call of a function, an element of a dataset
or a trip of a loop is a *pass*. Its seeded ops share one key, which the first of them takes from
the global generator. Outside any pass each op takes its own, as in eager TensorFlow.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import tigon as tg
from tigon.core.dispatch import Handler, chain
from tigon.core.tensor import ArrayMethods, Tensor, row_hooks
from tigon.ops.random.prng import next_key
from tigon.tf._ops.conversion import convert_to_tensor

R = TypeVar("R")


@dataclass
class _Pass:
    keys: dict[Handler, Tensor] = field(default_factory=dict)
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


def key_for(seed: Seed) -> Tensor | None:
    """The key for one draw. None stands for the next of the global generator."""
    if seed is None or isinstance(seed, Key):
        return seed and seed.key
    if (current := _pass.get()) is None:
        return tg.random.fold_in(next_key(), seed)
    if (base := chain.get().base) not in current.keys:
        current.keys[base] = next_key()
    current.draws += 1
    return tg.random.fold_in(current.keys[base], seed)


def split_seed(seed: Seed, count: int) -> list[Seed]:
    """Independent seeds, for an op that draws several times."""
    if (key := key_for(seed)) is None:
        return [None] * count
    return [Key(tg.random.fold_in(key, number)) for number in range(count)]


def as_one_pass(function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a function, in which ops with one seed draw alike."""
    token = _pass.set(_Pass())
    try:
        return function(*args, **kwargs)
    finally:
        _pass.reset(token)


def is_in_pass() -> bool:
    return _pass.get() is not None


def next_pass() -> None:
    """Called for each trip of a loop that is not staged, so that its draws do not repeat."""
    if (current := _pass.get()) is not None:
        current.keys.pop(chain.get().base, None)


def _next_row(tensor: ArrayMethods, index: Any) -> None:
    """Only a loop that draws begins a new pass: unpacking a shape between two ops must not."""
    if (current := _pass.get()) is not None and isinstance(index, int):
        if index and current.draws_before_trip.get(id(tensor)) != current.draws:
            next_pass()
        current.draws_before_trip[id(tensor)] = current.draws


row_hooks.append(_next_row)
