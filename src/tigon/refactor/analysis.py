"""One pass over a project, from its files to its decisions and its report."""

import contextlib
import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tigon.refactor import decide, edits, report
from tigon.refactor.engine.interpreter import SeenCalls, interpret
from tigon.refactor.engine.solver import MAX_VISITS, UnsettledError
from tigon.refactor.engine.values import OPEN, Tensor, join_all, join_shapes
from tigon.refactor.facts import signatures
from tigon.refactor.facts.callgraph import CallGraph
from tigon.refactor.facts.escapes import Escapes
from tigon.refactor.facts.evidence import EvidenceStep
from tigon.refactor.facts.function import Function, ProgramFacts
from tigon.refactor.facts.state import State
from tigon.refactor.rules import RULES
from tigon.refactor.settings import FILE, Settings, UsageError, did_you_mean
from tigon.refactor.source.project import Progress, Project, common_folder
from tigon.refactor.source.requirements import keras_version
from tigon.refactor.source.scopes import Module, Scope
from tigon.refactor.source.text import Edit, SourceError, line_end

MAX_EVIDENCE = 12  # lines of one chain; the middle of a longer one is left out
MAX_EXCERPT = 200  # characters of one line

# The interpreter recurses over syntax and callees, to a depth that the solver bounds.
_RECURSION_LIMIT = 20_000


@dataclass
class Analysis:
    project: Project
    decisions: list[decide.Decision]
    report: report.Report


def analyse(
    paths: Sequence[Path],
    settings: Settings,
    settings_folder: Path,
    overlay: Mapping[Path, bytes],
    progress: Progress,
    seen: SeenCalls | None = None,
) -> Analysis:
    """`overlay` stands in for files on disk, and `seen` adds entry points."""
    for key, names in (("select", settings.select), ("ignore", settings.ignore)):
        for name in sorted(set(names) - RULES.keys()):
            hint = did_you_mean(name, RULES)
            raise UsageError(f"{settings_folder / FILE}: `{key}` names no rule: `{name}`{hint}")
    if settings.keras_version is None:
        settings = replace(settings, keras_version=keras_version(common_folder(paths)))
    with _collector_paused():
        project = Project(paths, settings, settings_folder, overlay, progress)
        modules = sorted(set(project.modules.values()), key=lambda module: module.path)
        errors = [file_error(project, m.path, m.error) for m in modules if m.error is not None]
        try:
            with _deep_recursion():
                decisions = _decide(project, modules, settings, progress, seen or {})
                functions = [_function_report(project, decision) for decision in decisions]
        except UnsettledError as error:
            decisions, functions = [], []
            reason = f"the analysis did not settle within {MAX_VISITS} passes; exclude this file"
            errors.append(file_error(project, error.args[0].path, SourceError(reason)))
    checked = [i for i, decision in enumerate(decisions) if decision.function.scope.module.checked]
    result = report.Report(str(project.root), tuple(functions[i] for i in checked), tuple(errors))
    return Analysis(project, [decisions[i] for i in checked], result)


def file_error(project: Project, path: Path, error: SourceError) -> report.FileError:
    return report.FileError(project.name(path), error.line, error.cell, error.message)


def _decide(
    project: Project, modules: list[Module], settings: Settings, progress: Progress, seen: SeenCalls
) -> list[decide.Decision]:
    solver = interpret(project, settings.test_entry_points, seen, progress)
    graph = CallGraph(solver)
    escapes = Escapes(solver, graph, settings.keras_version)
    state = State(solver, graph, escapes)
    program = ProgramFacts(
        solver, settings, graph, state, escapes, project.users_that_cannot_be_read()
    )
    scopes = [
        scope
        for module in modules
        for scope in sorted(module.scopes.values(), key=lambda s: getattr(s.node, "lineno", 0))
        if scope.kind == "function"
    ]

    def announced() -> Iterator[Scope]:
        for done, scope in enumerate(scopes):
            progress("Judging", done, len(scopes))
            yield scope

    return decide.decide(program, announced())


def _function_report(project: Project, decision: decide.Decision) -> report.FunctionReport:
    """A decision as plain data, which holds on to nothing of the analysis."""
    function, scope = decision.function, decision.function.scope
    place = _evidence(project, EvidenceStep(scope.module, scope.node.lineno, ""))
    proposals = [decision.proposal] if decision.proposal else []

    def explained(reasons: list[decide.RuleMatch]) -> tuple[report.Reason, ...]:
        return tuple(_reason(project, reason) for reason in reasons)

    prefix = "tigon." if decision.signature and function.is_tigon else "tf."
    return report.FunctionReport(
        file=place.file,
        function=scope.dotted if decision.proposal or not scope.step else _unnamed(scope),
        line=place.line,
        cell=place.cell,
        hybrid=function.hybrid,
        tensor_parameter=function.tensor_parameter,
        primitive_parameter=function.primitive_parameter,
        side_effects=function.side_effects,
        recursive=function.recursive,
        refactoring="OPTIMIZE_HYBRID_FUNCTION"
        if function.hybrid
        else "CONVERT_EAGER_FUNCTION_TO_HYBRID",
        passing_precondition=decision.precondition,
        transformation=decision.proposal.rule.name if decision.proposal else None,
        failures=tuple(reason.rule.name for reason in decision.failures),
        assumptions=tuple(reason.rule.name for reason in decision.assumptions),
        findings=explained(proposals + decision.warnings),
        reasons=explained(decision.failures + decision.assumptions),
        tensors=tuple(_tensor_parameters(function)),
        inferred_signature=signatures.spell(decision.signature, prefix)
        if decision.signature
        else None,
        signature_note=decision.signature_note.name if decision.signature_note else None,
        module=project.dotted(scope.module),
        source=place.source,
        parameters=len(scope.positional),
        options=frozenset(function.options),
        edits=_edits(decision) if place.cell is None else (),
    )


def _unnamed(step: Scope) -> str:
    """An inline step has a name only if it is to be extracted."""
    return step.dotted.removesuffix(step.name) + "<step>"


def _edits(decision: decide.Decision) -> tuple[Edit, ...]:
    """Those of a proposal that rests on no guess, with the file's own line ends."""
    document = decision.function.scope.module.document
    if decision.proposal is None or decision.assumptions or document is None:
        return ()
    try:
        found = edits.edits_for(decision)
    except SourceError:  # `fix` reports it
        return ()
    return tuple(
        edit._replace(text=edit.text.replace("\n", line_end(document.lines, edit.line - 1)))
        for edit in found
    )


def _tensor_parameters(function: Function) -> Iterator[report.Parameter]:
    for name in dict.fromkeys(name for name, _ in function.tensor_arguments):
        value = join_all(function.arguments(call).get(name, ()) for call in function.calls)
        tensors = [atom for atom in value if isinstance(atom, Tensor)]
        dtypes = {atom.dtype for atom in tensors}
        shape = tensors[0].shape if len(tensors) == len(value) else None
        for atom in tensors:
            shape = join_shapes(shape, atom.shape)
        dtype = dtypes.pop() if len(dtypes) == 1 and len(tensors) == len(value) else None
        yield report.Parameter(
            name, dtype, shape and tuple(None if n == OPEN else n for n in shape)
        )


def _reason(project: Project, reason: decide.RuleMatch) -> report.Reason:
    chain = reason.found.chain
    if len(chain) > MAX_EVIDENCE:
        half = MAX_EVIDENCE // 2
        gap = chain[half - 1]
        skipped = gap._replace(note=f"{gap.note}, and {len(chain) - 2 * half} more calls follow")
        chain = (*chain[: half - 1], skipped, *chain[-half:])
    evidence = tuple(_evidence(project, step) for step in chain)
    return report.Reason(reason.rule.name, reason.found.detail, evidence)


def _evidence(project: Project, step: EvidenceStep) -> report.Evidence:
    document = step.module.document
    cell, line = document.locate(step.line) if document else (None, step.line)
    source = document.line(step.line).strip()[:MAX_EXCERPT] if document else ""
    return report.Evidence(project.name(step.module.path), line, cell, source, step.note)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Nearly all that is built lives to the end, so looking for cycles only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _deep_recursion() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
