"""The state of one of NumPy's or Python's generators, as a variable that compiled code advances."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType
from tigon.core.variable import Variable
from tigon.ops.random.streams import bit_generator_of, kind_of, read_state, state_type, write_state
from tigon.staging.trace.guards import Source
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region


class _StateVariable(Variable):
    """Reading it reads the generator, and assigning to it sets the generator's state."""

    __slots__ = ("_generator",)

    def __init__(self, generator: Any) -> None:
        self._generator, self.trainable, self.name = generator, False, "a generator's state"

    @property
    def type(self) -> TensorType:
        return state_type(kind_of(self._generator))

    @property
    def _value(self) -> Tensor:
        return wrap(read_state(self._generator))

    @_value.setter
    def _value(self, state: Tensor) -> None:
        write_state(self._generator, state._buffer)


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
    require_in_step([bit_generator_of(generator)], "another generator")
    variable = _StateVariable(generator)
    if (site := heap.site(generator)) is not None:
        heap.allocate(variable, site)
        region.trace.place_of(variable).set(site.constant(read_state(generator)))
    else:
        parent, kind = sources.source_of(generator, "a generator"), kind_of(generator)

        def holds(new: Any, _: object) -> bool:
            return kind_of(new._generator) == kind

        source = Source("a generator's state", parent, _variable_for, holds, f"that of a {kind}")
        heap[variable].source = sources.add(source, variable)
        region.trace.bails_out_on.add(Exception)  # A call that raises commits no draws.
    heap.attach(generator, Staged(variable))
    return variable


def staged_generators() -> list[Any]:
    return [generator for generator, _ in current_region().heap.all_with(Staged)]


def require_in_step(values: Iterable[Any], user: str) -> None:
    """Python must not get at a generator whose state the compiled code has."""
    staged = [x for each in staged_generators() for x in (each, bit_generator_of(each))]
    lagging = {id(x) for x in staged if x is not None}
    if lagging and any(id(value) in lagging for value in values):
        problem = f"{user} may use a generator of random numbers after compiled code has drawn"
        error, trace = run_eagerly(problem, "do that before the first draw"), current_region().trace
        # After an ordinary refusal, the loops that Python can run are unrolled, and draw in Python.
        raise StagingError(*error.args) if trace.took_chances else error
