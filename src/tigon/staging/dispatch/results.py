"""Takes a traced function's results apart, into outputs and a recipe that puts them together."""

from __future__ import annotations

from functools import partial
from typing import Any

from tigon.core.tensor import Tensor
from tigon.graph.builder import Symbol
from tigon.staging.trace.heap import Heap
from tigon.staging.trace.models import model_of
from tigon.staging.trace.recipes import Assembled, Found, Getter, Recipe, from_sources
from tigon.staging.trace.refusals import unreturnable
from tigon.staging.values.optionals import load_optional


def getter_for(thing: Any, heap: Heap) -> Getter:
    """How each call finds an object from outside."""
    if isinstance(thing, Symbol):
        raise thing.escaped()
    source = heap.source(thing)
    return (lambda leaves, sources: thing) if source is None else from_sources(source)


class Outputs:
    """Writes recipes, and collects the tensors that the compiled function must give for them."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.tensors: list[Tensor] = []

    def output(self, tensor: Tensor) -> None:
        self.tensors.append(tensor)

    def recipe(self, part: Any) -> Recipe:
        value = load_optional(part)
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
