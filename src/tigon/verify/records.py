"""What one run of the program left behind."""

import itertools
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

MAX_OUTPUT = 2**24  # bytes of standard output that are compared: the last ones

Json = dict[str, Any]


class CallPath(NamedTuple):
    """Where calls are made: the process, and the watched functions, down to the one called."""

    process: int
    chain: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TrialRun:
    changed: frozenset[int]
    status: int | None  # None if the time ran out
    seconds: float  # without the probe's own
    started: bool  # whether any Python process loaded the probe
    complete: bool  # whether each of them that made a call left its record
    sites: dict[CallPath, Json]  # as `probe.sites.Site` records them
    passed_over: frozenset[int]
    stdout: str
    stderr: str

    def sites_of(self, number: int, outside: Collection[int] = ()) -> Iterator[Json]:
        """The records of a function's calls, less those made within the functions `outside`."""
        for (_, chain), site in self.sites.items():
            if chain[-1] == number and not any(caller in outside for caller in chain[:-1]):
                yield site

    def total(self, key: str, number: int, outside: Collection[int] = ()) -> Any:
        return sum(site[key] for site in self.sites_of(number, outside))

    def encloses(self, outer: int, inner: int) -> bool:
        return any(chain[-1] == inner and outer in chain[:-1] for _, chain in self.sites)


def read_run(folder: Path, status: int | None, seconds: float, changed: frozenset[int]) -> TrialRun:
    """Gather the records that the run's processes left in `folder`, and the end of its output."""
    sites: dict[CallPath, Json] = {}
    passed_over: set[int] = set()
    complete, overhead = True, 0.0
    files = (folder / f"{process}.json" for process in itertools.count())
    for process, file in enumerate(itertools.takewhile(Path.exists, files)):
        try:
            record = json.loads(file.read_text(encoding="utf-8"))
        except ValueError:  # it was killed
            complete = False
            continue
        if record["bug"]:
            raise RuntimeError(f"the probe failed inside the program:\n{record['bug']}")
        for key, site in record["sites"].items():
            sites[CallPath(process, tuple(map(int, key.split())))] = site
        passed_over.update(record["passed_over"])
        overhead = max(overhead, record["overhead"])
    return TrialRun(
        changed=changed,
        status=status,
        seconds=seconds - overhead,
        started=(folder / "started").exists(),
        complete=complete,
        sites=sites,
        passed_over=frozenset(passed_over),
        stdout=_end_of(folder / "stdout", MAX_OUTPUT),
        stderr=_end_of(folder / "stderr", 2**16),
    )


def _end_of(path: Path, limit: int) -> str:
    with path.open("rb") as file:
        if file.seek(0, os.SEEK_END) <= limit:
            file.seek(0)
        else:
            file.seek(-limit, os.SEEK_END)
            file.readline()
        return file.read().decode("utf-8", "backslashreplace")
