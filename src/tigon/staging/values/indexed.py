"""Iterables whose items can be had by a staged index, so that a loop over them can be staged."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.core.errors import staging_error
from tigon.core.tensor import Tensor
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.math.arithmetic import maximum, minimum
from tigon.staging.arrays.staged_array import is_staged
from tigon.staging.trace.models import model_of
from tigon.staging.trace.unprintable import Unprintable
from tigon.staging.values.calling import evaluate
from tigon.staging.values.generators import Pushed, enumerated
from tigon.staging.values.operations import iterable


def resumed_iterator() -> Exception:
    return staging_error(
        "an iterator is used again after a `break` or a `zip` has used part of it",
        cause="how many items are left is known only when the compiled code runs",
        fix="keep an index, and loop over a `range` from there",
    )


class Indexed(Unprintable):
    """Items by their index. Its length is an integer, a weak tensor, or None if it has no end."""

    def __init__(self, length: Any, item: Callable[[Any], Any], is_iterator: bool = True) -> None:
        self.length, self.item, self.is_iterator = length, item, is_iterator
        self.position = 0
        self.may_grow: Callable[[], Any] | None = None
        """Gives the length now, for a list to which the body of the loop may add."""
        self.is_partly_used = False
        """Whether staged code has taken from this iterator a number of items that is not known."""

    def current_length(self) -> Any:
        return self.length if self.may_grow is None else self.may_grow()

    def _require_known_position(self) -> None:
        if self.is_iterator and self.is_partly_used:
            raise resumed_iterator()

    def __iter__(self) -> Indexed:
        return self if self.is_iterator else Indexed(self.length, self.item)

    def __next__(self) -> Any:
        self._require_known_position()
        if self.length is not None and self.position >= operator.index(self.length):
            raise StopIteration
        self.position += 1
        return self.item(self.position - 1)

    def take(self) -> Indexed:
        """What is left, for a loop that will use it up."""
        self._require_known_position()
        start, length, item = self.position, self.length, self.item
        if self.is_iterator:
            self.length, self.position = 0, 0
        if not start:
            rest = Indexed(length, item)
            rest.may_grow = self.may_grow
            return rest
        return Indexed(None if length is None else length - start, lambda i: item(i + start))


class _Progression:
    """The items of a range, by their index."""

    def __init__(self, start: Any, step: Any) -> None:
        self.start, self.step = start, step

    def __call__(self, index: Any) -> Any:
        start, step = self.start, self.step
        if not any(isinstance(part, Tensor) for part in (start, step, index)):
            return start + step * index
        # The items of a range fit in 64 bits if its bounds do, so this needs no check.
        return (asarray(start) + asarray(step) * asarray(index))._with_weak(True)


def is_in_range(number: Any, numbers: Any) -> Tensor | None:
    """`number in numbers`, or None unless these are a real scalar and a range."""
    if isinstance(numbers, range):
        numbers = over_range(numbers) if is_staged(number) or type(number) is Tensor else None
    elif not isinstance(numbers, Indexed) or numbers.is_iterator:
        return None
    if numbers is None or not isinstance(items := numbers.item, _Progression):
        return None
    if not (is_staged(number) or isinstance(number, Tensor | int | float | np.number)):
        return None
    if (x := asarray(number)).ndim or x.dtype.kind == "c":
        return None
    x = x.astype(np.result_type(x.dtype, np.int64))
    first, step, last = map(asarray, (items.start, items.step, items(numbers.length - 1)))
    is_between = (numbers.length > 0) & (minimum(first, last) <= x) & (x <= maximum(first, last))
    found: Tensor = is_between & (x % step == first % step)
    return found


def over_range(numbers: range) -> Indexed:
    length = max(0, -((numbers.start - numbers.stop) // numbers.step))  # `len` may overflow.
    return Indexed(length, _Progression(numbers.start, numbers.step))


def as_indexed(items: Any) -> Indexed | None:
    indexed: Indexed | None = model_of(items).indexed(items)
    return indexed


def staged_range(*bounds: Any) -> Indexed:
    for bound in map(asarray, bounds):
        if bound.dtype.kind not in "iu" or bound.ndim:
            raise TypeError(f"range: expected an integer scalar, got {bound.type}")
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    raise_if(step == 0, ValueError("range() arg 3 must not be zero"))
    start, stop, step = (asarray(bound, "int64") for bound in (start, stop, step))
    if len(bounds) < 3:
        length = maximum(stop, start) - start
    else:
        length = maximum(-((start - stop) // step), 0)
    return Indexed(length._with_weak(True), _Progression(start, step), False)


def staged_count(start: Any = 0, step: Any = 1) -> Indexed:
    return Indexed(None, lambda index: start + step * index)


def staged_enumerate(items: Any, /, start: Any = 0) -> Any:
    if isinstance(items, Pushed):
        return enumerated(items, start)
    if (inner := as_indexed(items)) is None:
        return enumerate(iterable(items), start)
    rest = inner.take()
    return Indexed(rest.length, lambda index: (index + start, rest.item(index)))


def staged_zip(*iterables: Any, strict: bool = False) -> Any:
    found = [indexed for indexed in map(as_indexed, iterables) if indexed is not None]
    if not found or len({id(indexed) for indexed in found}) != len(iterables):
        return zip(*map(iterable, iterables), strict=strict)
    parts = [indexed.take() for indexed in found]
    for indexed in found:
        indexed.is_partly_used = True
    lengths = [part.length for part in parts if part.length is not None]
    length: Any = lengths[0] if lengths else None
    for other in lengths[1:]:
        if strict:
            raise_if(other != length, ValueError("zip() arguments differ in length"))
        is_static = isinstance(other, int) and isinstance(length, int)
        length = min(length, other) if is_static else minimum(length, other)._with_weak(True)
    return Indexed(length, lambda index: tuple(part.item(index) for part in parts))


def staged_reversed(items: Any) -> Any:
    inner = as_indexed(items)
    if inner is None or (inner is items and inner.is_iterator):
        return evaluate(reversed, items)
    return Indexed(inner.length, lambda index: inner.item(inner.length - 1 - index))
