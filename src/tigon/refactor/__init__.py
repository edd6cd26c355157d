"""Find where `@tf.function` is safe and pays, and make the change.

The code that is checked is read, never imported or run, and TensorFlow is not needed.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tigon.refactor import fixing
from tigon.refactor.analysis import Analysis, analyse
from tigon.refactor.fixing import FileChange, Fixes
from tigon.refactor.report import Evidence, FileError, FunctionReport, Parameter, Reason, Report
from tigon.refactor.rules import RULES, Kind, Rule
from tigon.refactor.settings import Settings, UsageError, did_you_mean, load_settings
from tigon.refactor.source.project import Progress, common_folder

__all__ = [
    "Evidence",
    "FileChange",
    "FileError",
    "Fixes",
    "FunctionReport",
    "Parameter",
    "Reason",
    "Report",
    "UsageError",
    "check",
    "explain",
    "fix",
]

_Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def check(
    path: _Paths,
    infer_signatures: bool = False,
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Judge every function in a file, a folder, or several of them taken as one program.

    `[tool.tigon]` in the nearest `pyproject.toml` applies; the rules in `select` replace its own,
    and those in `ignore` add to its own. `progress` is called with a stage's name, the steps done
    and the steps in all. A file that cannot be read is an entry in the report's `errors`; a path
    or configuration that cannot be used raises `UsageError`.
    """
    return _prepare(path, infer_signatures, select, ignore, progress)[0]({}).report


def fix(
    path: _Paths,
    infer_signatures: bool = False,
    *,
    unsafe_fixes: bool = False,
    write: bool = True,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    progress: Progress | None = None,
) -> Fixes:
    """Make the changes that `check` proposes; those that rest on a guess only with `unsafe_fixes`.

    With `write=False` no file is touched, and the result holds what would be written.
    """
    run, settings = _prepare(path, infer_signatures, select, ignore, progress, unsafe_fixes)
    fixes = fixing.plan(run, settings.unsafe_fixes)
    return fixing.write(fixes) if write else fixes


def explain(rule: str) -> str:
    """What a rule means and what to do about it. It is named as in reports, or by its number."""
    known = _rule(rule)
    code = f", code {known.code}" if known.code else ""
    return f"{known.name} ({known.kind.value}{code})\n\n{known.explanation}"


def _rule(spelled: str) -> Rule:
    name = spelled.strip().upper().replace("-", "_")
    for known in RULES.values():
        if name in (known.name, str(known.code or known.name)):
            return known
    raise UsageError(f"there is no rule `{spelled}`{did_you_mean(name, RULES)}")


def _rule_names(given: Iterable[str]) -> tuple[str, ...]:
    """Each item may list several rules, with commas between them."""
    text = given if isinstance(given, str) else ",".join(given)
    rules = [_rule(word) for word in text.split(",") if word.strip()]
    for rule in rules:
        if not rule.breaks and rule.kind not in (Kind.PROPOSAL, Kind.SIGNATURE):
            raise UsageError(f"`{rule.name}` is never a finding, so it cannot be turned on or off")
    return tuple(rule.name for rule in rules)


def _prepare(
    path: _Paths,
    infer_signatures: bool,
    select: Iterable[str],
    ignore: Iterable[str],
    progress: Progress | None,
    unsafe_fixes: bool = False,
) -> tuple[Callable[[Mapping[Path, bytes]], Analysis], Settings]:
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else [Path(item) for item in path]
    settings, folder = load_settings(common_folder(paths))
    if infer_signatures:
        settings = dataclasses.replace(settings, infer_signatures=True)
    if unsafe_fixes:
        settings = dataclasses.replace(settings, unsafe_fixes=True)
    selected, ignored = (
        _rule_names(select) or settings.select,
        settings.ignore + _rule_names(ignore),
    )
    settings = dataclasses.replace(settings, select=selected, ignore=ignored)
    quiet: Progress = lambda stage, done, total: None  # noqa: E731
    return functools.partial(analyse, paths, settings, folder, progress=progress or quiet), settings
