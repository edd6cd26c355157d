"""Whether a run did what the first one did: call by call, in its variables, and in its output."""

import bisect
import itertools
import math
import operator
import signal
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tigon.verify import output
from tigon.verify.probe.checkpoints import UNLIKE
from tigon.verify.records import CallPath, Json, TrialRun

MAX_DRIFT = 0.25  # the most that amplified rounding is ever taken to explain
RARE = 20  # one checkpoint in so many may be off by more, as when rounding flips a ReLU

_ROUNDING = 8  # units in the last place
_SPREAD = 10  # how much further than the variables a value computed from them may drift


class Problem(NamedTuple):
    """The first way in which a run went wrong."""

    message: str
    fails: bool = False
    suspect: int | None = None  # the function in whose call it showed


class _Difference(NamedTuple):
    moment: float
    message: str
    number: int


@dataclass
class Judge:
    """Compares runs with `reference`. `names` are those of the watched functions."""

    reference: TrialRun
    tolerance: float
    names: Mapping[int, str]
    # What a second run of the unchanged program showed to mean nothing.
    timings: set[output.Position] = field(default_factory=set)
    stray_writes: set[tuple[CallPath, str]] = field(default_factory=set)

    def problem(
        self, run: TrialRun, exact_types: Collection[int] = (), values: bool = True
    ) -> Problem | None:
        """With `values` false, only what does not depend on random draws is compared."""
        comparison = _RunComparison(self, run, exact_types, values)
        first = min(comparison.differences(), default=None)
        suspect = first.number if first else None
        if run.status != 0 or not run.complete:
            return Problem(failure(run), True, suspect)
        if first:
            return Problem(first.message, False, suspect)
        for mismatch in self._mismatches(run, comparison) if values else ():
            return _wrong_line(mismatch)
        return None

    def output_problem(self, original: TrialRun) -> Problem | None:
        """Compare the program with nothing watched or moved, against the reference."""
        if original.status != 0:
            return Problem(failure(original), True)
        for mismatch in output.mismatches(
            original.stdout, self.reference.stdout, 0.0, self.timings
        ):
            return _wrong_line(mismatch)
        return None

    def learn_noise(self, again: TrialRun, reads_clock: bool) -> None:
        """Take from a second run of the unchanged program what need not be repeated."""
        longest = 2 * max(self.reference.seconds, again.seconds)
        for mismatch in output.mismatches(self.reference.stdout, again.stdout, None):
            if reads_clock and all(0 <= n <= longest for n in mismatch.numbers or (-1,)):
                self.timings.add(mismatch.position)
        for place, site in again.sites.items():
            quiet = (index for index, seen in site["checkpoints"].items() if not seen.get("wrote"))
            self.stray_writes.update((place, index) for index in quiet)

    def _mismatches(self, run: TrialRun, comparison: "_RunComparison") -> Iterator[output.Mismatch]:
        tolerance = min(MAX_DRIFT, self.tolerance / 100 + _SPREAD * comparison.distance)
        return output.mismatches(self.reference.stdout, run.stdout, tolerance, self.timings)


def _wrong_line(mismatch: output.Mismatch) -> Problem:
    a, b = (f"`{line:.100}`" if line else "nothing" for line in mismatch[1:3])
    gap = (
        f", a difference of {abs(operator.sub(*mismatch.numbers)):.3g}" if mismatch.numbers else ""
    )
    return Problem(f"line {mismatch.position[0] + 1} of the output is {b}, not {a}{gap}")


def failure(run: TrialRun) -> str:
    """How a run ended that did not end well."""
    if run.status is None:
        return f"the program was stopped after {run.seconds:.0f} s"
    if run.status < 0:
        return f"the program was killed: {signal.strsignal(-run.status)}"
    if run.status == 0:
        return "one of the program's processes was killed before it could report"
    lines = [line.removeprefix("E ").strip() for line in (run.stdout + run.stderr).splitlines()]
    errors = [line for line in lines if line.partition(": ")[0].endswith(("Error", "Exception"))]
    errors = [line for line in errors if " " not in line.partition(": ")[0]]
    return f"the program exits with status {run.status}" + (
        f": {errors[-1]:.200}" if errors else ""
    )


def largest_error(run: TrialRun, number: int) -> float:
    """Of the function's results and updates, from the same inputs, beyond rounding."""
    checkpoints = (c for site in run.sites_of(number) for c in site["checkpoints"].values())
    errors = (c[key][0] for c in checkpoints for key in ("result", "update") if key in c)
    return float(max(errors, default=0.0))


class _RunComparison:
    def __init__(
        self, judge: Judge, run: TrialRun, exact_types: Collection[int], values: bool
    ) -> None:
        self._judge, self._run = judge, run
        self._exact_types, self._values = exact_types, values
        checkpoints = [c for site in run.sites.values() for c in site["checkpoints"].values()]

        def largest(*keys: str) -> float:
            return float(max((c[k][2] for c in checkpoints for k in keys if k in c), default=0.0))

        drift = largest("drift", "inputs")
        # How far apart the runs were ever seen to be. If not at all, nothing can have drifted.
        self.distance = max(drift, largest("result", "update"))
        self._rounds = self._shows_rounding(checkpoints)
        gaps = sorted(
            (moment, following - index)
            for site in run.sites.values()
            for (index, moment, _), (following, _, _) in itertools.pairwise(_stops(site))
        )
        self._gaps = list(itertools.accumulate(gaps, lambda a, b: (b[0], max(a[1], b[1]))))
        self._loose = min(MAX_DRIFT, judge.tolerance + _SPREAD * drift)

    def _shows_rounding(self, checkpoints: list[Json]) -> bool:
        """Whether the runs ever differ just a little. Without that, nothing can be amplified."""
        distances = (c[key][2] for c in checkpoints for key in _WORDING if key in c)
        return any(0 < distance <= self._judge.tolerance for distance in distances)

    def differences(self) -> Iterator[_Difference]:
        reference, run = self._judge.reference, self._run
        for place in sorted(reference.sites.keys() | run.sites.keys()):
            if not run.changed.isdisjoint(place.chain[:-1]):
                continue  # what a staged function calls cannot be seen
            theirs, ours = reference.sites.get(place), run.sites.get(place)
            number, name = place.chain[-1], self._judge.names[place.chain[-1]]
            calls = [site["calls"] if site else 0 for site in (theirs, ours)]
            if calls[0] != calls[1] and self._values:
                message = f"`{name}` is called {calls[1]} times, not {calls[0]}"
                yield _Difference(math.inf, message, number)
            if theirs and ours and (found := min(self._in_site(place, theirs, ours), default=None)):
                index, message = found
                moment = next((at for i, at, _ in ours["results"] if i >= index), math.inf)
                when = "at the end" if index == ours["calls"] else f"at call {index + 1}"
                yield _Difference(moment, f"{when} of `{name}`, {message}", number)

    def _in_site(self, place: CallPath, theirs: Json, ours: Json) -> Iterator[tuple[int, str]]:
        expected = {index: summaries for index, _, summaries in theirs["results"]}
        exact = place.chain[-1] in self._exact_types
        for index, _, summaries in ours["results"]:
            # At a checkpoint the numbers have been compared in full.
            numbers = str(index) not in ours["checkpoints"]
            message = self._unlike(expected.get(index, summaries), summaries, exact, numbers)
            # A checkpoint can say how many integers differ, and by how much.
            if message and (numbers or not message.endswith("integers")):
                yield index, message
                break
        for key, checkpoint in ours["checkpoints"].items():
            if message := self._effects(place, key, theirs["checkpoints"][key], checkpoint):
                yield int(key), message
        if self._values:
            yield from self._distances(ours)

    def _effects(self, place: CallPath, key: str, theirs: Json, ours: Json) -> str | None:
        """What the function does besides returning: staged, it does that only while tracing."""
        if "changes" not in theirs or "changes" not in ours:
            return None
        if self._run.changed and place.chain[-1] not in self._run.changed:
            return None
        is_lost = theirs["wrote"] and not ours["wrote"] and key != "0"
        if is_lost and self._run.changed and (place, key) not in self._judge.stray_writes:
            return "it no longer prints, logs or writes to a file"
        for path in theirs["changes"].keys() - ours["changes"].keys():
            return f"it no longer changes `{path}`"
        for path in ours["changes"].keys() - theirs["changes"].keys():
            return f"it changes `{path}`, which it did not"
        if not self._run.changed:
            return None  # an unchanged function may well note the time
        return self._unlike(theirs["changes"], ours["changes"], exact=True, numbers=True)

    def _distances(self, site: Json) -> Iterator[tuple[int, str]]:
        """The checkpoints that are too far off. A rare one is allowed if the runs round apart."""
        tolerance, stops = self._judge.tolerance, _stops(site)
        excesses: dict[int, str] = {}
        for index, moment, checkpoint in stops:
            grown = min(tolerance * self._gap_before(moment) ** 2, max(tolerance, MAX_DRIFT))
            limits = {"inputs": grown, "drift": grown, "update": tolerance, "result": tolerance}
            for key, limit in limits.items():
                error, path, plain, *words = checkpoint.get(key, (0.0, "", 0.0))
                if error > limit:
                    shown = plain if key == "result" and plain < UNLIKE else error
                    message = _WORDING[key].format(
                        _quoted(path), f" {words[0]}" if words else _by(shown)
                    )
                    if key in ("inputs", "result") or error > MAX_DRIFT or not self._rounds:
                        yield index, message
                    excesses.setdefault(index, message)
        marks = "".join("x" if index in excesses else " " for index, _, _ in stops)
        if "xxx" in marks or len(excesses) > len(stops) // RARE:
            yield from excesses.items()

    def _gap_before(self, moment: float) -> int:
        """The most calls of any one function in which rounding could grow, up to then."""
        count = bisect.bisect_left(self._gaps, (moment,))
        return self._gaps[count - 1][1] if count and self._rounds else 1

    def _unlike(self, theirs: Json, ours: Json, exact: bool, numbers: bool) -> str | None:
        if theirs == ours:
            return None
        if any(kind == "error" for side in (theirs, ours) for kind, *_ in side.values()):
            return f"it {_outcome(ours)}, where it {_outcome(theirs)} before"
        for path in sorted(theirs.keys() ^ ours.keys()):
            return f"{_quoted(path)} is {'missing' if path in theirs else 'new'}"
        for path, (kind, text, sketch, precision) in theirs.items():
            new_kind, new_text, new_sketch, new_precision = ours[path]
            both_tensors = kind.startswith("tensor") and new_kind.startswith("tensor")
            if kind != new_kind and (exact or both_tensors):
                return f"{_quoted(path)} is of type `{new_kind}`, not `{kind}`"
            if not self._values:
                continue
            if text != new_text and text.startswith("#") and new_text.startswith("#"):
                return f"{_quoted(path)} differs in one or more of its integers"
            if text != new_text:
                return f"{_quoted(path)} is {new_text}, not {text}"
            if numbers or not both_tensors:
                error = _error(sketch, new_sketch, max(precision, new_precision), self.distance)
                if error > self._loose:
                    by = (
                        _by(error) if error < UNLIKE else f" by {math.dist(sketch, new_sketch):.3g}"
                    )
                    return f"{_quoted(path)} differs{by}"
        return None


_WORDING = {
    "inputs": "the argument {} differs{}",
    "drift": "{} has come to differ{}",
    "update": "the update of {} differs{}",
    "result": "{} differs{}",
}


def _stops(site: Json) -> list[tuple[int, float, Json]]:
    """Its checkpoints and its end: the calls before each, when it was, and what it measured."""
    moments = {index: moment for index, moment, _ in site["results"]}
    stops = [(int(k), moments.get(int(k), math.inf), c) for k, c in site["checkpoints"].items()]
    return [*stops, (site["calls"], math.inf, {"drift": site["final"]} if "final" in site else {})]


def _error(theirs: list[float], ours: list[float], precision: float, distance: float) -> float:
    size = math.hypot(*theirs)
    beyond = math.dist(theirs, ours) - _ROUNDING * precision * max(size, bool(distance))
    return 0.0 if beyond <= 0 else beyond / size if beyond < size * UNLIKE else UNLIKE


def _outcome(summaries: Mapping[str, list[Any]]) -> str:
    return next((text for kind, text, *_ in summaries.values() if kind == "error"), "returns")


def _quoted(path: str) -> str:
    return path if path == "the result" else f"`{path.removeprefix('the ')}`"


def _by(error: float) -> str:
    return f" by {error:.2%}" if error < 10 else f" by {error:.3g} times its size"
