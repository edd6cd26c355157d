"""Try each change that `tigon check` proposes on a run of the program, and keep those that pay.

Unlike `tigon.refactor`, this runs the user's code, several times, in processes of its own.
"""

import contextlib
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tigon.refactor import FileChange, FileError, UsageError
from tigon.refactor.source.files import replace_bytes
from tigon.refactor.source.text import SourceError
from tigon.verify.candidates import Candidate, Study
from tigon.verify.processes import is_executable
from tigon.verify.records import TrialRun
from tigon.verify.report import FunctionResult, Inference, ProgramError, Verdict, Verification
from tigon.verify.running import Runner
from tigon.verify.search import Ruling, Search

__all__ = ["FunctionResult", "Inference", "ProgramError", "Verdict", "Verification", "verify"]

TOLERANCE = 1e-3


def verify(
    command: Sequence[str],
    paths: Iterable[str | os.PathLike[str]] = (),
    *,
    fix: bool = False,
    also_try: Sequence[str] = (),
    tolerance: float = TOLERANCE,
    timeout: float | None = None,
    progress: Callable[[int, str], None] | None = None,
) -> Verification:
    """Run `command` as it is and with the changes, and with `fix` write those that are kept.

    `paths` are the files and folders that may be changed. `also_try` names functions to try
    whatever the analysis says. `timeout` is for each run, in seconds. `progress` is told the
    number and purpose of each run. A program that cannot serve as a reference raises
    `ProgramError`, and a bad argument `tigon.refactor.UsageError`; neither writes anything.
    """
    if not command or isinstance(command, str):
        raise UsageError("give the command to run, as in `tigon verify -- python train.py`")
    if not 0 <= tolerance < 1:
        raise UsageError(f"the tolerance must be at least 0 and less than 1, not {tolerance}")
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError(f"the timeout must be a positive number of seconds, not {timeout}")
    study = Study([Path(path) for path in paths] or [_home_of(command)], also_try)
    with tempfile.TemporaryDirectory(prefix="tigon-verify-") as folder:
        runner = Runner(_with_interpreter(command), study.root, Path(folder))

        def announce(purpose: str) -> None:
            if progress:
                progress(runner.count + 1, purpose)

        search = Search(study, runner, tolerance, timeout, announce)
        search.run()
    rulings = sorted(search.rulings.items(), key=lambda item: item[0].number)
    changes = study.changes(candidate for candidate, ruling in rulings if ruling.kept)
    error = _write(changes) if fix else None
    return Verification(
        root=str(study.root),
        functions=tuple(_result(*item, search.reference) for item in rulings),
        speedup=_speedup(search.reference, search.rulings.values()),
        runs=runner.count,
        changes=changes,
        written=fix and error is None,
        errors=(*study.errors, *filter(None, [error])),
    )


def _home_of(command: Sequence[str]) -> Path:
    """The working folder, unless the command names a script outside it."""
    scripts = [Path(word) for word in command if word.endswith(".py") and os.path.isfile(word)]
    if scripts and not scripts[0].resolve().is_relative_to(Path.cwd()):
        return scripts[0].parent
    return Path()


def _with_interpreter(command: Sequence[str]) -> list[str]:
    """`train.py` and `-m train` are short for the same after `python`."""
    first = command[0]
    if first == "-m" or (first.endswith(".py") and not is_executable(first)):
        return [shutil.which("python") or sys.executable, *command]
    return list(command)


def _result(candidate: Candidate, ruling: Ruling, reference: TrialRun) -> FunctionResult:
    report, timing, observed = candidate.report, ruling.timing, candidate.observed
    calls = (
        0 if ruling.verdict is Verdict.NOT_CALLED else reference.total("calls", candidate.number)
    )
    return FunctionResult(
        file=report.file,
        function=report.function,
        line=report.line,
        transformation=candidate.transformation,
        input_signature=candidate.signature,
        verdict=ruling.verdict,
        reason=ruling.reason,
        kept=ruling.kept,
        calls=timing.calls if timing else calls,
        traces=timing.traces if timing else None,
        seconds_before=timing.before if timing else None,
        seconds_after=timing.after if timing else None,
        speedup=timing.speedup if timing else None,
        break_even=timing.break_even if timing else None,
        error=ruling.error,
        observed=tuple(observed.sentences()) if observed else (),
        inferred=candidate.inferred,
    )


def _speedup(reference: TrialRun, rulings: Iterable[Ruling]) -> float:
    """Of the whole program. Only the functions' own times count, so that noise elsewhere cannot."""
    timings = [ruling.timing for ruling in rulings if ruling.kept and ruling.timing]
    before, after = sum(t.before for t in timings), sum(t.after for t in timings)
    rest = max(reference.seconds - before, 0.0)
    return (rest + before) / (rest + after) if timings else 1.0


def _write(changes: Sequence[FileChange]) -> FileError | None:
    """All of the files or none, even after Ctrl-C, since the changes were verified together."""
    begun: list[FileChange] = []
    try:
        for change in changes:
            begun.append(change)
            replace_bytes(change.path, change.before, change.after)
    except BaseException as error:
        for done in begun:
            with contextlib.suppress(SourceError):  # the last of them may not have been written
                replace_bytes(done.path, done.after, done.before)
        if not isinstance(error, SourceError):
            raise
        return FileError(begun[-1].file, error.line, None, error.message)
    return None
