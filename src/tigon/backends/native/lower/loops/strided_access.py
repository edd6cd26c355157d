"""Reads and writes evenly spaced elements. Gathers and scatters take several times as long."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Size, is_number, plus, times
from tigon.backends.native.toolchain.ir_builder import Type, Val

MAX_INTERLEAVED = 4
"""Rows that are longer fill enough of a vector by themselves."""

_MAX_SHUFFLED_BYTES = 32  # Further apart, too little of each vector is of use.


def load_spaced(address: Val, type: Type, offset: Size, stride: Size) -> Val:
    """Load whole vectors over the span, and shuffle out every `stride`th element.

    Elements that are far apart are loaded one by one. Nothing outside the span is touched.
    """
    count, value = type.lanes, address.code.constant(0, type)
    if count == 1:
        return load(address, type, offset)
    if isinstance(stride, Val) or abs(stride) * type.dtype.itemsize > _MAX_SHUFFLED_BYTES:
        for lane in range(count):
            element = load(address, Type(type.dtype), plus(offset, times(lane, stride)))
            value = value.with_lane(lane, element)
        return value
    places = [lane * stride for lane in range(count)]
    last_start = max(places) + 1 - count
    for start in [*range(min(places), last_start, count), last_start]:
        order = [
            count + place - start if 0 <= place - start < count else lane
            for lane, place in enumerate(places)
        ]
        value = value.shuffle(order, load(address, type, plus(offset, start)))
    return value


def interleaved(columns: Sequence[Val]) -> Val:
    """The first lane of each, then the second lane of each, and so on."""
    count, lanes = len(columns), columns[0].lanes
    spread = [column.shuffle([n // count for n in range(count * lanes)]) for column in columns]
    rows = spread[0]
    for position, column in enumerate(spread[1:], 1):
        order = [n + rows.lanes if n % count == position else n for n in range(rows.lanes)]
        rows = rows.shuffle(order, column)
    return rows


def store_spaced(address: Val, value: Val, offset: Size, stride: Size) -> None:
    """The elements between are left alone, since another thread may be writing them."""
    if is_number(stride, -1):
        store(address, value.shuffle(range(value.lanes)[::-1]), plus(offset, 1 - value.lanes))
        return
    for lane in range(value.lanes):
        store(address, value.lane(lane), plus(offset, times(lane, stride)))
