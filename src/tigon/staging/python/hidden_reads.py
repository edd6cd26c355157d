"""Guards for what Python itself reads: to compare, format or match an object, or in `globals()`."""

from __future__ import annotations

import dataclasses
import importlib
import re
import types
from collections import deque
from collections.abc import Callable, Collection, Iterator, KeysView, Mapping, ValuesView
from typing import Any, NoReturn

from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.regions import Trace, active_region, current_region
from tigon.staging.values.mutation import refusal
from tigon.staging.values.unconverted import guard_attributes, is_record, own_attributes

_MAX_DEPTH = 6
_CONTAINERS = (tuple, list, set, frozenset, deque, KeysView, ValuesView)
_DESCRIBERS = ("__repr__", "__str__", "__hash__")  # Other special methods are always guarded.


def inspected(value: Any, names: Collection[str] = ()) -> Any:
    """A value that Python may now look into. It may also ask the parts for these attributes."""
    if (region := active_region()) is not None:
        _guard(region.trace, value, names, _MAX_DEPTH)
    return value


def _guard(trace: Trace, value: Any, names: Collection[str], depth: int) -> None:
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, _CONTAINERS):
        parts = list(value)
    elif is_record(value) and not isinstance(value, type):
        kind, own = type(value), own_attributes(value)
        shows_all = dataclasses.is_dataclass(kind) or isinstance(value, types.SimpleNamespace)
        wanted = {*names, *_DESCRIBERS, *(own if shows_all else ())}
        if "__match_args__" in names:
            wanted.update(getattr(kind, "__match_args__", ()))
        wanted = guard_attributes(trace, value, wanted, 1)
        parts = [getattr(value, name, None) for name in sorted(own & wanted)]
    else:
        return
    for part in parts if depth else ():
        _guard(trace, part, names, depth - 1)


def inspecting(call: Callable[..., Any], owner: Any = None) -> Callable[..., Any]:
    """`call`, after guards for its arguments and, if it is a method, for its `owner`."""
    fields = re.findall(r"\.(\w+)", owner) if isinstance(owner, str) else ()

    def guarded(*args: Any, **options: Any) -> Any:
        inspected((owner, args, options), fields)
        return call(*args, **options)

    return guarded


def imported(here: types.FunctionType, module: str, *names: str) -> None:
    """After `from module import names`. `here` is a lambda beside it."""
    if (region := active_region()) is not None:
        package = here.__globals__.get("__package__")
        guard_attributes(region.trace, importlib.import_module(module, package), names, 1)


class Globals(Mapping[str, Any]):
    """What `globals()` gives in staged code."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def _guarded(self, label: str, read: Callable[[dict[str, Any]], Any]) -> Any:
        namespace, trace = self._namespace, current_region().trace
        key, value = (id(namespace), label), read(namespace)
        if key not in trace.outer_stores:
            trace.guards.add(key, label, lambda _: read(namespace), value)
        return value

    def __getitem__(self, name: str) -> Any:
        value = self._guarded(name, lambda namespace: namespace.get(name, MISSING))
        if value is MISSING:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        yield from self._guarded("globals()", tuple)

    def __len__(self) -> int:
        return len(self._guarded("globals()", tuple))

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise refusal(current_region(), "`globals()` is changed", is_ours=False)

    __setitem__ = __delitem__ = update = setdefault = pop = _refuse
