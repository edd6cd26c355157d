"""Times each op, and each line of compiled code."""

from __future__ import annotations

import linecache
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tigon.core.dispatch import EAGER, Handler, chain
from tigon.core.observers import Instrument, Observer, active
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


class LineTime(NamedTuple):
    """One row of a profile of compiled code."""

    places: tuple[tuple[str, int], ...]
    """A file and a line, or several whose work is fused."""
    kind: str
    """Either "host call" or "copy", or empty for other work."""
    calls: int
    """How many host calls or copies there were."""
    seconds: float

    @property
    def label(self) -> str:
        """As `model.py:7,8`."""
        lines = defaultdict(list)
        for file, line in self.places:
            lines[os.path.basename(file)].append(str(line))
        return " ".join(f"{file}:{','.join(each)}" for file, each in lines.items()) or "?"


class Profile(Instrument):
    """What `profile` returns. Printing it gives the table."""

    _name = "profile"

    def __init__(self) -> None:
        super().__init__()
        self._events: list[_Event] = []
        self._lines: list[LineTime] = []
        self._not_counted: dict[int, int] = defaultdict(int)  # Nanoseconds, by thread.

    def _apply(
        self, outer: Handler, primitive: Primitive, inputs: Sequence[Tensor], attrs: Attrs
    ) -> Sequence[Tensor]:
        thread = threading.get_ident()
        skipped, start = self._not_counted[thread], time.perf_counter_ns()
        outputs = outer.apply(primitive, inputs, attrs)
        start += self._not_counted[thread] - skipped
        duration = time.perf_counter_ns() - start
        name = f"{attrs['callee'].name} (staged)" if "callee" in attrs else primitive.name
        types = ", ".join(str(x.type) for x in inputs)
        self._events.append(_Event(name, start, duration, thread, types))
        return outputs

    def _add_lines(self, lines: Iterable[LineTime]) -> None:
        self._lines.extend(lines)

    def lines(self) -> list[LineTime]:
        """The `places`, `kind`, `calls` and `seconds` of native code's lines, slowest first."""
        groups = defaultdict(list)
        for line in self._lines:
            groups[line.places, line.kind].append(line)
        totals = [
            LineTime(*key, sum(x.calls for x in each), sum(x.seconds for x in each))
            for key, each in groups.items()
        ]
        return sorted(totals, key=lambda row: -row.seconds)

    def rows(self) -> list[OpTime]:
        """The `name`, number of `calls` and total `seconds` of each op, the slowest first."""
        durations = defaultdict(list)
        for event in self._events:
            durations[event.name].append(event.duration_ns)
        rows = [OpTime(name, len(each), sum(each) / 1e9) for name, each in durations.items()]
        return sorted(rows, key=lambda row: -row.seconds)

    def table(self) -> str:
        """The rows as text, and under them the lines, if there are any."""
        rows = self.rows()
        total = sum(row.seconds for row in rows) or 1.0
        width = max([2, *[len(row.name) for row in rows]])
        lines = [f"{'op':<{width}} {'calls':>9} {'total ms':>11} {'mean us':>11} {'share':>7}"]
        for name, calls, seconds in rows:
            times = f"{seconds * 1e3:>11.3f} {seconds / calls * 1e6:>11.1f}"
            lines.append(f"{name:<{width}} {calls:>9} {times} {seconds / total:>7.1%}")
        return "\n".join([*lines, *self._table_of_lines()])

    def _table_of_lines(self) -> Iterator[str]:
        if not (rows := self.lines()):
            return
        total = sum(row.seconds for row in rows) or 1.0
        width = max(len("line"), *[len(row.label) for row in rows])
        yield f"\n{'line':<{width}} {'total ms':>11} {'share':>7}  source"
        for row in rows:
            times = f"{row.seconds * 1e3:>11.3f} {row.seconds / total:>7.1%}"
            mark = f"[{row.kind} x{row.calls}] " if row.kind else ""
            source = "; ".join(linecache.getline(*place).strip() for place in row.places)
            yield f"{row.label:<{width}} {times}  {mark}{source}".rstrip()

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


@contextmanager
def not_counted(profiles: Sequence[Profile]) -> Iterator[None]:
    """Leave this block's time out of the op that is running."""
    start = time.perf_counter_ns()
    yield
    for each in profiles:
        each._not_counted[threading.get_ident()] += time.perf_counter_ns() - start


def is_only_profiled() -> bool:
    """Whether ops run at once, and nothing watches them that might keep their operands."""
    return chain.get().base is EAGER and all(isinstance(x, Profile) for x in active(Observer))


def profile() -> Profile:
    """Time each op in this `with` block, those of derivatives included.

    A staged function still runs compiled, and is one op. Native code is timed by line too.

    >>> with profile() as timings:
    ...     step(batch)
    >>> print(timings.table())
    >>> timings.save_chrome_trace("step.json")
    """
    return Profile()
