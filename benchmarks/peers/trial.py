"""Picks the best form of a peer that has several."""

import timeit
from collections.abc import Callable, Iterable
from typing import Any

_CALLS = 4  # The first may compile.


def fastest(calls: Iterable[Callable[[], Any]]) -> Callable[[], Any]:
    calls = list(calls)
    if len(calls) == 1:
        return calls[0]
    return min(calls, key=lambda call: min(timeit.repeat(call, number=1, repeat=_CALLS)))
