"""Takes a traced function's results apart, into outputs and a recipe that puts them together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tigon.core import tree
from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.staging.arrays.recipes import not_exported
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.heap import Heap, Origin
from tigon.staging.trace.identities import UNSHARED
from tigon.staging.trace.models import model_of
from tigon.staging.trace.plan import current_plan, with_remedy
from tigon.staging.trace.recipes import Assembled, Found, Getter, Recipe, from_sources
from tigon.staging.trace.refusals import run_eagerly, unreturnable
from tigon.staging.trace.regions import Trace
from tigon.staging.trace.sources import PassedIn
from tigon.staging.values.optionals import load_optional


def getter_for(thing: Any, heap: Heap) -> Getter:
    """How each call finds an object from outside."""
    if isinstance(thing, Symbol):
        raise thing.escaped()
    source = heap.source(thing)
    return (lambda leaves, sources: thing) if source is None else from_sources(source)


class _Shared(NamedTuple):
    """The last of the sources is a dict of the containers that this call has made, by number."""

    number: int
    inner: Recipe

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return sources[-1].setdefault(self.number, self.inner.build(outputs, leaves, sources))

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.inner.template(leaves, sources)


class _Chosen(NamedTuple):
    """A container whose number is the output after its own."""

    copy: Recipe
    outer: Mapping[int, Getter]
    """Those from outside that it may be."""

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        copy, number = self.copy.build(outputs, leaves, sources), int(next(outputs))
        if number in self.outer:
            return self.outer[number](leaves, sources)
        return sources[-1].setdefault(number, copy)

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.copy.template(leaves, sources)


class _MadeEarlier(NamedTuple):
    key: int
    first: Recipe

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        return sources[-1][self.key]

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        if not isinstance(self.first, Found):  # Its outputs have been used.
            raise not_exported()
        return self.first.get(leaves, sources)


class _Original(NamedTuple):
    """The caller's own container, unless it holds arrays that are to come back as tensors."""

    get: Getter
    copy: Recipe
    keeps_arrays: bool

    def build(
        self, outputs: Iterator[Tensor], leaves: Sequence[Any], sources: Sequence[Any]
    ) -> Any:
        copy, original = self.copy.build(outputs, leaves, sources), self.get(leaves, sources)
        has_arrays = any(isinstance(x, np.ndarray | np.generic) for x in tree.flatten(original)[0])
        return copy if has_arrays and not self.keeps_arrays else original

    def template(self, leaves: Sequence[Any], sources: Sequence[Any]) -> Any:
        return self.copy.template(leaves, sources)


class Outputs:
    """Writes recipes, and collects the tensors that the compiled function must give for them."""

    def __init__(self, trace: Trace, roots: Sequence[Any]) -> None:
        """`roots` are all the values that it will be asked about."""
        self._heap, self._nodes = trace.heap, trace.root.nodes
        self._identities = identities = trace.identities
        self.keeps_aliases = trace.strategy.returns_numpy
        self._plain, self._nodes_seen = set(trace.sources.input_names), 0
        """The values that are computed from constants, Python numbers and outer arrays alone."""
        self.arrays: list[Any] = []
        self.containers: list[Any] = []
        self._made: dict[int, Recipe] = {}
        self.tensors: list[Tensor] = []
        self.links: set[int] = set()
        """The positions of those that are there only for annotations and identities."""
        copied = self._copied(tuple(roots), set())
        self._counts = Counter(id(x) for each in copied for x in identities.candidates(each))
        self.shares_containers = False
        """Whether a container may be met more than once, which each call must make only once."""

    def _copied(self, value: Any, seen: set[int]) -> Iterator[Any]:
        model = model_of(value)
        has_parts = model.is_mutable or model.is_container or type(value) is Choice
        if self._heap.source(value) is not None or not has_parts:
            return
        if model.is_mutable:
            yield value
        if not (model.is_mutable and id(value) in seen):  # Only those are made just once.
            seen.add(id(value))
            for part in model.parts(value):
                yield from self._copied(part, seen)

    def gives_numpy(self, tensor: Tensor) -> bool:
        """`function` gives a tensor for what depends on a tensor or on an array argument."""
        if self.keeps_aliases:
            return True
        for node in self._nodes[self._nodes_seen :]:
            if self._plain.issuperset(node.inputs):
                self._plain.update(node.outputs)
        self._nodes_seen = len(self._nodes)
        return isinstance(tensor, Symbol) and tensor.value in self._plain

    def once(self, key: int, write: Callable[[], Recipe]) -> Recipe:
        if key in self._made:
            return _MadeEarlier(key, self._made[key])
        self._made[key], self.shares_containers = write(), True
        return _Shared(key, self._made[key])

    def shared(self, key: int, recipe: Recipe) -> Recipe:
        self.shares_containers = True
        return _Shared(key, recipe)

    def optional_recipe(self, part: Any, is_link: bool = False) -> tuple[Recipe, int]:
        start, made = len(self.tensors), dict(self._made)
        recipe, self._made = self.recipe(part), made
        self.links.update(range(start, len(self.tensors)) if is_link else ())
        return recipe, len(self.tensors) - start

    def output(self, tensor: Tensor, is_link: bool = False) -> None:
        if is_link:
            self.links.add(len(self.tensors))
        self.tensors.append(tensor)

    def recipe(self, part: Any) -> Recipe:
        value = load_optional(part)
        recipe = self._recipe(value)
        if (passed := self._heap.state(value, PassedIn)) is not None and type(value) is not tuple:
            return _Original(passed.get, recipe, self.keeps_aliases)
        candidates = self._identities.candidates(value)
        outer = [x for x in candidates[1:] if self._heap.origin(x) is not Origin.ALLOCATED]
        if not outer and all(self._counts[id(x)] <= 1 for x in candidates):
            return recipe
        self.shares_containers, number_of = True, self._identities.own_number
        is_unnumbered = any(
            self._counts[id(x)] > 1 and number_of(x) == UNSHARED for x in candidates
        )
        if is_unnumbered and current_plan.get().is_used:
            problem = f"tensors decide whether two results are the same {type(value).__name__}"
            error = run_eagerly(problem, "return a copy of one")
            raise with_remedy(error, model_of(value).remedy_for_change(value))
        if not self._identities.is_copy(value):
            return _Shared(number_of(value), recipe)
        self.output(self._identities.number(value), is_link=True)
        return _Chosen(recipe, {number_of(x): self._getter(x) for x in outer})

    def _getter(self, container: Any) -> Getter:
        passed = self._heap.state(container, PassedIn)
        return getter_for(container, self._heap) if passed is None else passed.get

    def _recipe(self, value: Any) -> Recipe:
        model = model_of(value)
        if self._heap.source(value) is not None and not isinstance(value, Tensor):
            return Found(getter_for(value, self._heap))
        if (recipe := model.recipe(value, self)) is not None:
            return recipe
        if (parts := model.split(value)) is not None:
            keys, children = parts
            return Assembled(partial(model.build, type(value), keys), [*map(self.recipe, children)])
        if self._heap.site(value) is not None:
            raise unreturnable(value)
        return Found(getter_for(value, self._heap))
