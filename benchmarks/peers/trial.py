"""Picks the best form of a peer that has several."""

import timeit
from collections.abc import Callable, Iterable
from typing import Any

_TURNS = 8  # The forms take turns, so that all meet the same noise. The first call may compile.


def fastest(forms: Iterable[Callable[[], Any]]) -> Callable[[], Any]:
    calls = list(forms)
    if len(calls) == 1:
        return calls[0]
    turns = [[timeit.timeit(call, number=1) for call in calls] for _ in range(_TURNS)]
    best = [min(times) for times in zip(*turns, strict=True)]
    return calls[best.index(min(best))]
