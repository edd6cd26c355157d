"""The state of one of NumPy's or Python's generators, as a variable that compiled code advances."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.ops.random.streams import bit_generator_of, kind_of, read_state, state_type, write_state
from tigon.staging.trace.guards import Source
from tigon.staging.trace.prelude import calls_ahead
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.values.random_states import is_generator


class _StateVariable(Variable):
    """Reading it reads the generator, and assigning to it sets the generator's state."""

    __slots__ = ("_generator", "_last_seen")

    def __init__(self, generator: Any) -> None:
        self._generator, self.trainable, self.name = generator, False, "a generator's state"

    @property
    def type(self) -> TensorType:
        return state_type(kind_of(self._generator))

    @property
    def _value(self) -> Tensor:
        self._last_seen = read_state(self._generator)
        return wrap(self._last_seen)

    @_value.setter
    def _value(self, state: Tensor) -> None:
        if read_state(self._generator).tobytes() != self._last_seen.tobytes():
            raise RuntimeError(
                "other code drew from a generator while compiled code was drawing from it, and so "
                "got the same numbers; give each thread a generator of its own"
            )
        write_state(self._generator, state._buffer)
        self._last_seen = state._buffer


# Calls on several threads take turns with a variable, so they must find the same one.
_in_use: weakref.WeakValueDictionary[int, _StateVariable] = weakref.WeakValueDictionary()


def _variable_for(generator: Any) -> _StateVariable:
    return _in_use.setdefault(id(generator), _StateVariable(generator))


class Staged(NamedTuple):
    """The state of a generator from which compiled code draws. Its Python object lags behind."""

    variable: Variable


def staged_state(generator: Any) -> Variable:
    """The variable for a generator. From now on, all its draws in this trace must go through it."""
    region = current_region()
    heap, sources = region.heap, region.trace.sources
    if (staged := heap.state(generator, Staged)) is not None:
        return staged.variable
    variable, site = _StateVariable(generator), heap.site(generator)
    parent = sources.source_of(generator, "a generator")
    require_in_step([generator], "another generator")
    if site is not None:
        heap.allocate(variable, site)
        region.trace.place_of(variable).set(site.constant(read_state(generator)))
    elif _has_run_ahead(generator):
        raise _refusal("the guards of an earlier trace have made draws that this one would stage")
    else:
        kind = kind_of(generator)

        def holds(new: Any, _: object) -> bool:
            return kind_of(new._generator) == kind and not _has_run_ahead(new._generator)

        source = Source("a generator's state", parent, _variable_for, holds, f"that of a {kind}")
        heap[variable].source = sources.add(source, variable)
        region.trace.bails_out_on.add(Exception)  # A call that raises commits no draws.
    heap.attach(generator, Staged(variable))
    return variable


def _has_run_ahead(generator: Any) -> bool:
    """Whether this call's prelude has drawn from it further on in the program."""
    owners = [getattr(call.function, "__self__", None) for call in calls_ahead()]
    return any(is_generator(x) and _stream_of(x) is _stream_of(generator) for x in owners)


def staged_generators() -> list[Any]:
    return [generator for generator, _ in current_region().heap.all_with(Staged)]


def _stream_of(value: Any) -> Any:
    """Several generators may share one bit generator."""
    bits = bit_generator_of(value) if is_generator(value) else None
    return value if bits is None else bits


def require_in_step(values: Iterable[Any], user: str) -> None:
    """Python must not get at a generator whose state compiled code has, now or in a later call."""
    trace = current_region().trace
    for staged, value in itertools.product(staged_generators(), values):
        if _stream_of(value) is _stream_of(staged):
            raise _refusal(f"{user} may use a generator after compiled code has drawn from it")
        first, second = map(trace.heap.source, (staged, value))
        if is_generator(value) and first is not None and second is not None:
            trace.sources.require(
                "which generators are the same", functools.partial(_differ, first, second)
            )


def _differ(first: int, second: int, _: object, seen: Sequence[Any]) -> bool:
    return _stream_of(seen[first]) is not _stream_of(seen[second])


def _refusal(problem: str) -> StagingError:
    error = run_eagerly(problem, "do that before the first draw, or outside the function")
    # After an ordinary refusal, the loops that Python can run are unrolled, and draw in Python.
    return StagingError(*error.args) if current_region().trace.took_chances else error
