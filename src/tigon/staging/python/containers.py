"""The constructors of containers, `sorted`, `heapq` and `bisect`, for dynamic containers too."""

from __future__ import annotations

import bisect
import heapq
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from tigon.ops.base.checks import raise_if
from tigon.staging.algorithms import heaps, sorting
from tigon.staging.trace.models import model_of
from tigon.staging.trace.plan import Remedy, Tag, remedied_by
from tigon.staging.trace.regions import current_region
from tigon.staging.values.calling import evaluate, library_call, resolve
from tigon.staging.values.comparing import depends_on_tensors
from tigon.staging.values.dispatching import without_none
from tigon.staging.values.dynamic.base import Form
from tigon.staging.values.dynamic.making import STAND_INS
from tigon.staging.values.dynamic.sequences import LIST, DynamicList
from tigon.staging.values.dynamic.tables import in_any_order
from tigon.staging.values.mutation import allocate_unknown, fresh, or_dynamic
from tigon.staging.values.operations import get_item, iterable, length, load, not_
from tigon.staging.values.operators import binary


def _making(dynamic: Callable[..., Any], static: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that gives a new container. `dynamic` also takes its tag."""

    def make(*args: Any, **kwargs: Any) -> Any:
        plan = current_region().trace.strategy.plan
        args, tag = tuple(map(without_none, args)), plan.tag_here()
        if plan.is_dynamic(tag):
            return dynamic(tag, *args, **kwargs)
        with remedied_by(Remedy(dynamic=[tag])):
            return static(*args, **kwargs)

    return make


def _sequence(tag: Tag, form: Form, items: Any) -> DynamicList:
    new = DynamicList.new(form, tag)
    new.extend(items)
    return new


def _deque(tag: Tag, iterable: Any = (), maxlen: Any = None) -> DynamicList:
    return _sequence(tag, Form(deque, deque(maxlen=maxlen).maxlen), iterable)


def _table(kind: type) -> Callable[..., Any]:
    def make(tag: Tag, /, *args: Any, **named: Any) -> Any:
        factory, args = (args[0], args[1:]) if kind is defaultdict and args else (None, args)
        new: Any = STAND_INS[kind].new(Form(kind, factory), tag)
        new.update(*args, **named)
        return new

    return make


def _static_sorted(items: Any, /, *, key: Any = None, **options: Any) -> Any:
    values = fresh(list(iterable(items)))
    keys = values if key is None else fresh([load(resolve(key)(value)) for value in values])
    order = evaluate(_order, keys, **options)
    return fresh([values[position] for position in order])


def _order(keys: list[Any], **options: Any) -> list[int]:
    return sorted(range(len(keys)), key=keys.__getitem__, **options)


def _dynamic_sorted(tag: Tag, items: Any, /, *, key: Any = None, **options: Any) -> Any:
    new = _sequence(tag, LIST, in_any_order(items) if key is None else items)
    new.sort(key=key, **options)
    return new


def _on_list(function: Any, staged: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that changes the list which is its first argument."""

    def counterpart(items: Any, /, *args: Any, **kwargs: Any) -> Any:
        items = load(without_none(items))
        if isinstance(items, DynamicList):
            return staged(items, *args, **kwargs)
        with or_dynamic(items):
            return library_call(function)(items, *args, **kwargs)

    return counterpart


def _search(is_right: bool) -> Callable[..., Any]:
    def search(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
        def is_before(position: Any) -> Any:
            item = load(get_item(a, position))
            item = item if key is None else load(resolve(key)(item))
            return not_(binary("lt", x, item)) if is_right else binary("lt", item, x)

        raise_if(lo < 0, ValueError("lo must be non-negative"))
        return sorting.bisect(lo, length(a) if hi is None else hi, is_before)

    return search


def _bisect(function: Any, is_right: bool) -> Callable[..., Any]:
    def counterpart(*args: Any, **kwargs: Any) -> Any:
        args = tuple(load(without_none(arg)) for arg in args)
        is_staged = depends_on_tensors((args, kwargs)) or (
            args and model_of(args[0]).indexed(args[0])
        )
        return (_search(is_right) if is_staged else library_call(function))(*args, **kwargs)

    return counterpart


def _insort(is_right: bool) -> Callable[..., None]:
    def insort(a: DynamicList, x: Any, *bounds: Any, key: Any = None, **named: Any) -> None:
        rank = x if key is None else load(resolve(key)(x))
        a.insert(_search(is_right)(a, rank, *bounds, key=key, **named), x)

    return insort


def _best_few(function: Any, reverse: bool) -> Callable[..., Any]:
    def dynamic(tag: Tag, n: Any, iterable: Any, key: Any = None) -> Any:
        items = _dynamic_sorted((tag, "all"), iterable, key=key, reverse=reverse)
        return items[: resolve(max)(n, 0)]

    return _making(dynamic, library_call(function))


_HEAP_FUNCTIONS = ("heappush", "heappop", "heapify", "heapreplace", "heappushpop")

CONTAINERS: dict[Any, Callable[..., Any]] = {
    list: _making(
        lambda tag, items=(): _sequence(tag, LIST, items),
        lambda *items: allocate_unknown(list(*map(iterable, items))),  # It looks at no item.
    ),
    deque: _making(_deque, library_call(deque)),
    **{
        x: _making(_table(x), library_call(x))
        for x in (set, dict, defaultdict, Counter, OrderedDict)
    },
    sorted: _making(_dynamic_sorted, _static_sorted),
    **{getattr(heapq, x): _on_list(getattr(heapq, x), getattr(heaps, x)) for x in _HEAP_FUNCTIONS},
    heapq.nsmallest: _best_few(heapq.nsmallest, False),
    heapq.nlargest: _best_few(heapq.nlargest, True),
    bisect.bisect_left: _bisect(bisect.bisect_left, False),
    bisect.bisect_right: _bisect(bisect.bisect_right, True),
    bisect.insort_left: _on_list(bisect.insort_left, _insort(False)),
    bisect.insort_right: _on_list(bisect.insort_right, _insort(True)),
}
