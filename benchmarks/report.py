"""Lays the measurements out as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks import workloads
from benchmarks.isolation import Crash
from benchmarks.measure import Measurement
from benchmarks.results import Outcomes, Results
from benchmarks.workloads import TIGON, Target, is_jax, is_tigon

WARM_SHARE = 0.5  # The target for a first call with a warm cache, as a share of a cold one.

TIMINGS = "Workload | Peer | Set-up | First call | Steady | Steady / Tigon's | Peak memory | Result"
TARGETS = "Workload | Against | Target | Measured | Verdict"
FIRST_CALLS = "Workload | Cold | JAX's quickest | No slower | Warm | Warm / cold | At most half"
SHARES = "Workload | Rate | The machine's peak | Share"


def report(results: Results) -> str:
    sections = ["\n".join(f"- {name}: {text}" for name, text in results.conditions.items())]
    for header, rows_of in [
        (TIMINGS, _timing_rows),
        (TARGETS, _target_rows),
        (FIRST_CALLS, _first_call_rows),
        (SHARES, lambda name, outcomes: _share_rows(name, outcomes, results.peaks)),
    ]:
        if rows := [row for pair in results.outcomes.items() for row in rows_of(*pair)]:
            sections.append(_table(header.split(" | "), rows))
    return "\n\n".join(sections)


def correct(outcomes: Outcomes) -> dict[str, Measurement]:
    """The peers that gave the right answer. No other enters a ratio."""
    return {
        peer: outcome
        for peer, outcome in outcomes.items()
        if isinstance(outcome, Measurement) and outcome.agrees
    }


def _timing_rows(name: str, outcomes: Outcomes) -> Iterator[list[str]]:
    ours = correct(outcomes).get(TIGON)
    for peer, outcome in outcomes.items():
        if isinstance(outcome, Crash):
            yield [name, peer, *[""] * 5, f"CRASHED: {outcome}"]
            continue
        rate = "" if outcome.per_s is None else f" ({outcome.per_s:,.0f} a second)"
        yield [
            name,
            peer,
            _duration(outcome.setup_s),
            _duration(outcome.first_s),
            _duration(outcome.steady_s) + rate + ", in turns" * outcome.took_turns,
            f"{outcome.cost_s / ours.cost_s:.2f}x" if ours and outcome.agrees else "",
            f"{outcome.peak_bytes >> 20} MiB",
            "correct" if outcome.agrees else "WRONG",
        ]


def _rivals(name: str, outcomes: Outcomes) -> set[str]:
    """The peers that a verdict waits for."""
    workload = workloads.load(name)
    excused = workloads.on_request(workload) - outcomes.keys()
    return {peer for peer in workload.PEERS if not is_tigon(peer)} - excused


def _verdict(is_met: bool, is_complete: bool = True) -> str:
    return "missed" if not is_met else "met" if is_complete else "incomplete"


def _label(name: str, ours: str) -> str:
    return name if ours == TIGON else f"{name}: {ours}"


def _target_rows(name: str, outcomes: Outcomes) -> Iterator[list[str]]:
    for target in getattr(workloads.load(name), "TARGETS", ()):
        yield [_label(name, target.ours), *_judged(target, _rivals(name, outcomes), outcomes)]


def _judged(target: Target, rivals: set[str], outcomes: Outcomes) -> list[str]:
    costs = {peer: outcome.cost_s for peer, outcome in correct(outcomes).items()}
    rivals = set(filter(target.is_against, rivals))
    measured, goal = rivals & costs.keys(), f"{target.speedup:.3g}x"
    if target.ours not in costs or not measured:
        return [target.peer or "the fastest peer", goal, "", "not measured"]
    fastest = min(measured, key=costs.__getitem__)
    among = f", the fastest of {len(measured)} of {len(rivals)} peers" if len(rivals) > 1 else ""
    ratio = costs[fastest] / costs[target.ours]
    verdict = _verdict(ratio >= target.speedup, measured == rivals)
    return [fastest + among, goal, f"{ratio:.2f}x", verdict]


def _first_call_rows(name: str, outcomes: Outcomes) -> Iterator[list[str]]:
    measured, rivals = correct(outcomes), set(filter(is_jax, _rivals(name, outcomes)))
    firsts = sorted((measured[peer].first_s, peer) for peer in rivals & measured.keys())
    for ours, outcome in measured.items():
        if outcome.warm_s is None:
            continue
        against = ["", "not measured" if rivals else ""]
        if firsts:
            seconds, peer = firsts[0]
            verdict = _verdict(outcome.first_s <= seconds, len(firsts) == len(rivals))
            against = [f"{peer}, {_duration(seconds)}", verdict]
        share = outcome.warm_s / outcome.first_s
        warm = [_duration(outcome.warm_s), f"{share:.2f}", _verdict(share <= WARM_SHARE)]
        yield [_label(name, ours), _duration(outcome.first_s), *against, *warm]


def _share_rows(name: str, outcomes: Outcomes, peaks: dict[str, float]) -> Iterator[list[str]]:
    workload = workloads.load(name)
    flops, moved = getattr(workload, "FLOPS", 0), int(getattr(workload, "BYTES", 0))
    precision = getattr(workload, "PRECISION", "float32")
    limits = [
        (flops, peaks.get(precision), "GFLOP/s", f"{precision} multiply-adds"),
        (moved, peaks.get(str(moved)), "GB/s", "a copy of as many bytes"),
    ]
    for ours, outcome in correct(outcomes).items():
        for amount, peak, unit, kind in limits:
            if is_tigon(ours) and amount and peak:
                rate = amount / outcome.cost_s
                figures = f"{rate / 1e9:.1f} {unit}", f"{peak / 1e9:.1f} {unit}, {kind}"
                yield [_label(name, ours), *figures, f"{rate / peak:.0%}"]


def _duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
