"""Working out every file's new contents in memory, and then writing them."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tigon.refactor import edits
from tigon.refactor.analysis import Analysis, file_error
from tigon.refactor.decide import Decision
from tigon.refactor.report import FileError, FunctionReport, Report
from tigon.refactor.source.files import replace_bytes
from tigon.refactor.source.scopes import Module
from tigon.refactor.source.text import SourceError

# One change can make way for another, so the program is checked again until nothing is left.
MAX_ROUNDS = 8


@dataclass(frozen=True)
class FileChange:
    """A file before and after, and the functions whose proposals make the difference."""

    file: str
    path: Path
    before: bytes
    after: bytes
    functions: tuple[FunctionReport, ...]

    def diff(self, label: str | None = None) -> bytes:
        """A unified diff, in the file's own encoding and line ends."""
        name = (label or self.file).encode("utf-8", "surrogateescape")
        before, after = (_patch_lines(raw) for raw in (self.before, self.after))
        lines = difflib.diff_bytes(difflib.unified_diff, before, after, name, name)
        marker = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + marker for line in lines)


@dataclass(frozen=True)
class Fixes:
    """The changes, and the report on the program as it is with them made."""

    changes: tuple[FileChange, ...]
    remaining: Report


def plan(analyse: Callable[[Mapping[Path, bytes]], Analysis], unsafe: bool) -> Fixes:
    changes: dict[Path, FileChange] = {}
    failed: dict[Path, FileError] = {}
    for _ in range(MAX_ROUNDS):
        analysis = analyse({path: change.after for path, change in changes.items()})
        chosen: dict[Module, list[tuple[Decision, FunctionReport]]] = {}
        for decision, function in zip(analysis.decisions, analysis.report.functions, strict=True):
            module = decision.function.scope.module
            if (
                decision.proposal
                and (unsafe or not decision.assumptions)
                and module.path not in failed
            ):
                chosen.setdefault(module, []).append((decision, function))
        if not chosen:
            errors = (*analysis.report.errors, *failed.values())
            return Fixes(tuple(changes.values()), replace(analysis.report, errors=errors))
        for module, proposals in chosen.items():
            try:
                changes[module.path] = _changed(module, proposals, changes.get(module.path))
            except SourceError as error:
                failed[module.path] = file_error(analysis.project, module.path, error)
    reason = SourceError(f"the changes did not settle in {MAX_ROUNDS} rounds, so none was made")
    original = analyse({}).report
    unsettled = tuple(file_error(analysis.project, module.path, reason) for module in chosen)
    return Fixes((), replace(original, errors=original.errors + unsettled))


def write(fixes: Fixes) -> Fixes:
    """Write each file. One that cannot be written becomes an error, and is left as it was."""
    written, errors = [], list(fixes.remaining.errors)
    for change in fixes.changes:
        try:
            replace_bytes(change.path, change.before, change.after)
            written.append(change)
        except SourceError as error:
            errors.append(FileError(change.file, error.line, None, error.message))
    return Fixes(tuple(written), replace(fixes.remaining, errors=tuple(errors)))


def _changed(
    module: Module, proposals: list[tuple[Decision, FunctionReport]], earlier: FileChange | None
) -> FileChange:
    assert module.document is not None
    after = edits.rewrite(module, [decision for decision, _ in proposals])
    functions = tuple(function for _, function in proposals)
    if earlier is not None:
        return replace(earlier, after=after, functions=earlier.functions + functions)
    return FileChange(functions[0].file, module.path, module.document.raw, after, functions)


def _patch_lines(raw: bytes) -> list[bytes]:
    *lines, last = raw.split(b"\n")
    return [line + b"\n" for line in lines] + ([last] if last else [])
