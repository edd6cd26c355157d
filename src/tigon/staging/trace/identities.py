"""Which container a name holds, where tensors decide that.

After a staged branch the name holds a copy. So each container has a number, which travels through
the compiled code beside its items. Results with one number are one object, and the number of a
container from outside gives that very container.

    if loss < best:                 w, number = cond(loss < best,
        state.params = [w]                           else: (old[0], 0),      0 is `old`
                                                     then: (w, 1))
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.staging.trace.heap import Heap

IDENTITY_TYPE = TensorType(int64)
UNSHARED = -1
"""The number of a container of which a loop, a recursion or a batch may make many."""


class _Number(NamedTuple):
    value: int


class _Copy(NamedTuple):
    """The state of a container that stands for one of several."""

    number: Tensor
    sources: list[Any]


class Identities:
    def __init__(self, heap: Heap) -> None:
        self._heap, self._count = heap, 0

    def own_number(self, container: Any) -> int:
        site = self._heap.site(container)
        if site is not None and not site.runs_at_most_once:
            return UNSHARED
        if (number := self._heap.state(container, _Number)) is None:
            number = self._heap.attach(container, _Number(self._count))
            self._count += 1
        return number.value

    def number(self, container: Any) -> Tensor:
        """As the compiled code knows it."""
        own, copy = asarray(self.own_number(container)), self._heap.state(container, _Copy)
        return own if copy is None else where(copy.number == UNSHARED, own, copy.number)

    def note_copy(self, copy: Any, number: Tensor) -> None:
        self._heap.attach(copy, _Copy(number, []))

    def note_sources(self, copy: Any, sources: Iterable[Any]) -> None:
        if (state := self._heap.state(copy, _Copy)) is not None:
            state.sources.extend(sources)

    def is_copy(self, container: Any) -> bool:
        return self._heap.state(container, _Copy) is not None

    def behind(self, containers: Iterable[Any]) -> Iterator[Any]:
        """The containers, and those that they may still be the same object as."""
        for container in containers:
            yield from (
                self.candidates(container) if self._heap[container].may_alias else [container]
            )

    def candidates(self, container: Any) -> list[Any]:
        """The container, and all that it may stand for."""
        found, seen = [container], {id(container)}
        for each in found:
            copy = self._heap.state(each, _Copy)
            new = {id(x): x for x in (copy.sources if copy else ()) if id(x) not in seen}
            seen.update(new)
            found += new.values()
        return found


current_identities: ContextVar[Identities | None] = ContextVar("tigon.identities", default=None)


@contextmanager
def numbering(identities: Identities) -> Iterator[None]:
    token = current_identities.set(identities)
    try:
        yield
    finally:
        current_identities.reset(token)
