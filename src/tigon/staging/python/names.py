"""Reads and writes of the names that a function does not own: globals, closures and imports."""

from __future__ import annotations

import importlib
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from tigon.staging.arrays.shadows import shadowed
from tigon.staging.trace.guards import MISSING
from tigon.staging.trace.places import UNBOUND, Entry, Place, names_in
from tigon.staging.trace.refusals import unrepeatable
from tigon.staging.trace.regions import active_region, current_region
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.attributes import guard_attribute, read_outer
from tigon.staging.values.mutation import fresh, will_write


def outer(read: Any, name: str, to_append: bool = False) -> Any:
    """A global, built-in or closure variable, given as `lambda: name`."""
    region = active_region()
    holder = read.__closure__[0] if read.__closure__ else read.__globals__
    if region is None:
        return shadowed(read())
    if region.heap.site(holder) or region.heap.is_stored(holder, name):
        return read()
    if not _is_bound(read):
        label = f"whether `{name}` is defined"
        region.trace.sources.guard((id(holder), label), label, lambda _: _is_bound(read), False)
    return read_outer((id(holder), name), name, _getter(read), read(), None, to_append)


def _getter(read: Any) -> Callable[[object], Any]:
    """What `read` does. A guard does it on every call, and so must not need a second frame."""
    if read.__closure__:
        (cell,) = read.__closure__
        return lambda _: cell.cell_contents
    names, built_in, (name,) = read.__globals__, read.__builtins__, read.__code__.co_names
    return lambda _: names[name] if name in names else built_in[name]


def _is_bound(read: Callable[[], Any]) -> bool:
    try:
        read()
    except NameError:
        return False
    return True


def own(mention: Any) -> None:
    """Note the variables of a function that functions inside it may assign."""
    for name in names_in(mention):
        fresh(name.owner)


def bind(mention: Any, value: Any) -> Any:
    """The walrus, which must work from inside the lambdas that conversion adds."""
    names_in(mention)[0].set(value)
    return value


def will_rebind(read: Any, name: str) -> Place:
    """Before an assignment to a `nonlocal` or `global` name. `read` is `lambda: name`."""
    place = names_in(read)[0] if read.__closure__ else Entry(read.__globals__, name, name)

    def guarded() -> Any:
        return UNBOUND if place.get() is UNBOUND else outer(read, name)

    will_write(place, f"`{name}` is assigned", guarded, by_source=False)
    return place


def rebind(read: Any, name: str, value: Any) -> Any:
    """The walrus, on such a name."""
    will_rebind(read, name).set(value)
    return value


def imported(here: types.FunctionType, module: str, *names: str) -> None:
    """After `from module import names`. `here` is a lambda beside it."""
    if active_region() is not None:
        found = importlib.import_module(module, here.__globals__.get("__package__"))
        for name in names:
            guard_attribute(found, name, getattr(found, name, MISSING), exactly=True)


class Globals(Unprintable, Mapping[str, Any]):
    """What `globals()` gives in staged code."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def _guarded(self, label: str, read: Callable[[dict[str, Any]], Any]) -> Any:
        namespace, trace = self._namespace, current_region().trace
        value = read(namespace)
        if not trace.heap.is_stored(namespace, label):
            trace.sources.guard((id(namespace), label), label, lambda _: read(namespace), value)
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
        raise unrepeatable("`globals()` is changed")

    __setitem__ = __delitem__ = update = setdefault = pop = _refuse
