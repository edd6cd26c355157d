"""Finding the changes that hold and pay, in as few runs as will do."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from tigon.verify.candidates import Candidate, Standing, Study
from tigon.verify.comparing import Judge, Problem, failure, largest_error
from tigon.verify.records import TrialRun
from tigon.verify.report import ProgramError, Verdict
from tigon.verify.running import Plan, Runner
from tigon.verify.timing import MARGIN, Timing, measure

MIN_SHARE = 0.01  # of the watched time, below which an open candidate is not worth a run

Announce = Callable[[str], None]
Group = tuple[Candidate, ...]


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str
    timing: Timing | None = None
    error: float | None = None
    kept: bool = False


class Search:
    """Whatever it keeps has been run together, and without anything else."""

    def __init__(
        self,
        study: Study,
        runner: Runner,
        tolerance: float,
        timeout: float | None,
        announce: Announce,
    ) -> None:
        self._study, self._runner = study, runner
        self._timeout, self._announce = timeout, announce
        self.rulings: dict[Candidate, Ruling] = {}
        self._trials: dict[frozenset[tuple[int, str | None]], list[TrialRun]] = {}
        self._originals: list[TrialRun] = []
        self.reference = self._run_original()
        study.settle(self.reference)
        names = {candidate.number: candidate.report.function for candidate in study.candidates}
        self._judge = Judge(self.reference, tolerance, names)

    def run(self) -> None:
        while True:
            chosen = self._choose()
            if chosen and self._problem(chosen):
                self._blame(chosen)
            elif not self._drop_slower(chosen) and self._extractions_hold(chosen):
                break
        for candidate in chosen:
            measured, error = self._measure(candidate, chosen), self._error(candidate, chosen)
            reason = "its results, its updates and the program's output agree"
            self.rulings[candidate] = Ruling(Verdict.VERIFIED, reason, measured, error, True)
        staged = [candidate for candidate, ruling in self.rulings.items() if ruling.kept]
        for candidate in self._study.candidates:
            if candidate.standing is not Standing.OPEN and candidate not in self.rulings:
                self.rulings[candidate] = Ruling(Verdict.NOT_CALLED, self._why(candidate, staged))

    # Choosing

    def _choose(self) -> Group:
        """The undecided candidates that eager code calls once the others are staged."""
        undecided = [c for c in self._study.candidates if c not in self.rulings and c.qualifies]
        chosen = [c for c in undecided if c.standing is not Standing.OPEN]
        sites = self.reference.sites.items()
        least = MIN_SHARE * sum(site["seconds"] for place, site in sites if len(place.chain) == 1)
        for candidate in sorted(set(undecided) - set(chosen), key=self._outermost_first):
            if self._exposed("seconds", candidate, chosen) > least:
                chosen.append(candidate)
        return tuple(c for c in chosen if self._exposed("calls", c, chosen))

    def _outermost_first(self, candidate: Candidate) -> tuple[int, int]:
        chains = (chain for _, chain in self.reference.sites if chain[-1] == candidate.number)
        return max(map(len, chains), default=0), candidate.number

    def _exposed(self, key: str, candidate: Candidate, staged: Iterable[Candidate]) -> float:
        return float(self.reference.total(key, candidate.number, self._covers(staged)))

    def _covers(self, staged: Iterable[Candidate]) -> set[int]:
        return {candidate.number for candidate in staged}

    def _why(self, candidate: Candidate, staged: Iterable[Candidate]) -> str:
        for outer in staged:
            if self.reference.encloses(outer.number, candidate.number):
                return f"only `{outer.report.function}` calls it, and that is staged in its place"
        return "no eager code calls it in this run"

    # Running

    def _run_original(self) -> TrialRun:
        is_first = not self._originals
        self._announce("the program as it is" if is_first else "the program as it is, again")
        run = self._runner.run(self._study.plan((), is_first), self._timeout)
        ending = "\n".join((run.stderr.strip() or run.stdout).splitlines()[-15:])
        if run.status is None:
            raise ProgramError("timeout", f"the program outlasts --timeout {self._timeout:g}")
        if run.status and is_first:
            raise ProgramError("fails", f"without any change, {failure(run)}", ending)
        if not run.started:
            raise ProgramError(
                "unobserved",
                "the command started no Python 3.10 or later that reads PYTHONPATH "
                "(the options -E, -I and -S turn that off)",
            )
        if not run.complete and is_first:
            raise ProgramError("unobserved", failure(run))
        self._originals.append(run)
        return run

    def _check_repeatable(self) -> None:
        """Run the original again. A trial that agrees shows that it repeats, so this can wait."""
        if len(self._originals) == 1:
            again = self._run_original()
            self._judge.learn_noise(again, self._study.reads_clock)
            if problem := self._judge.problem(again):
                message = "the program differs from itself between two runs with the same seeds"
                raise ProgramError("differs", f"{message}: {problem.message}")

    def _runs(self, group: Group, at_least: int = 1) -> list[TrialRun]:
        runs = self._trials.setdefault(frozenset((c.number, c.signature) for c in group), [])
        while len(runs) < at_least:
            names = [f"`{candidate.report.function}`" for candidate in group]
            more = f" and {len(names) - 4} more" if len(names) > 4 else ""
            self._announce(f"with {', '.join(names[:4])}{more} changed")
            runs.append(self._runner.run(self._study.plan(group), self._limit))
        return runs

    @property
    def _limit(self) -> float:
        """Tracing may never end, so even without a timeout there is a limit."""
        return self._timeout or 120 + 20 * self.reference.seconds

    def _problem(self, group: Group, values: bool = True) -> Problem | None:
        # Unless the analysis shows that no caller can tell, a number must not become a tensor.
        exact = [c.number for c in group if c.standing is Standing.OPEN and not c.is_sure]

        def first() -> Problem | None:
            problems = (self._judge.problem(run, exact, values) for run in self._runs(group))
            return next(filter(None, problems), None)

        if first():
            self._check_repeatable()
        return first()

    # Judging

    def _blame(self, group: Group) -> None:
        """Bisect to one faulty change. The run agrees with `good`, and not with `good + group`."""
        good: Group = ()
        while len(group) > 1:
            problem = self._problem(good + group)
            suspects = tuple(c for c in group if problem and c.number == problem.suspect)
            part = suspects or group[: len(group) // 2]
            if self._problem(good + part):
                group = part
            else:
                good, group = good + part, tuple(c for c in group if c not in part)
        (culprit,), group = group, good + group
        problem = self._problem(group)
        assert problem is not None
        draws = self.reference.total("draws", culprit.number)
        if draws and not (problem := self._problem(group, values=False)):
            measured = self._measure(culprit, group)
            reason = "staging changes its random stream, so its results cannot be compared"
            self.rulings[culprit] = Ruling(Verdict.NOT_COMPARABLE, reason, measured)
        elif culprit.signature and culprit.decision.stages:
            culprit.decision.signature = None  # it gets a second chance without
        elif problem and problem.fails:
            self.rulings[culprit] = Ruling(Verdict.FAILS, problem.message)
        elif problem:
            measured, error = self._measure(culprit, group), self._error(culprit, group)
            self.rulings[culprit] = Ruling(Verdict.DIFFERS, problem.message, measured, error)

    def _drop_slower(self, group: Group) -> bool:
        if any(self._measure(candidate, group).is_doubtful for candidate in group):
            self._check_repeatable()
            self._runs(group, at_least=2)
            if self._problem(group):
                return True
        slower = [c for c in group if not self._measure(c, group).pays]
        # One that another calls will have more eager calls once that is dropped, and may yet pay.
        outermost = [
            inner
            for inner in slower
            if not any(self.reference.encloses(outer.number, inner.number) for outer in slower)
        ]
        for candidate in outermost or slower:
            measured, error = self._measure(candidate, group), self._error(candidate, group)
            self.rulings[candidate] = Ruling(Verdict.SLOWER, _slowness(measured), measured, error)
        return bool(slower)

    def _extractions_hold(self, chosen: Group) -> bool:
        """A step is watched as a function even in the first run, so run the real original too."""
        steps = [candidate for candidate in chosen if candidate.function.scope.step]
        if not steps:
            return True
        self._announce("the program with no step extracted")
        original = self._runner.run(Plan({}, (), (), ()), self._limit)
        if self._judge.output_problem(original):
            self._check_repeatable()
        problem = self._judge.output_problem(original)
        if problem:
            self.rulings |= dict.fromkeys(steps, Ruling(Verdict.DIFFERS, problem.message))
        return problem is None

    def _measure(self, candidate: Candidate, group: Collection[Candidate]) -> Timing:
        trials = self._runs(tuple(group))
        return measure(candidate.number, self._covers(group), self._originals, trials)

    def _error(self, candidate: Candidate, group: Group) -> float:
        return largest_error(self._runs(group)[0], candidate.number)


def _slowness(measured: Timing) -> str:
    if measured.calls > 2 and 2 * measured.traces > measured.calls:
        return f"it agrees, but was traced {measured.traces} times in {measured.calls} calls"
    if measured.speedup >= 1:
        return f"it agrees, but gains less than {MARGIN - 1:.0%}"
    if measured.break_even:
        return f"it agrees, but takes {measured.break_even} calls to earn back its tracing"
    return "it agrees, but " + ("no call is quicker" if measured.calls > 1 else "is called once")
