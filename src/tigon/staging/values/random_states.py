"""Generators of random numbers that are not Tigon's. A draw that tracing made would be frozen."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tigon.staging.trace.prelude import current_prelude
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region


class OuterGenerator(NamedTuple):
    """The state of a generator that has a source."""

    may_be_new_in_each_run: bool
    """Whether a library gave it under tensor control. The prelude makes such a call only once."""


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")  # NumPy imports it late, as it takes long.
    kinds = (numpy.Generator, numpy.RandomState) if numpy else ()
    is_seeded = not issubclass(type(value), random.SystemRandom)
    return is_seeded and issubclass(type(value), (random.Random, *kinds))


def global_generators() -> list[Any]:
    numpy = sys.modules.get("numpy.random")
    return [random.random.__self__, *([numpy.rand.__self__] if numpy else [])]  # type: ignore[attr-defined]


def _state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if hasattr(generator, "bit_generator"):
        return generator.bit_generator.state
    return generator.get_state(legacy=False)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif hasattr(generator, "bit_generator"):
        generator.bit_generator.state = state
    else:
        generator.set_state(state)


class GeneratorStates:
    """Those of the global generators and some others, at one moment."""

    def __init__(self, others: Iterable[Any]) -> None:
        self._states = [(each, _state(each)) for each in (*global_generators(), *others)]
        self._count = len(global_generators())

    def undo_draws(self) -> bool:
        """Put the generators back, and say whether any had moved."""
        has_moved = len(global_generators()) != self._count
        for generator, state in self._states:
            if pickle.dumps(_state(generator)) != pickle.dumps(state):
                _set_state(generator, state)
                has_moved = True
        return has_moved


@contextlib.contextmanager
def without_draws(who: str) -> Iterator[None]:
    """For code that runs as it is, and once. If it draws, the call runs as plain Python instead."""
    known = [generator for generator, _ in current_region().heap.all_with(OuterGenerator)]
    prelude, states = current_prelude(), GeneratorStates(known)
    position = prelude.position
    yield
    # Converted code inside may have drawn too, through the prelude, and those draws must stay.
    if prelude.position == position and states.undo_draws():
        raise run_eagerly(
            f"{who} draws random numbers where staging cannot see it", "draw from tigon.random"
        )
