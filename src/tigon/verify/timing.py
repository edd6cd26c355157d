"""Whether a change pays, and from how many calls."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tigon.verify.records import TrialRun

MARGIN = 1.05  # a smaller gain is not told from noise, and not worth a change


@dataclass(frozen=True)
class Timing:
    """Of the calls that eager code makes, with their tracing and their backward passes."""

    calls: int
    traces: int
    before: float
    after: float
    cpu_speedup: float
    break_even: int | None

    @property
    def speedup(self) -> float:
        return self.before / self.after

    @property
    def pays(self) -> bool:
        return self.speedup >= MARGIN

    @property
    def is_doubtful(self) -> bool:
        """Whether the processor's time tells another story, as it does on a busy machine."""
        return self.pays != (self.cpu_speedup >= MARGIN)


def measure(
    number: int, outside: Collection[int], originals: Sequence[TrialRun], trials: Sequence[TrialRun]
) -> Timing:
    """Noise only ever adds time, so the quickest run of each kind counts."""

    def quickest(runs: Sequence[TrialRun]) -> dict[str, float]:
        run = min(runs, key=lambda run: run.total("seconds", number, outside))
        keys = "calls", "traces", "seconds", "cpu_seconds", "tracing_calls", "tracing_seconds"
        return {key: run.total(key, number, outside) for key in keys}

    old, new = quickest(originals), quickest(trials)
    share = new["calls"] / max(old["calls"], 1)  # other random draws may end a loop sooner
    before, after = max(old["seconds"] * share, 1e-9), max(new["seconds"], 1e-9)
    return Timing(
        calls=int(new["calls"]),
        traces=int(new["traces"]),
        before=before,
        after=after,
        cpu_speedup=old["cpu_seconds"] * share / max(new["cpu_seconds"], 1e-9),
        break_even=_break_even(before, new),
    )


def _break_even(before: float, new: dict[str, float]) -> int | None:
    """None if a staged call is no quicker, or if each call was traced."""
    steady_calls = new["calls"] - new["tracing_calls"]
    if not steady_calls:
        return None
    steady = (new["seconds"] - new["tracing_seconds"]) / steady_calls
    gain = before / new["calls"] - steady
    cost = new["tracing_seconds"] - steady * new["tracing_calls"]
    return max(1, math.ceil(cost / gain)) if gain > 0 else None
