"""The one dispatch point: every op passes down a context-local chain of handlers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, TypeAlias

from tigon.core.dtypes import Array
from tigon.core.placement import Placement, open_placements, placement
from tigon.core.primitive import Attrs, Op, Primitive
from tigon.core.tensor import Tensor, computed_on, wrap

AnyVariable: TypeAlias = Any
"""A `Variable`. That class is written over this module, so only subclasses of `Handler` name it."""


class Handler:
    """The last link of a chain. This one computes with NumPy; the graph builder is the other."""

    @functools.cached_property
    def base(self) -> Handler:
        """The end of the chain that this link is in."""
        return self

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if open_derivatives and (route := derivative_elsewhere(inputs)) is not None:
            token = entered.set((*entered.get(), *route.around, route.follows))
            try:
                with handled_by(route.chain):
                    return route.chain.apply(primitive, inputs, attrs)
            finally:
                entered.reset(token)
        if open_placements and (runner := placement.get().runner) is not None:
            outputs = runner.apply(primitive, inputs, attrs)
        else:
            outputs = primitive.run(inputs, attrs)
        if open_derivatives:
            for derivative in open_derivatives[:]:
                if not derivative._is_ours():
                    derivative._note_op(Op(primitive, inputs, outputs, attrs))
        return outputs

    def constant(self, array: Array) -> Tensor:
        if open_placements and (runner := placement.get().runner) is not None:
            return computed_on(runner.name, array)
        return wrap(array)

    def placement(self) -> Placement:
        """Where an op would run now."""
        return placement.get()

    def read(self, variable: AnyVariable) -> Tensor:
        value: Tensor = variable._value
        for derivative in open_derivatives[:]:
            if not derivative._is_ours():
                derivative._note_foreign_read(variable, value)
        return value

    def write(self, variable: AnyVariable, value: Tensor) -> None:
        # A new tensor, so that no tape sees a path through the assignment.
        variable._value = wrap(value._buffer)

    def create(self, variable: AnyVariable, value: Tensor) -> None:
        self.write(variable, value)

    def stacked(self, items: Sequence[Any]) -> Tensor | None:
        """The items stacked, if there is a way that takes fewer ops than one for each."""
        return None

    def call(self, f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Call one of the user's functions. Staging converts it first."""
        resolve = resolver.get()
        return (f if resolve is None else resolve(f))(*args, **kwargs)


EAGER = Handler()


class Route(NamedTuple):
    """How other threads' ops reach an eager call of `grad` or its kin, to which they belong."""

    follows: Callable[[Tensor], bool]
    chain: Handler
    around: tuple[object, ...]
    """What was `entered` when it began."""


class OpenDerivative(Protocol):
    """An eager tape or accumulator in its block. It notes what other threads make of its values,
    so that it can refuse a derivative through that, unless a route brings it their ops."""

    _route: Route | None

    def _is_ours(self) -> bool: ...

    def _note_op(self, op: Op) -> None: ...

    def _note_foreign_read(self, variable: AnyVariable, value: Tensor) -> None: ...

    def _note_taken(self, tensor: Tensor) -> None: ...


open_derivatives: list[OpenDerivative] = []
"""Those of all threads. While there are none, the short paths of eager code may be taken."""

entered: ContextVar[tuple[object, ...]] = ContextVar("tigon.entered", default=())
"""The `follows` of each route that the current chain sees to."""


def derivative_elsewhere(tensors: Sequence[Tensor]) -> Route | None:
    """The latest route that follows any of these tensors, and that this thread's chain lacks."""
    here = entered.get()
    for derivative in open_derivatives[::-1]:
        route = derivative._route
        if route is not None and route.follows not in here and any(map(route.follows, tensors)):
            return route
    return None


def note_values_taken(tensor: Tensor) -> None:
    """Tell other threads' tapes and accumulators that Python or NumPy gets this tensor's values."""
    for derivative in open_derivatives[:]:
        if not derivative._is_ours():
            derivative._note_taken(tensor)


resolver: ContextVar[Callable[[Any], Any] | None] = ContextVar("tigon.resolver", default=None)
"""Gives what eager code calls in place of a function of the user's, after a staged call gave up."""


chain: ContextVar[Handler] = ContextVar("tigon.chain", default=EAGER)


@contextmanager
def handled_by(handler: Handler) -> Iterator[None]:
    token = chain.set(handler)
    try:
        yield
    finally:
        chain.reset(token)


def apply(primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs) -> Sequence[Tensor]:
    return chain.get().apply(primitive, inputs, attrs)


def apply_one(primitive: Primitive, /, *inputs: Tensor, **attrs: Any) -> Tensor:
    """`apply`, for a primitive with one result."""
    return chain.get().apply(primitive, inputs, attrs)[0]


def is_staging() -> bool:
    return chain.get().base is not EAGER
