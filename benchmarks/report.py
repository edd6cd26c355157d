"""Lays the measurements out as Markdown."""

import platform
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from llvmlite import binding

from benchmarks import workloads
from benchmarks.isolation import Crash
from benchmarks.measure import Measurement
from benchmarks.workloads import TIGON, Target

Outcomes = Mapping[str, Measurement | Crash]  # By peer.

PACKAGES = ("tigon", "numpy", "llvmlite", "numba", "jax", "tensorflow", "torch")


def report(results: Mapping[str, Outcomes], threads: int) -> str:
    timings = [row for name, outcomes in results.items() for row in _timing_rows(name, outcomes)]
    targets = [
        _target_row(name, target, outcomes)
        for name, outcomes in results.items()
        for target in getattr(workloads.load(name), "TARGETS", ())
    ]
    sections = [
        f"- CPU: {_cpu()}\n- Threads: {threads}\n- Versions: {', '.join(_versions())}",
        _table(["Workload", "Peer", "First call", "Steady", "Steady / Tigon's", "Result"], timings),
    ]
    if targets:
        sections.append(_table(["Workload", "Against", "Target", "Measured", "Verdict"], targets))
    return "\n\n".join(sections)


def correct_times(outcomes: Outcomes) -> dict[str, float]:
    """The steady time of each peer that gave the right answer. No other enters a ratio."""
    return {
        peer: outcome.cost_s
        for peer, outcome in outcomes.items()
        if isinstance(outcome, Measurement) and outcome.agrees
    }


def _timing_rows(name: str, outcomes: Outcomes) -> Iterator[list[str]]:
    times = correct_times(outcomes)
    for peer, outcome in outcomes.items():
        if isinstance(outcome, Crash):
            yield [name, peer, "", "", "", f"CRASHED: {outcome.reason}"]
            continue
        ratio = f"{times[peer] / times[TIGON]:.2f}x" if {peer, TIGON} <= times.keys() else ""
        first, steady = _duration(outcome.first_s), _duration(outcome.steady_s)
        steady += "" if outcome.per_s is None else f" ({outcome.per_s:,.0f} a second)"
        yield [name, peer, first, steady, ratio, "correct" if outcome.agrees else "WRONG"]


def _target_row(name: str, target: Target, outcomes: Outcomes) -> list[str]:
    times = correct_times(outcomes)
    workload = workloads.load(name)
    rivals = {peer for peer in workload.PEERS if not peer.startswith(TIGON)}
    rivals = {peer for peer in rivals if not target.peer or workloads.in_group(peer, target.peer)}
    rivals -= workloads.on_request(workload) - outcomes.keys()
    measured, goal = rivals & times.keys(), f"{target.speedup:.3g}x"
    name = name if target.ours == TIGON else f"{name}: {target.ours}"
    if target.ours not in times or not measured:
        return [name, target.peer or "the fastest peer", goal, "", "not measured"]
    fastest = min(measured, key=times.__getitem__)
    among = f", the fastest of {len(measured)} of {len(rivals)} peers" if len(rivals) > 1 else ""
    against = fastest + among
    ratio = times[fastest] / times[target.ours]
    verdict = "missed" if ratio < target.speedup else "met" if measured == rivals else "incomplete"
    return [name, against, goal, f"{ratio:.2f}x", verdict]


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    features = binding.get_host_cpu_features()
    widest = [name for name in ("avx512f", "avx2", "neon") if features.get(name)][:1]
    details = ", ".join([binding.get_host_cpu_name(), *widest])
    return f"{model[1] if model else platform.machine()} ({details})"


def _versions() -> Iterator[str]:
    yield f"Python {platform.python_version()}"
    for package in PACKAGES:
        for distribution in list(metadata.distributions(name=package))[:1]:
            yield f"{package} {distribution.version}"
