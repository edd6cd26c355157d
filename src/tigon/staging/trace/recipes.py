"""How each call makes a Python value, from the compiled code's outputs and the guards' sources."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from tigon.core.tensor import Tensor

Getter: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]
"""Finds a value, given the leaves of the arguments and the values of the guards' sources."""


@functools.cache  # So that the fast path knows it when it sees it.
def from_arguments(position: int) -> Getter:
    return lambda leaves, sources: leaves[position]


def from_sources(index: int) -> Getter:
    return lambda leaves, sources: sources[index]


class Recipe(Protocol):
    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        """The value for one call. It takes as many outputs as it asked for."""

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        """The value as data that can be saved, with a `Gap` where outputs go."""


class RecipeWriter(Protocol):
    """What a model is handed, to write the recipe of a value."""

    keeps_aliases: bool
    """Whether arrays must be what plain Python would give, down to the memory that they share."""
    arrays: list[Any]
    """The storages of the arrays that it has been given so far."""
    containers: list[Any]
    """The same for dynamic containers."""
    shares_containers: bool
    """Whether recipes get, as their last source, a dict for what a call makes only once."""

    def gives_numpy(self, tensor: Tensor) -> bool:
        """Whether a value of NumPy's is to be that, and not a tensor."""

    def shared(self, key: int, recipe: Recipe) -> Recipe:
        """Of the recipes with this key, all give what the first has made."""

    def once(self, key: int, write: Callable[[], Recipe]) -> Recipe:
        """The recipe of something that a call makes only once, however often it is asked for."""

    def output(self, tensor: Tensor, is_link: bool = False) -> None:
        """Make the compiled function give this tensor next. Exports leave out an annotation's."""

    def recipe(self, part: Any) -> Recipe: ...

    def optional_recipe(self, part: Any, is_link: bool = False) -> tuple[Recipe, int]:
        """One that a call may skip, and the number of outputs that it takes."""


class Found(NamedTuple):
    """A value that needs no outputs."""

    get: Getter

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return self.get(leaves, sources)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.get(leaves, sources)


class Assembled(NamedTuple):
    """A container, which `make` makes from a list of its parts."""

    make: Callable[[list[Any]], Any]
    parts: Sequence[Recipe]

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return self.make([part.build(outputs, leaves, sources) for part in self.parts])

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.make([part.template(leaves, sources) for part in self.parts])
