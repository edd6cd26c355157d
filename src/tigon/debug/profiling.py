"""Times each op."""

from __future__ import annotations

import os
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tigon.core.dispatch import Handler
from tigon.core.observers import Instrument
from tigon.core.primitive import Attrs, Primitive
from tigon.core.tensor import Tensor


class _Event(NamedTuple):
    name: str
    start_ns: int
    duration_ns: int
    thread: int
    inputs: str


class OpTime(NamedTuple):
    """One row of a profile."""

    name: str
    calls: int
    seconds: float


class Profile(Instrument):
    """What `profile` returns. Printing it gives the table."""

    _name = "profile"

    def __init__(self) -> None:
        super().__init__()
        self._events: list[_Event] = []

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        start = time.perf_counter_ns()
        outputs = outer.apply(primitive, inputs, attrs)
        duration = time.perf_counter_ns() - start
        name = f"{attrs['callee'].name} (staged)" if "callee" in attrs else primitive.name
        types = ", ".join(str(x.type) for x in inputs)
        self._events.append(_Event(name, start, duration, threading.get_ident(), types))
        return outputs

    def rows(self) -> list[OpTime]:
        """The `name`, number of `calls` and total `seconds` of each op, the slowest first."""
        durations = defaultdict(list)
        for event in self._events:
            durations[event.name].append(event.duration_ns)
        rows = [OpTime(name, len(each), sum(each) / 1e9) for name, each in durations.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def table(self) -> str:
        """The rows as text."""
        rows = self.rows()
        total = sum(row.seconds for row in rows) or 1.0
        width = max([2, *[len(row.name) for row in rows]])
        lines = [f"{'op':<{width}} {'calls':>9} {'total ms':>11} {'mean us':>11} {'share':>7}"]
        for name, calls, seconds in rows:
            times = f"{seconds * 1e3:>11.3f} {seconds / calls * 1e6:>11.1f}"
            lines.append(f"{name:<{width}} {calls:>9} {times} {seconds / total:>7.1%}")
        return "\n".join(lines)

    __str__ = table

    def save_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write every op as an event in the JSON format that Chrome and Perfetto read."""
        import json  # Kept out of `import tigon`.

        first = min((event.start_ns for event in self._events), default=0)
        events = [
            {
                "name": event.name,
                "ph": "X",
                "ts": (event.start_ns - first) / 1e3,
                "dur": event.duration_ns / 1e3,
                "pid": os.getpid(),
                "tid": event.thread,
                "args": {"inputs": event.inputs},
            }
            for event in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)


def profile() -> Profile:
    """Time each op in this `with` block, those of derivatives included.

    A staged function still runs compiled, and is one op; its first call includes compiling it.

    >>> with profile() as timings:
    ...     step(batch)
    >>> print(timings.table())
    >>> timings.save_chrome_trace("step.json")
    """
    return Profile()
