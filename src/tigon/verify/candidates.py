"""Which changes to try: those that `check` proposes, and those that only a run can settle."""

import dataclasses
import enum
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tigon.refactor import FileChange, FunctionReport, UsageError, decide, edits
from tigon.refactor.analysis import Analysis, analyse, file_error
from tigon.refactor.engine.interpreter import SeenCalls
from tigon.refactor.engine.values import Value
from tigon.refactor.facts import signatures
from tigon.refactor.facts.function import Found, Function
from tigon.refactor.rules import Kind, basics, outcomes, values
from tigon.refactor.settings import did_you_mean, load_settings
from tigon.refactor.source.project import common_folder
from tigon.refactor.source.scopes import Module
from tigon.refactor.source.text import SourceError
from tigon.verify import probe
from tigon.verify.observations import Observations, observe
from tigon.verify.records import TrialRun
from tigon.verify.report import Inference
from tigon.verify.running import Plan

# What the analysis holds against a function only because it cannot see values.
_OPEN_QUESTIONS = {
    basics.has_no_tensor_parameters,
    basics.has_primitive_parameters,
    basics.has_unknown_calls,
    basics.no_tensor_computation,
    values.returns_python_values,
}
# These raise while tracing, and are suspected of any value that may be a tensor.
_OPEN_UNLESS_CERTAIN = {
    values.has_numpy_calls_on_parameters,
    values.has_tensor_parameter_iteration,
    values.needs_tensor_value,
}
_CLOCK = re.compile(r"perf_counter|default_timer|monotonic|process_time|\btime\(\)|\.now\(")


class Standing(enum.Enum):
    PROPOSED = enum.auto()  # by `check`
    FORCED = enum.auto()  # by the user, against the analysis
    OPEN = enum.auto()  # tried if the run settles what is open, and eager code spends time in it


@dataclass(eq=False)
class Candidate:
    number: int
    standing: Standing
    decision: decide.Decision  # with the proposal to be tried
    report: FunctionReport
    doubts: list[decide.RuleMatch]  # obstacles and guesses
    observed: Observations | None = None

    @property
    def function(self) -> Function:
        return self.decision.function

    @property
    def module(self) -> Module:
        return self.function.scope.module

    @property
    def is_sure(self) -> bool:
        """Whether the analysis alone shows the change to be safe."""
        return not self.doubts and not self.is_unreached

    @property
    def is_unreached(self) -> bool:
        return self.report.side_effects is None

    @property
    def transformation(self) -> str:
        assert self.decision.proposal is not None
        return self.decision.proposal.rule.name

    @property
    def signature(self) -> str | None:
        if not self.decision.signature or self.decision.proposes(outcomes.CONVERT_TO_EAGER):
            return None
        prefix = "tg." if self.function.is_tigon else "tf."
        return signatures.spell(self.decision.signature, prefix, tuples=True)

    @property
    def inferred(self) -> tuple[Inference, ...]:
        reasons = [*self.report.findings, *self.report.reasons]
        messages = {reason.rule: reason.message for reason in reasons}
        messages |= {reason.rule.name: reason.found.detail for reason in self.doubts}
        return tuple(Inference(*item) for item in messages.items())

    @property
    def qualifies(self) -> bool:
        """Whether the run has settled, in its favour, all that the analysis left open."""
        seen, rules = self.observed, {reason.rule for reason in self.doubts}
        if self.standing is not Standing.OPEN:
            return True
        if seen is None or not (seen.always_tensors and seen.framework and seen.calls > 1):
            return False
        is_blind = basics.has_unknown_calls in rules or not self.function.contexts
        if (is_blind and seen.foreign != []) or any(map(_is_settled_against, self.doubts)):
            return False
        if basics.no_tensor_computation in rules and not is_blind:
            return False
        if values.returns_python_values in rules and not seen.returns_tensors:
            return False
        return self.function.is_tigon or seen.has_few_python_values


class Study:
    """The analysis of the user's files, and the sources for each run."""

    def __init__(self, paths: Sequence[Path], forced: Sequence[str]) -> None:
        self._paths = paths
        self._settings, self._settings_folder = load_settings(common_folder(paths))
        self._modules: set[Module] = set()
        analysis = self._analyse({})
        self.root, self.errors = analysis.project.root, list(analysis.report.errors)
        self._modules = set(analysis.project.modules.values())
        named = _named(analysis.report.functions, forced)
        self.candidates: list[Candidate] = []
        for decision, report in zip(analysis.decisions, analysis.report.functions, strict=True):
            if candidate := _candidate(len(self.candidates), decision, report, report in named):
                self.candidates.append(candidate)
        self._drop_uneditable(analysis)
        # Every run watches the same functions, whatever is learnt about them later.
        self._tentative = [c.number for c in self.candidates if c.standing is Standing.OPEN]
        self._unvetted = [c.number for c in self.candidates if _may_be_blind(c)]

    @property
    def reads_clock(self) -> bool:
        return any(_CLOCK.search(m.document.code) for m in self._modules if m.document)

    def settle(self, run: TrialRun) -> None:
        """Take in what the first run observed."""
        seen: dict[Path, dict[int, dict[str, Value]]] = {}
        for candidate in self.candidates:
            scope = candidate.function.scope
            candidate.observed = observed = observe(run, candidate.number, scope)
            if candidate.is_unreached and observed.calls and observed.framework:
                calls = seen.setdefault(scope.module.path, {})
                calls[scope.node.lineno] = observed.abstract_arguments()
        if seen:
            self._reconsider(self._analyse(seen))
        for candidate in self.candidates:
            _apply_observations(candidate)

    def plan(self, changed: Collection[Candidate], is_first: bool = False) -> Plan:
        sources = {}
        for module, watched in _by_module(self.candidates).items():
            assert module.document is not None
            sources[module.path] = module.document.raw, _instrumented(module, watched, changed)
        numbers = [candidate.number for candidate in changed]
        return Plan(sources, numbers, self._tentative, self._unvetted if is_first else [])

    def changes(self, kept: Iterable[Candidate]) -> tuple[FileChange, ...]:
        changes = []
        for module, group in _by_module(kept).items():
            assert module.document is not None
            after = edits.rewrite(module, [candidate.decision for candidate in group])
            reports = tuple(
                dataclasses.replace(c.report, transformation=c.transformation) for c in group
            )
            raw = module.document.raw
            changes.append(FileChange(reports[0].file, module.path, raw, after, reports))
        return tuple(changes)

    def _analyse(self, seen: SeenCalls) -> Analysis:
        # The second analysis must be of the same text, whatever has happened on disk.
        overlay = {module.path: module.document.raw for module in self._modules if module.document}
        return analyse(
            self._paths, self._settings, self._settings_folder, overlay, lambda *_: None, seen
        )

    def _reconsider(self, analysis: Analysis) -> None:
        """With the calls that only the run saw, the analysis can look into their branches too."""
        decisions = {
            (report.file, report.line): decision
            for decision, report in zip(analysis.decisions, analysis.report.functions, strict=True)
        }
        for candidate in self.candidates:
            decision = decisions.get((candidate.report.file, candidate.report.line))
            if decision and candidate.is_unreached and decision.function.contexts:
                candidate.decision = _staging(decision.function)
                candidate.doubts = _doubts(decision.function)

    def _drop_uneditable(self, analysis: Analysis) -> None:
        for module, group in _by_module(self.candidates).items():
            try:
                _instrumented(module, group, group)
            except SourceError as error:
                self.errors.append(file_error(analysis.project, module.path, error))
                self.candidates = [c for c in self.candidates if c not in group]


def _named(functions: Sequence[FunctionReport], names: Sequence[str]) -> list[FunctionReport]:
    found = []
    for name in names:
        matches = [f for f in functions if name in (f.function, f"{f.file}:{f.function}")]
        if not matches:
            hint = did_you_mean(name, [function.function for function in functions])
            raise UsageError(f"there is no function `{name}`{hint}")
        if any(function.hybrid is not False for function in matches):
            raise UsageError(f"`{name}` is staged already")
        found += matches
    return found


def _candidate(
    number: int, decision: decide.Decision, report: FunctionReport, is_named: bool
) -> Candidate | None:
    function = decision.function
    if report.cell is not None:
        return None  # a notebook is not imported
    report = dataclasses.replace(report, function=function.scope.dotted)  # an inline step's name
    if decision.proposal:
        return Candidate(number, Standing.PROPOSED, decision, report, decision.assumptions)
    if not is_named and (
        function.hybrid is not False
        or not function.takes_arguments
        or decide.is_ignored(function, decide.staging_rule(function))
    ):
        return None
    doubts = _doubts(function)
    if not is_named and any(map(_is_settled_against, doubts)):
        return None
    standing = Standing.FORCED if is_named else Standing.OPEN
    return Candidate(number, standing, _staging(function), report, doubts)


def _doubts(function: Function) -> list[decide.RuleMatch]:
    return decide.obstacles(function) + decide.guessed(function)


def _is_settled_against(reason: decide.RuleMatch) -> bool:
    if reason.rule in _OPEN_UNLESS_CERTAIN:
        return reason.found.certain
    return reason.rule not in _OPEN_QUESTIONS and reason.rule.kind is not Kind.GUESS


def _may_be_blind(candidate: Candidate) -> bool:
    rules = {reason.rule for reason in candidate.doubts}
    is_open = candidate.standing is Standing.OPEN
    return is_open and (candidate.is_unreached or basics.has_unknown_calls in rules)


def _staging(function: Function) -> decide.Decision:
    return decide.Decision(
        function, "P1", decide.RuleMatch(decide.staging_rule(function), Found(""))
    )


def _apply_observations(candidate: Candidate) -> None:
    seen, decision, function = candidate.observed, candidate.decision, candidate.function
    if seen is None or not decision.stages:
        return
    if seen.framework:
        function.is_tigon = seen.framework == "tigon"
    signature = None if decision.signature else seen.signature(function.scope)
    if not signature or signatures.rejects_a_call(function, signature):
        return
    # Tigon hands the body an open size as a number; TensorFlow hands it None.
    if function.is_tigon or not signatures.needs_an_open_axis(function, signature):
        decision.signature = signature


def _by_module(candidates: Iterable[Candidate]) -> dict[Module, list[Candidate]]:
    first: dict[Path, Module] = {}  # a second analysis has modules of its own for the same files
    groups: dict[Module, list[Candidate]] = {}
    for candidate in candidates:
        module = first.setdefault(candidate.module.path, candidate.module)
        groups.setdefault(module, []).append(candidate)
    return groups


def _instrumented(
    module: Module, watched: Sequence[Candidate], changed: Collection[Candidate]
) -> bytes:
    wrappers = {}
    for candidate in watched:
        scope, staging = candidate.function.scope, candidate.function.decorators
        outermost = scope.node.decorator_list[:1] == [decorator.node for decorator in staging[:1]]
        is_method = scope.is_method and outermost
        wrappers[candidate.function] = f"{probe.DECORATOR}({candidate.number}, {is_method})"
    return edits.rewrite(module, [c.decision for c in watched if c in changed], wrappers)
