"""What watches ops for the length of a `with` block: tapes, accumulators, callbacks and tokens.

An observer is the user's object. Each entry into its block puts a new link in the handler chain.
A task that is started in the block inherits that link and may outlive it, so leaving the block
closes the link for everyone instead of restoring the chain.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self, TypeVar

from tigon.core.dispatch import EAGER, Handler, chain
from tigon.core.dtypes import Array
from tigon.core.errors import staging_error
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable


class Observer:
    """Sees each op and each read of a variable in its block, and hands the work to `outer`."""

    _follows_numbers = True
    """Whether its derivatives pass through `float` and `math`. TensorFlow's tape's do not."""

    def __init__(self) -> None:
        self._links: list[Link] = []

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        return outer.apply(primitive, inputs, attrs)

    def _read(self, outer: Handler, variable: Variable) -> Tensor:
        return outer.read(variable)

    def _before_write(self, variable: Variable, is_new: bool) -> None:
        pass

    def _follows(self, tensor: Tensor) -> bool:
        """Whether it would take a derivative through an op on this tensor."""
        return False

    def _stands_in_for(self, tensor: Tensor) -> bool:
        """Whether a custom gradient answers for whatever is done with this tensor."""
        return False

    def __enter__(self) -> Self:
        outer = chain.get()
        link = Link(outer if outer is EAGER else _skip_closed(outer), self)
        self._links.append(link)
        chain.set(link)
        return self

    def __exit__(self, *exception: object) -> None:
        """Close this observer's link, and take it out of the chain."""
        inside: list[Link] = []
        link = top = chain.get()
        while isinstance(link, Link) and link.observer is not self:
            inside.append(link)
            link = link.outer
        if not isinstance(link, Link):  # A generator entered the block in another context.
            link, inside = self._links[-1], []
        self._links.remove(link)
        link.observer = None
        if inside:  # Blocks that were entered later are still open.
            inside[-1].outer = link.outer
        chain.set(EAGER if top is link and link.outer is EAGER else _skip_closed(top))


class Instrument(Observer):
    """An observer of ops that really run, so its block cannot lie inside a staged function."""

    _name: str

    def __enter__(self) -> Self:
        if chain.get().base is not EAGER:
            raise staging_error(
                f"`{self._name}` is entered inside a staged function",
                cause="that code runs once, to be traced, and computes no values",
                fix="put the `with` block around the call of the staged function",
            )
        return super().__enter__()


class Link(Handler):
    """An observer's place in a chain. Once closed, it has no observer and only hands work on."""

    def __init__(self, outer: Handler, observer: Observer) -> None:
        self.outer, self.base = outer, outer.base
        self.observer: Observer | None = observer

    def apply(
        self, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        if (observer := self.observer) is None:
            return self.outer.apply(primitive, inputs, attrs)
        return observer._apply(self.outer, primitive, inputs, attrs)

    def read(self, variable: Variable) -> Tensor:
        if (observer := self.observer) is None:
            return self.outer.read(variable)
        return observer._read(self.outer, variable)

    def constant(self, array: Array) -> Tensor:
        return self.base.constant(array)

    def write(self, variable: Variable, value: Tensor) -> None:
        if self.observer is not None:
            self.observer._before_write(variable, is_new=False)
        self.outer.write(variable, value)

    def create(self, variable: Variable, value: Tensor) -> None:
        if self.observer is not None:
            self.observer._before_write(variable, is_new=True)
        self.outer.create(variable, value)


def _skip_closed(handler: Handler) -> Handler:
    while isinstance(handler, Link) and handler.observer is None:
        handler = handler.outer
    return handler


T = TypeVar("T", bound=Observer)


def active(kind: type[T], until: Handler | None = None) -> list[T]:
    """The observers of one kind in the current chain, innermost first."""
    found, handler = [], chain.get()
    while isinstance(handler, Link) and handler is not until:
        if isinstance(handler.observer, kind):
            found.append(handler.observer)
        handler = handler.outer
    return found


def instrumented(outer: Handler) -> Handler:
    """`outer`, with the instruments inside it put back, so that they see the ops run on it."""
    for instrument in reversed(active(Instrument, until=outer)):
        outer = Link(outer, instrument)
    return outer
