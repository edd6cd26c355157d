"""Time by the clock and by the processor. A busy machine stretches the first far more."""

import time
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Times:
    wall: float = 0.0
    cpu: float = 0.0

    def __add__(self, other: "Times") -> "Times":
        return Times(self.wall + other.wall, self.cpu + other.cpu)

    def __sub__(self, other: "Times") -> "Times":
        return Times(self.wall - other.wall, self.cpu - other.cpu)


_wall, _cpu = time.perf_counter, time.process_time  # a test may put others in their place


def now() -> Times:
    return Times(_wall(), _cpu())
