"""Generators with tensor conditions. Such a one is *pushed*: it calls the body of its consumer.

    def odd(values):                        def odd(emit, values):
        for x in values:          =>            for x in values:
            if x % 2: yield x                       if x % 2:
                                                        if emit(x): return True

`emit` gives true once the consumer has left its loop. Conversion makes both forms.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType, GeneratorType
from typing import Any, NoReturn

from tigon.core.errors import StagingError
from tigon.staging.syntax.names import HOOKS
from tigon.staging.trace.choices import Choice
from tigon.staging.trace.models import Model, reachable
from tigon.staging.trace.own_code import staged
from tigon.staging.trace.plan import Remedy
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace, active_region, current_region
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.trace.user_code import forwarding
from tigon.staging.values.calling import resolve
from tigon.staging.values.dispatching import dispatch
from tigon.staging.values.mutation import fresh, will_mutate


class Pushed(Unprintable):
    """What stands for such a generator. Once it has been stopped, it cannot go on."""

    def __init__(self, push: Callable[[Callable[[Any], Any]], Any]) -> None:
        self._push, self._has_run, self._has_ended = push, False, False

    def run(self, emit: Callable[[Any], Any]) -> Any:
        """Gives whether `emit` has stopped it."""
        will_mutate(self, "a generator is advanced")
        if self._has_ended:
            return False
        if self._has_run:
            self._refuse()
        self._has_run = True
        is_stopped = self._push(emit)
        self._has_ended = is_stopped is False
        return is_stopped

    def _refuse(self, *_: object) -> NoReturn:
        raise run_eagerly(
            "Python steps through a generator that has a tensor condition",
            "use it once, in a `for`, a comprehension, `list`, `sum`, `min`, `max`, `any` or `all`",
        )

    __iter__ = __next__ = __contains__ = send = throw = close = _refuse


class PushedModel(Model):
    types = (Pushed,)
    may_be_chosen = False

    def examples(self, value: Any) -> list[Any]:
        return [(x for x in range(0))]

    def inspect(self, value: Any, names: Any) -> Any:
        return value._refuse()


@dataclass
class _Forms:
    """The state of a trace's root region."""

    pushes: dict[int, CodeType] = field(default_factory=dict)
    """By the `id` of a generator's code, that of its pushed form."""
    functions: dict[tuple[int, ...], FunctionType] = field(default_factory=dict)
    """One for each code and closure, so that a recursive generator is seen to call itself."""


def _forms(trace: Trace) -> _Forms:
    return trace.heap.state(trace.root, _Forms) or trace.heap.attach(trace.root, _Forms())


@forwarding
def generator(pull: FunctionType, push: FunctionType, /, *args: Any) -> Any:
    """What a call of a generator function gives. `pull` is the form that Python runs."""
    if (region := active_region()) is None:
        return pull(*args)
    forms, code = _forms(region.trace), push.__code__
    if code not in region.trace.strategy.plan.pushed:
        made = fresh(pull(*args))
        forms.pushes[id(made.gi_code)] = code
        return made
    cells = zip(code.co_freevars, push.__closure__ or (), strict=True)
    key = id(code), *[id(cell) for name, cell in cells if name != HOOKS]
    push = forms.functions.setdefault(key, push)
    return fresh(Pushed(lambda emit: resolve(push)(emit, *args)))


def own_generator(pull: FunctionType, push: FunctionType, /, *args: Any) -> Pushed:
    """The same for Tigon's own code."""
    return fresh(Pushed(lambda emit: push(emit, *args)))  # type: ignore[no-any-return]


def remedy_for_generator(iterator: Any) -> Remedy | None:
    """It may be inside the likes of `enumerate`, which show it only to the collector."""

    def parts(value: Any) -> list[Any]:
        return gc.get_referents(value) if type(value) in (enumerate, map, filter, tuple) else []

    pushes = _forms(current_region().trace).pushes
    codes = [x.gi_code for x in reachable(iterator, 3, parts) if isinstance(x, GeneratorType)]
    pushed = [pushes[id(code)] for code in codes if id(code) in pushes]
    return Remedy(pushed=pushed) if pushed else None


def generators_to_push(error: BaseException, trace: Trace) -> Remedy | None:
    """The remedy for a refusal that has come out of generators."""
    entry, found = error.__traceback__, []
    pushes = {n: x for n, x in _forms(trace).pushes.items() if x not in trace.strategy.plan.pushed}
    while entry is not None and isinstance(error, StagingError):
        found += [pushes[key]] if (key := id(entry.tb_frame.f_code)) in pushes else []
        entry = entry.tb_next
    return Remedy(pushed=found) if found else None


@forwarding
def emit_all(emit: Callable[[Any], Any], items: Any) -> Any:
    """`yield from`, or a `for` clause."""
    return items.run(emit) if isinstance(items, Pushed) else _emit_each(emit, items)


@staged
def _emit_each(emit: Callable[[Any], Any], items: Any) -> Any:
    for item in items:  # noqa: SIM110 (`any` is itself written with this)
        if emit(item):
            return True
    return False


def mapped(function: Callable[[Any], Any], items: Any) -> Pushed:
    return fresh(Pushed(lambda emit: emit_all(lambda item: emit(function(item)), items)))  # type: ignore[no-any-return]


def from_each_option(choice: Choice) -> Pushed:
    return fresh(Pushed(lambda emit: dispatch(choice, lambda items: emit_all(emit, items))))  # type: ignore[no-any-return]


@staged
def filtered(test: Callable[[Any], Any], items: Any) -> Iterator[Any]:
    for item in items:
        if test(item):
            yield item


@staged
def taken_while(test: Callable[[Any], Any], items: Any) -> Iterator[Any]:
    for item in items:
        if not test(item):
            return
        yield item


@staged
def dropped_while(test: Callable[[Any], Any], items: Any) -> Iterator[Any]:
    is_dropping = True
    for item in items:
        if is_dropping and not test(item):
            is_dropping = False
        if not is_dropping:
            yield item


@staged
def accumulated(combine: Callable[[Any, Any], Any], items: Any, total: Any) -> Iterator[Any]:
    if total is not None:
        yield total
    for item in items:
        total = item if total is None else combine(total, item)
        yield total


@staged
def enumerated(items: Any, count: Any) -> Iterator[Any]:
    for item in items:
        yield count, item
        count += 1


@staged
def first_few(items: Any, count: Any) -> Iterator[Any]:
    if count > 0:
        for item in items:
            yield item
            count -= 1
            if count == 0:
                break


@staged
def first_of(items: Any, otherwise: Callable[[], Any]) -> Any:
    """`next`."""
    for item in items:
        return item
    return otherwise()
