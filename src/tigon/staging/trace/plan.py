"""Which Python values a trace represents at run time, and how. Each refusal may add to the plan.

A trace starts with an empty plan: Python itself holds every object, and only tensors and numbers
vary. That makes the best code. A refusal that a richer representation would avoid carries a
*remedy*, and the function is then traced again from the start.

| What was refused                                    | The remedy                                |
| --------------------------------------------------- | ----------------------------------------- |
| Paths that give different strings or objects        | Their classes *vary*                      |
| NumPy's value or a tensor, which Python gets back   | They vary too, and stay apart             |
| A change to a container that depends on tensors     | It is *dynamic*: its items are in arrays  |
| Paths that give different containers                | They are dynamic, and *copied* there      |
| A change to such a copy, or a link to its own class | They are *pooled*, and known by a number  |
| A tensor condition in a generator                   | It is *pushed*: it calls the loop's body  |
| A tensor that picks among objects from outside      | They are *flattened* to arrays, each call |
| A tensor that picks which item of one to change     | It is *adopted*: copied in, and out again |
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tigon.core.authorship import is_users_frame
from tigon.core.errors import StagingError

E = TypeVar("E", bound=BaseException)

Tag: TypeAlias = Hashable
"""What knows a container again in another trace: the calls that led to its making."""


class Remedy(NamedTuple):
    varying: Collection[type] = ()
    dynamic: Collection[Tag] = ()
    copied: Collection[Tag] = ()
    """Containers that take each other's place, and so must hold the same types."""
    pooled: Collection[Any] = ()
    """Tags, or classes."""
    pushed: Collection[CodeType] = ()
    flattened: Collection[str] = ()
    adopted: Collection[str] = ()


class Plan:
    def __init__(self, is_open: bool = True) -> None:
        self.is_open = is_open
        """Whether it takes remedies."""
        self.is_used = False
        """Whether it has taken one."""
        self.varying: set[type] = set()
        self.pushed: set[CodeType] = set()
        self.flattened: set[str] = set()
        self.adopted: set[str] = set()
        self.copied: set[object] = set()
        self.pooled: set[object] = set()
        self.layouts: dict[tuple[object, str], Any] = {}
        """The pattern of what each field or span holds, by the key of its class or container."""
        self.facts: dict[tuple[object, str], Any] = {}
        """What else has been learnt of each key."""
        self._keys: dict[Tag, Tag] = {}
        """For each dynamic container, the tag that stands for all those that it meets."""
        self._positions: dict[tuple[int, int], Hashable] = {}

    def _sizes(self) -> tuple[int, ...]:
        sets = self.varying, self.pushed, self.flattened, self.adopted, self.copied, self.pooled
        return *[len(each) for each in sets], len(self._keys), len({*self._keys.values()})

    def is_dynamic(self, tag: Tag) -> bool:
        return tag in self._keys

    def key_of(self, tag: Tag) -> Hashable:
        """This makes the container dynamic."""
        return self._keys.setdefault(tag, tag)

    def apply(self, remedy: Remedy | None) -> bool:
        """Says whether the plan has changed."""
        if remedy is None or not self.is_open:
            return False
        before = self._sizes()
        self.varying.update(remedy.varying)
        self.pushed.update(remedy.pushed)
        self.flattened.update(remedy.flattened)
        self.adopted.update(remedy.adopted)
        for tag in remedy.dynamic:
            self.key_of(tag)
        classes = [each for each in remedy.pooled if isinstance(each, type)]
        self.varying.update(classes)
        self.pooled.update(classes)
        self._merge(remedy.copied, self.copied)
        self._merge([each for each in remedy.pooled if each not in classes], self.pooled)
        if has_changed := before != self._sizes():
            self.is_used = True
            self.layouts.clear()  # They mention the old representations.
            self.facts.clear()
        return has_changed

    def _merge(self, tags: Collection[Tag], role: set[object]) -> None:
        if keys := [*map(self.key_of, tags)]:
            self._keys = {tag: keys[0] if key in keys else key for tag, key in self._keys.items()}
            role.add(keys[0])
            for each in (self.copied, self.pooled):
                each.update(keys[:1] if not each.isdisjoint(keys) else ())

    def tag_here(self) -> Tag:
        frame: FrameType | None = sys._getframe(1)
        found: dict[str, Hashable] = {}
        while frame is not None:
            # Only the innermost place in each function counts, so a recursion adds none.
            name = frame.f_code.co_qualname.partition(".<locals>.<lambda>")[0]
            if name not in found and is_users_frame(frame):
                found[name] = self._position(frame.f_code, frame.f_lasti)
            frame = frame.f_back
        return frozenset(found.values())

    def _position(self, code: CodeType, offset: int) -> Hashable:
        """The offset itself changes, as Python specialises the instructions of a call."""
        if (key := (id(code), offset)) not in self._positions:
            position = next(itertools.islice(code.co_positions(), offset // 2, None))
            self._positions[key] = code.co_filename, position
        return self._positions[key]


current_plan: ContextVar[Plan] = ContextVar("tigon.plan", default=Plan(is_open=False))  # noqa: B039


@contextmanager
def planning(plan: Plan) -> Iterator[None]:
    token = current_plan.set(plan)
    try:
        yield
    finally:
        current_plan.reset(token)


def with_remedy(error: E, remedy: Remedy | None) -> E:
    """The first remedy that an error gets is the one nearest to its cause."""
    if remedy is not None and any(remedy):
        vars(error).setdefault("remedy", remedy)
    return error


def take_remedy(error: BaseException) -> Remedy | None:
    remedy: Remedy | None = vars(error).pop("remedy", None)
    return remedy


@contextmanager
def remedied_by(remedy: Remedy | None) -> Iterator[None]:
    try:
        yield
    except StagingError as error:
        with_remedy(error, remedy)
        raise
