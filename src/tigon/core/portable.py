"""How an object in the IR says what data it consists of, so that it travels without pickle."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

KINDS: dict[str, type[Portable]] = {}


class NotPortable(Exception):
    """Something cannot be written as data. The message names it."""


class Portable:
    """A subclass that gives a `tag` can be read back. Files hold the tags, so they never change."""

    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        if tag is not None:
            cls.tag, KINDS[tag] = tag, cls

    def fields(self) -> Sequence[Any]:
        """Plain data, IR functions and other portable objects. May raise `NotPortable`."""
        raise NotImplementedError

    @classmethod
    def from_fields(cls, *fields: Any) -> Portable:
        """The inverse of `fields`. It raises TypeError or ValueError for anything else."""
        return cls(*fields)


def expect(what: str, value: Any, kind: Any, each: Any = None) -> Any:
    """A field that came from outside, if it is of this type and its items are of type `each`."""
    if not isinstance(value, kind) or (each and not all(isinstance(x, each) for x in value)):
        raise TypeError(f"{what} is malformed")
    return value
