"""What makes one iterator's run through a pipeline repeatable: the keys of its random stages."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

import tigon as tg
from tigon.tf._data.elements import call_with
from tigon.tf._data.freezing import frozen
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.seed_counters import call_states, global_key, next_stage_key, with_state

R = TypeVar("R")


class Epoch:
    """A random stage's numbers for one iterator, which may pass through the stage many times."""

    def __init__(self, key: int, number: int) -> None:
        self.key, self.number, self.passes = key, number, itertools.count()


class RandomStage:
    """The random numbers of a stage such as `shuffle`. They may differ on each pass."""

    def __init__(self, seed: int | None, do_differ: bool) -> None:
        require_eager("makes a Dataset")
        if seed is None:
            self._key = next_stage_key()
        else:
            self._key = int(tg.random.key(operator.index(seed))) ^ global_key()
        self._epochs, self._do_differ = itertools.count(), do_differ

    def next_epoch(self) -> Epoch:
        return Epoch(self._key, next(self._epochs))

    def resume(self, key: int, number: int) -> Epoch:
        """Go back to a saved epoch, from which the later ones follow too."""
        self._key, self._epochs = key, itertools.count(number)
        return self.next_epoch()

    def generator(self) -> np.random.Generator:
        """For a pass that is starting."""
        epoch = current_run().epochs.get(self) or self.next_epoch()
        place = [epoch.number, next(epoch.passes)] if self._do_differ else [0, 0]
        return np.random.default_rng([epoch.key, *place])


class Run(NamedTuple):
    """Stages find it while they start. One that starts others later keeps it for them."""

    epochs: Mapping[RandomStage, Epoch]
    salt: int = 0
    """Differs between the passes of a `repeat`, so that seeded ops go on drawing new numbers."""

    def start(self, items: Callable[[], R]) -> R:
        token = _run.set(self)
        try:
            return items()
        finally:
            _run.reset(token)

    def starter(self) -> Callable[[Callable[[], R]], R]:
        """`start`, with another salt each time."""
        salts = (hash((self.salt, number)) for number in itertools.count())
        return lambda items: Run(self.epochs, next(salts)).start(items)


_run: ContextVar[Run | None] = ContextVar("tigon.tf.run", default=None)


def current_run() -> Run:
    return _run.get() or Run({})


class StageFunction:
    """A function of the user's, with Python's state and the global seed as when it was given."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._start = frozen(function), global_key()

    def caller(self) -> Callable[[Any], Any]:
        """Calls it on the elements of a pass that is starting."""
        start, function = self._start, self._function
        states = call_states(start, current_run().salt)
        return lambda element: with_state(start, next(states), call_with, function, element)
