"""Which objects a checkpoint reaches from an object, and by what names."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from tigon.core.variable import Variable

holders: list[type] = []
"""The classes whose attributes are followed. Keras's are known without being listed."""


def _keras_kind(thing: Any) -> str | None:
    if (keras := sys.modules.get("keras")) is None:
        return None
    kinds = {"layer": keras.Layer, "list": (keras.Optimizer, keras.Metric)}
    kinds["seed"] = keras.random.SeedGenerator
    return next((name for name, kind in kinds.items() if isinstance(thing, kind)), None)


def _items(container: Any) -> list[tuple[str, Any]]:
    if isinstance(container, Mapping):
        return [(str(key), value) for key, value in container.items()]
    is_sequence = isinstance(container, list | tuple)
    return [(str(n), value) for n, value in enumerate(container)] if is_sequence else []


def is_stateful(thing: Any) -> bool:
    """Whether it is a variable, or an object that may have some."""
    return isinstance(thing, (Variable, *holders)) or _keras_kind(thing) is not None


def _within(name: str, value: Any, seen: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Containers are not nodes of their own: an item's name includes its key."""
    if is_stateful(value):
        yield name, value
    elif id(value) not in seen:
        for key, item in _items(value):
            escaped = key.replace("%", "%25").replace("/", "%2F")
            yield from _within(f"{name}/{escaped}", item, (*seen, id(value)))


def _named(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return dict(pair for name in sorted(attributes) for pair in _within(name, attributes[name]))


def children(thing: Any) -> dict[str, Any]:
    """What Keras holds without a public name is numbered, in Keras's own order."""
    if isinstance(thing, Variable):
        return {}
    if (kind := _keras_kind(thing)) is None:
        return _named(vars(thing))
    if kind != "layer":
        return _named({"variables": [thing.state] if kind == "seed" else thing.variables})
    own = [*thing._trainable_variables, *thing._non_trainable_variables]
    public = _named({key: value for key, value in vars(thing).items() if not key.startswith("_")})
    found = {key: value for key, value in public.items() if not any(value is v for v in own)}
    layers = thing.layers if isinstance(thing, sys.modules["keras"].Model) else thing._layers
    unnamed = [layer for layer in layers if not any(layer is known for known in found.values())]
    return _named({".weights": own, ".layers": unnamed, ".seeds": thing._seed_generators}) | found
