"""The stages of a pipeline, as iterators over any items.

As in TensorFlow, each can go on after its source has raised, which `ignore_errors` relies on. A
generator ends once an error passes through it, so these catch errors and yield them as `_Failure`s.
"""

from __future__ import annotations

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from tigon.tf.errors import OpError

P = ParamSpec("P")
Items = Iterator[Any]

END = object()
_DRAWS_AT_A_TIME = 256


class _Failure(NamedTuple):
    error: Exception


def _attempts(source: Items) -> Items:
    while True:
        try:
            yield from source
            return
        except Exception as error:
            yield _Failure(error)


def _successes(source: Items, take: Callable[[Any], Items]) -> Items:
    """What `take` yields for each item, with the failures in their places."""
    for item in _attempts(source):
        yield from [item] if type(item) is _Failure else take(item)


def _raised(item: Any) -> Any:
    if type(item) is _Failure:
        raise item.error
    return item


def _resumable(stage: Callable[P, Items]) -> Callable[P, Items]:
    return functools.wraps(stage)(lambda *args, **kwargs: map(_raised, stage(*args, **kwargs)))


def _fill(held: list[Any], source: Items, count: float) -> Items:
    """Move items to `held` until it has so many. Only failures are yielded."""
    while len(held) < count and (item := next(source, END)) is not END:
        if type(item) is _Failure:
            yield item
        else:
            held.append(item)


def without_errors(source: Items, report: Callable[[Exception], None]) -> Items:
    """Only TensorFlow's classes of error are passed over: any other is a fault of the program."""

    def is_kept(item: Any) -> bool:
        if is_dropped := type(item) is _Failure and isinstance(item.error, OpError):
            report(item.error)
        return not is_dropped

    return map(_raised, filter(is_kept, _attempts(source)))


@_resumable
def chunks(source: Items, size: int, drop_remainder: bool) -> Items:
    """Lists of so many items. An error loses those that have been gathered."""
    while True:
        try:
            chunk = list(itertools.islice(source, size))
        except Exception as error:
            yield _Failure(error)
            continue
        if len(chunk) < (size if drop_remainder else 1):
            return
        yield chunk


@_resumable
def sliced(source: Items, start: int, stop: int | None, step: int = 1) -> Items:
    """`islice`, in which an error counts as no item."""
    position, attempts = 0, _attempts(source)
    while position != stop and (item := next(attempts, END)) is not END:
        is_failure = type(item) is _Failure
        if is_failure or (position >= start and (position - start) % step == 0):
            yield item
        position += not is_failure


@_resumable
def shuffled(source: Items, size: float, random: np.random.Generator) -> Items:
    buffer, attempts = list[Any](), _attempts(source)
    yield from _fill(buffer, attempts, size)
    places = itertools.chain.from_iterable(
        random.integers(len(buffer), size=_DRAWS_AT_A_TIME).tolist() for _ in itertools.count()
    )
    for item in attempts:
        if type(item) is not _Failure:
            place = next(places)
            item, buffer[place] = buffer[place], item
        yield item
    yield from map(buffer.__getitem__, random.permutation(len(buffer)).tolist())


@_resumable
def repeated(start: Callable[[], Items], times: int) -> Items:
    """A negative number of `times` has no end, unless a pass gives nothing."""
    for _ in itertools.count() if times < 0 else range(times):
        is_empty = True
        for item in _attempts(start()):
            is_empty = is_empty and type(item) is _Failure
            yield item
        if is_empty:
            return


@_resumable
def recorded(source: Items, keep: Callable[[Any], None], finish: Callable[[], None]) -> Items:
    """The items, each of which is handed to `keep`. At the end comes a call of `finish`."""
    for item in _attempts(source):
        if type(item) is not _Failure:
            keep(item)
        yield item
    finish()


@_resumable
def zipped(sources: Sequence[Items]) -> Items:
    """An error in one source drops the items of the others too, so that they stay in step."""
    for row in zip(*map(_attempts, sources), strict=False):
        yield next((item for item in row if type(item) is _Failure), row)


@_resumable
def interleaved(sources: Items, width: int, block: int) -> Items:
    """`block` items in turn from each of `width` open sources."""
    waiting = _attempts(sources)
    slots: deque[Items | None] = deque([None] * width)
    while slots:
        if (source := slots.popleft()) is None:
            while type(found := next(waiting, None)) is _Failure:
                yield found
            if found is None:
                continue
            source = _attempts(found)
        count = 0
        for item in itertools.islice(source, block):
            count += 1
            yield item
        slots.append(source if count == block else None)


@_resumable
def chosen(sources: Sequence[Items], choose: Callable[[set[int]], Any], stops: bool) -> Items:
    """An item from each source that `choose(spent)` names, until that gives None."""
    attempts, spent = list(map(_attempts, sources)), set[int]()
    while len(spent) < len(sources) and (number := choose(spent)) is not None:
        if (item := next(attempts[number], END)) is not END:
            yield item
        elif stops:
            return
        else:
            spent.add(number)


@_resumable
def windows(source: Items, span: int, shift: int, drop_remainder: bool) -> Items:
    """Lists of `span` items, whose starts are `shift` apart."""
    attempts, held = _attempts(source), list[Any]()
    while True:
        yield from _fill(held, attempts, span)
        if len(held) < (span if drop_remainder else 1):
            return
        yield held[:]
        yield from _fill(held, attempts, shift)
        del held[:shift]


@_resumable
def groups(pairs: Items, size_of: Callable[[int], int], drop_remainder: bool = False) -> Items:
    """From pairs of a key and an item, to pairs of a key and a list of `size_of(key)` items."""
    held: dict[int, list[Any]] = {}

    def take(pair: tuple[int, Any]) -> Items:
        key, item = pair
        held.setdefault(key, []).append(item)
        if len(held[key]) >= size_of(key):
            yield key, held.pop(key)

    yield from _successes(pairs, take)
    yield from () if drop_remainder else sorted(held.items())


def chained(sources: Iterable[Items]) -> Items:
    return interleaved(iter(sources), 1, 2**62)
