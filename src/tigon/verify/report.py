"""The results of a verification, as plain data. `to_dict` is the JSON format."""

import dataclasses
import enum
from dataclasses import dataclass
from typing import Any

from tigon.refactor import FileChange, FileError


class Verdict(enum.StrEnum):
    """What the runs showed about one change."""

    VERIFIED = "verified"
    SLOWER = "slower"
    DIFFERS = "differs"
    FAILS = "fails"
    NOT_COMPARABLE = "not_comparable"
    NOT_CALLED = "not_called"


class ProgramError(Exception):
    """The program, as it is, cannot serve as a reference.

    `kind` is `fails`, `differs`, `timeout` or `unobserved`. `output` is the end of what it printed.
    """

    def __init__(self, kind: str, message: str, output: str = "") -> None:
        super().__init__(message)
        self.kind, self.output = kind, output


@dataclass(frozen=True)
class Inference:
    """A rule of `tigon check` that applies to a function."""

    rule: str
    message: str


@dataclass(frozen=True)
class FunctionResult:
    """One change and what became of it. What was not measured is None."""

    file: str
    function: str
    line: int
    transformation: str
    input_signature: str | None
    verdict: Verdict
    reason: str
    kept: bool
    calls: int
    traces: int | None
    seconds_before: float | None
    seconds_after: float | None
    speedup: float | None
    break_even: int | None
    error: float | None
    observed: tuple[str, ...]
    inferred: tuple[Inference, ...]


@dataclass(frozen=True)
class Verification:
    """What `verify` found. File names are relative to `root`.

    `changes` hold the functions that are kept, and `written` says whether they are on disk.
    """

    root: str
    functions: tuple[FunctionResult, ...]
    speedup: float
    runs: int
    changes: tuple[FileChange, ...]
    written: bool
    errors: tuple[FileError, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `tigon verify --format json` prints."""
        functions = [dataclasses.asdict(function) for function in self.functions]
        for function in functions:
            function.update(verdict=function["verdict"].value, observed=[*function["observed"]])
            function.update(inferred=[*function["inferred"]])
        return {
            "functions": functions,
            "speedup": self.speedup,
            "runs": self.runs,
            "written": [change.file for change in self.changes if self.written],
            "errors": [dataclasses.asdict(error) for error in self.errors],
        }
