"""`map`, `filter` and the functions of `itertools`, where tensors decide what they give."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from tigon.core.tensor import ArrayMethods
from tigon.ops.base.checks import raise_if
from tigon.staging.trace.plan import Remedy, remedied_by
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import current_region
from tigon.staging.trace.user_code import forwarding
from tigon.staging.values import generators, indexed, operations
from tigon.staging.values.calling import library_call, resolve
from tigon.staging.values.comparing import depends_on_tensors
from tigon.staging.values.inspection import inspected
from tigon.staging.values.mutation import allocate_unknown, fresh
from tigon.staging.values.operations import load, not_, truth
from tigon.staging.values.operators import binary


def _converted(function: Any) -> Callable[..., Any]:
    return lambda *items: load(resolve(function)(*items))


def _has_open_length(items: Any) -> bool:
    length = getattr(indexed.as_indexed(items), "length", 0)
    return isinstance(items, generators.Pushed) or not isinstance(length, int | None)


def _calling_back(builtin: Callable[..., Any], iterables: slice) -> Callable[..., Any]:
    def counterpart(function: Any, /, *args: Any, **options: Any) -> Any:
        given = list(args)
        given[iterables] = map(operations.iterable, given[iterables])
        return allocate_unknown(builtin(_converted(function), *given, **options))

    return counterpart


def _map(function: Any, /, *args: Any, **options: Any) -> Any:
    if len(args) != 1 or options or not _has_open_length(args[0]):
        return _calling_back(map, slice(None))(function, *args, **options)
    return generators.mapped(_converted(function), args[0])


def _testing(builtin: Callable[..., Any], staged: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """For `filter` and its kin. One whose test has given a tensor is a pushed generator."""

    def counterpart(function: Any, items: Any, /) -> Any:
        plan, test = current_region().trace.strategy.plan, _converted(function or bool)
        if plan.is_dynamic(tag := plan.tag_here()) or _has_open_length(items):
            return staged(test, items)

        def in_python(item: Any) -> bool:
            outcome = truth(test(item))
            with remedied_by(Remedy(dynamic=[tag])):
                return bool(outcome)

        return fresh(builtin(in_python, operations.iterable(items)))

    return counterpart


_filter = _testing(filter, generators.filtered)


def _filter_false(function: Any, items: Any, /) -> Any:
    test = _converted(function or bool)
    return _filter(forwarding(lambda item: not_(test(item))), items)


def _compress(data: Any, selectors: Any) -> Any:
    pairs = fresh(indexed.staged_zip(data, selectors))
    return _map(forwarding(lambda pair: pair[0]), _filter(forwarding(lambda pair: pair[1]), pairs))


def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    combine = functools.partial(binary, "add") if func is None else _converted(func)
    if _has_open_length(iterable):
        return generators.accumulated(combine, iterable, initial)
    return fresh(itertools.accumulate(operations.iterable(iterable), combine, initial=initial))


def _groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    def known_key(item: Any) -> Any:
        found = item if key is None else _converted(key)(item)
        if depends_on_tensors(found):
            raise run_eagerly("tensors decide the groups of `groupby`", "compare in a `for` loop")
        return inspected(found)

    groups = itertools.groupby(operations.iterable(iterable), known_key)
    return fresh((found, fresh(group)) for found, group in groups)  # type: ignore[no-any-return]


def _islice(items: Any, /, *bounds: Any) -> Any:
    stop = bounds[0] if len(bounds) == 1 else None
    if stop is None or not (_has_open_length(items) or isinstance(stop, ArrayMethods)):
        return library_call(itertools.islice)(items, *bounds)
    raise_if(stop < 0, ValueError("the stop of islice() must not be negative"))
    return generators.first_few(items, stop)


ITERATORS: dict[Any, Callable[..., Any]] = {
    map: _map,
    filter: _filter,
    itertools.filterfalse: _filter_false,
    itertools.takewhile: _testing(itertools.takewhile, generators.taken_while),
    itertools.dropwhile: _testing(itertools.dropwhile, generators.dropped_while),
    itertools.compress: _compress,
    itertools.accumulate: _accumulate,
    itertools.groupby: _groupby,
    itertools.islice: _islice,
    itertools.starmap: _calling_back(itertools.starmap, slice(1)),
    functools.reduce: _calling_back(functools.reduce, slice(1)),
}
