"""The memory of a staged array: a place that holds a tensor, which each write replaces.

A trace starts from two guesses, which make the best code where they hold. If one fails, the
function is traced again with the array's *tag* in its strategy.

| The guess                                                | Otherwise the array is              |
| -------------------------------------------------------- | ----------------------------------- |
| An array that NumPy has made is a constant               | *Staged* from the start             |
| Where paths meet, a copy of an array will do             | *Followed*: a selector says which   |

A copy and its original are *twins*. That they may be one array shows only if one is written and the
other is then read.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

from tigon.core.errors import user_location
from tigon.core.tensor import Tensor
from tigon.staging.trace.places import Place
from tigon.staging.trace.recipes import Getter
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Region, Retrace, active_region, current_region

OUTER_ROW = "a copy of an array from outside, which a container or an object holds"
"""A tag."""
STRUCTURED = "every structured array"
"""Another."""
_REPEATING = ("loop", "optional loop", "recursion")


def retrace_with(choice: str, tags: Collection[Hashable], problem: str, fix: str) -> NoReturn:
    """Add these tags to one of the strategy's sets. If it has them, plain Python must do."""
    strategy = current_region().trace.strategy
    known: frozenset[Hashable] = getattr(strategy, choice)
    if known.issuperset(tags):
        raise run_eagerly(problem, fix)
    changes: dict[str, Any] = {choice: known.union(tags)}
    if choice == "staged" and strategy.stages_blanks is None:
        changes["stages_blanks"] = True  # Or else each of them would take a trace of its own.
    raise Retrace(strategy._replace(**changes))


def stage(tags: Collection[Hashable]) -> NoReturn:
    problem = "an array is updated that the function does not reach by a name or an argument"
    retrace_with("staged", tags, problem, "pass the array as an argument")


def follow(storages: Iterable[Storage]) -> NoReturn:
    tags = {each.tag for storage in storages for each in (storage, *storage.twins)}
    _follow_tags(tags)


def _follow_tags(tags: Collection[Hashable]) -> NoReturn:
    problem = "an array is updated that may or may not share its memory with another"
    retrace_with("followed", tags, problem, "update a copy of it")


@dataclass(eq=False)
class Copies:
    """What is known of all the storages that one point of the program makes as copies.

    A loop's body is traced before all that flows into it has been seen, so each fact is checked
    against the others when it is learnt.
    """

    of_constants: set[Hashable] = field(default_factory=set)
    """The tags of the constants that they may be."""
    of_shared: set[Hashable] = field(default_factory=set)
    """The tags of originals with other copies, of which no twin knows."""
    are_parameters: bool = False
    """Whether they are those of a recursive function, whose callers keep the originals."""
    is_written: bool = False

    def check(self) -> None:
        if self.is_written and self.of_constants:
            stage(self.of_constants)
        if self.is_written and self.of_shared:
            _follow_tags(self.of_shared)


class CallersArray(NamedTuple):
    """The array from outside that a storage stands for."""

    get: Getter
    value: Any
    """In the call that is being traced."""
    is_argument: bool = False


class Storage(Place):
    name = "an array"

    def __init__(
        self,
        value: Tensor,
        is_row_major: bool = False,
        tag: Hashable | None = None,
        region: Region | None = None,
    ) -> None:
        self.first = self._value = value
        self.is_row_major = is_row_major or value.ndim < 2
        """Whether NumPy is sure to lay it out in row-major order, without gaps."""
        self.region = region or active_region()
        self.tag = tag or (self.region and user_location())
        """What knows it again in another trace: its name, or the line that makes it."""
        self.callers: CallersArray | None = None
        self.is_writeable = True
        self.copies: Copies | None = None
        """If it is itself a copy."""
        self.twins: list[Storage] = []
        self.has_escaped = False
        """Whether a copy of it lives on that no twin stands for, as in a list that grows."""
        self.is_compared = False
        """Whether `is` has taken it to be another array than the other inputs."""
        self.is_written = self.is_read_after_write = False
        self._read_in: Region | None = None
        self._stale_in: list[Region] = []
        """The regions that have written a twin."""
        if self.region is not None:
            self.region.allocate(self)

    @property
    def owner(self) -> Storage:  # type: ignore[override]
        return self

    def get(self) -> Tensor:
        return self._value

    def set(self, value: Any) -> None:
        self._value = value

    def read(self, to_update: bool = False) -> Tensor:
        self.is_read_after_write |= self.is_written and not to_update
        if (region := active_region()) is None:
            return self._value
        self._read_in = region
        if any(_has_run(writer, region) for writer in self._stale_in):
            follow([self])
        value: Tensor = region.final(self)  # A region's results are taken after it has ended.
        return value

    def will_write(self) -> None:
        """Raises unless a write would be seen by everything that should see it."""
        region = active_region()
        if region is not None:
            region.trace.sees_types = region.trace.sees_layouts = True
        if not self.is_writeable:
            raise ValueError("assignment destination is read-only")
        self.is_written = True
        for each in (self, *self.twins) if region is not None else ():
            if each.copies is not None:
                each.copies.is_written = True
                each.copies.check()
            if each.has_escaped or (each is not self and each._is_needed(current_region())):
                follow([self, each])
        for twin in self.twins if region is not None else ():
            twin._stale_in.append(current_region())

    def write(self, value: Tensor) -> None:
        if (region := active_region()) is None:
            self._value = value
        else:
            region.assign(self, value)

    def _is_needed(self, region: Region) -> bool:
        """Whether the caller, or the next trip of a loop around `region`, will read it."""
        if self.callers is not None:
            return True
        readers = [*self._read_in.ancestry()] if self._read_in else []
        makers = [*self.region.ancestry()] if self.region else []
        loops = (each for each in region.ancestry() if each.kind in _REPEATING)
        return any(loop in readers and loop not in makers for loop in loops)

    @property
    def may_be_outer_row(self) -> bool:
        return any(
            each.tag is OUTER_ROW or (each.copies and OUTER_ROW in each.copies.of_shared)
            for each in (self, *self.twins)
        )

    def will_be_shown(self, others: Iterable[Storage]) -> None:
        """Raises unless it is sure to be distinct from these, and from the caller's arrays."""
        copies = [each.copies for each in (self, *self.twins) if each.copies is not None]
        constants = {tag for each in copies for tag in each.of_constants}
        shared = {tag for each in copies for tag in each.of_shared}
        if self.may_be_outer_row:
            problem = "tensors decide which array from outside is returned or stored"
            raise run_eagerly(problem, "use a copy of it")
        for other in others:
            if other in self.twins or (other.copies and shared & other.copies.of_shared):
                follow([self, other])
        if any(twin.callers is not None for twin in self.twins):
            follow([self])
        if constants:
            stage(constants)

    def live_twins(self) -> list[Storage]:
        """Without those of another branch, or of an earlier attempt at a loop."""
        here = current_region()
        return [each for each in self.twins if not each.region or _has_run(each.region, here)]

    def escape(self) -> None:
        self.has_escaped = True
        if self.copies is not None:  # The next trip's copy may be this one.
            self.copies.of_shared.add(self.tag)
            self.copies.check()

    def may_be(self, others: Iterable[Storage]) -> None:
        """Make it a twin of each of these."""
        for other in others:
            if other is not self and other not in self.twins:
                self.twins.append(other)
                other.twins.append(self)


def _has_run(region: Region, reader: Region) -> bool:
    """Whether a region comes before a reader, and is no other branch or failed attempt."""
    around = [*reader.ancestry()]
    for each in region.ancestry():
        if each in around:
            break
        if not each.closed:
            return False
    return True
