"""Which objects a checkpoint reaches from an object, and by what names. These are TensorFlow's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tigon.core.dtypes import Array
from tigon.core.variable import Variable
from tigon.tf._checkpoint.saved import Path

Children = Callable[[Any], dict[Path, Any]]

# Keras's own lists of what other attributes hold. Their order changes as weights are frozen.
_REDUNDANT = {
    *("_trainable_variables", "_non_trainable_variables", "_layers", "_seed_generators"),
    *("_metrics", "_operations_by_depth", "_functional"),
}


class Trackable:
    """An object whose attributes a checkpoint follows. Keras's are known without this."""

    def _tracked(self) -> dict[Path, Any]:
        return named(vars(self))


class Encoded(Trackable):
    """State of any size, which a checkpoint holds as a vector of bytes."""

    def _tracked(self) -> dict[Path, Any]:
        return {}

    def _encoded(self) -> Array:
        raise NotImplementedError

    def _decoded(self, value: Array, name: str) -> Any:
        """The state for `_restore`. This changes nothing, and raises if the value is damaged."""
        raise NotImplementedError

    def _restore(self, state: Any) -> None:
        raise NotImplementedError


def is_keras(thing: Any, *kinds: str) -> bool:
    """Whether it is of one of these classes of Keras's, which is never imported just to ask."""
    if (keras := sys.modules.get("keras")) is None:
        return False
    classes = [getattr(keras.random if k == "SeedGenerator" else keras, k) for k in kinds]
    return isinstance(thing, tuple(classes))


def is_step_counter(variable: Variable) -> bool:
    """An optimiser of Keras's counts in int64 on TensorFlow, and in int32 on other back ends."""
    is_counter = is_keras(variable, "Variable") and variable.name in ("iteration", "step_counter")
    return is_counter and variable.dtype == "int32"


def is_stateful(thing: Any) -> bool:
    """Whether it is a variable, or an object that may have some."""
    if isinstance(thing, Variable | Trackable):
        return True
    return is_keras(thing, "Layer", "Optimizer", "Metric", "SeedGenerator")


def items(container: Any) -> list[tuple[str, Any]]:
    if isinstance(container, Mapping):
        return [(str(key), value) for key, value in container.items()]
    is_sequence = isinstance(container, list | tuple)
    return [(str(n), value) for n, value in enumerate(container)] if is_sequence else []


def _within(path: Path, value: Any, seen: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Containers cannot be held weakly, so they are steps of a path and not objects."""
    if is_stateful(value):
        yield path, value
    elif isinstance(value, Mapping | list | tuple) and id(value) not in seen:
        fields = zip(getattr(value, "_fields", ()), value, strict=False)  # A named tuple's.
        for key, item in [*fields, *items(value)]:
            yield from _within((*path, key), item, (*seen, id(value)))


def named(attributes: Mapping[str, Any]) -> dict[Path, Any]:
    return dict(pair for name in sorted(attributes) for pair in _within((name,), attributes[name]))


def _operations(model: Any) -> dict[Path, Any]:
    """A Sequential's layers, by their place in the functional model that it has or will build."""
    if model._functional is not None:
        operations = model._functional._operations
    else:
        operations = [None, *{id(layer): layer for layer in model.layers}.values()]
    return dict(_within(("_functional", "_operations"), operations))


def _of_keras(thing: Any) -> dict[Path, Any]:
    """By attribute. Weights and layers that no attribute holds are numbered as they were made."""
    own = {name: value for name, value in vars(thing).items() if name not in _REDUNDANT}
    in_order = own.pop("_variables", ())  # An optimiser's or a metric's. Names are tried first.
    found = named(own) | named({"_variables": in_order})
    if not is_keras(thing, "Layer"):
        return found
    if is_keras(thing, "Sequential"):
        found |= _operations(thing)
    # The metrics and the losses that `compile` makes hold nothing that training needs.
    found = {k: x for k, x in found.items() if k[0][0] != "_" or not is_keras(x, "Metric")}
    known = set(map(id, found.values()))
    weights = [*thing._trainable_variables, *thing._non_trainable_variables]
    weights.sort(key=lambda weight: getattr(weight, "_number", 0))
    rest = {".weights": weights, ".layers": thing._layers, ".seeds": thing._seed_generators}
    unnamed = {name: [x for x in some if id(x) not in known] for name, some in rest.items()}
    return found | named(unnamed)


def children(thing: Any) -> dict[Path, Any]:
    if isinstance(thing, Variable):
        return {}
    return thing._tracked() if isinstance(thing, Trackable) else _of_keras(thing)


def reachable(root: Any, children_of: Children) -> Iterator[tuple[Any, dict[Path, Any]]]:
    """Each object once, the root first, with its children."""
    order, seen = [root], {id(root)}
    for thing in order:
        yield thing, (found := children_of(thing))
        for child in found.values():
            if id(child) not in seen:
                seen.add(id(child))
                order.append(child)
