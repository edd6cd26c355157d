"""The results of a check, as plain data. `to_dict` is the JSON format."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from tigon.refactor.source.text import Edit


@dataclass(frozen=True)
class Evidence:
    """One line in a chain. In a notebook, `line` counts within `cell`, and cells count from 1."""

    file: str
    line: int
    cell: int | None
    source: str
    note: str


@dataclass(frozen=True)
class Reason:
    """A rule that applies to a function, why, and the lines that lead to it."""

    rule: str
    message: str
    evidence: tuple[Evidence, ...] = ()


@dataclass(frozen=True)
class Parameter:
    """A parameter that receives tensors, with what all the calls have in common."""

    name: str
    dtype: str | None
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class FunctionReport:
    """The facts about one `def`, where None means unknown, and the verdict on it.

    `findings` are what `check` reports: the proposal, and what an existing decorator breaks.
    `reasons` explain each of `failures` and `assumptions`.
    """

    file: str
    function: str
    line: int
    cell: int | None
    hybrid: bool | None
    tensor_parameter: bool | None
    primitive_parameter: bool | None
    side_effects: bool | None
    recursive: bool | None
    refactoring: str
    passing_precondition: str | None
    transformation: str | None
    failures: tuple[str, ...]
    assumptions: tuple[str, ...]
    findings: tuple[Reason, ...]
    reasons: tuple[Reason, ...]
    tensors: tuple[Parameter, ...]
    inferred_signature: str | None
    signature_note: str | None
    # For the other formats; not part of the JSON.
    module: str = field(metadata={"json": False})
    source: str = field(metadata={"json": False})
    parameters: int = field(metadata={"json": False})
    options: frozenset[str] = field(metadata={"json": False})
    edits: tuple[Edit, ...] = field(default=(), metadata={"json": False})  # of a sure proposal

    def is_guess(self, finding: Reason) -> bool:
        """Whether one of its findings is a proposal that rests on an assumption."""
        return finding.rule == self.transformation and bool(self.assumptions)

    @property
    def is_candidate(self) -> bool:
        """Whether it is staged already or receives tensors."""
        return bool(self.hybrid or self.tensor_parameter)

    @property
    def status(self) -> int:
        """Its worst message: 0 none, 1 information, 2 a warning, 3 a failed precondition."""
        if self.failures:
            return 3
        if any(finding.rule != self.transformation for finding in self.findings):
            return 2
        return 1 if self.assumptions or self.signature_note else 0


@dataclass(frozen=True)
class FileError:
    """A file that could not be read, analysed or written."""

    file: str
    line: int
    cell: int | None
    message: str


@dataclass(frozen=True)
class Report:
    """What `check` found. File names are relative to `root`, the folder that was checked."""

    root: str
    functions: tuple[FunctionReport, ...]
    errors: tuple[FileError, ...]

    @property
    def exit_status(self) -> int:
        """0 when clean, 1 with findings other than guesses, 2 with errors."""
        is_sure = (not f.is_guess(finding) for f in self.functions for finding in f.findings)
        return 2 if self.errors else int(any(is_sure))

    def to_dict(self) -> dict[str, Any]:
        """What `tigon check --format json` prints."""
        return {"functions": _plain(self.functions), "errors": _plain(self.errors)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if dataclasses.is_dataclass(value):
        fields = (f.name for f in dataclasses.fields(value) if f.metadata.get("json", True))
        return {name: _plain(getattr(value, name)) for name in fields}
    return value
