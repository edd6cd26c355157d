"""A file of the findings that a project has accepted, so that only new ones fail a check.

A finding is known by its file, function and rule. It stays accepted when its lines move.
"""

import dataclasses
import json
import os
from collections import Counter
from pathlib import Path

from tigon.refactor.report import FunctionReport, Reason, Report
from tigon.refactor.settings import UsageError

VERSION = 1
_FIELDS = ("file", "function", "rule")


def write_baseline(report: Report, path: Path) -> None:
    """Accept every finding of `report`."""
    if report.errors:
        raise UsageError(f"{path} was not written, since some files could not be checked")
    if path.is_file() and path.stat().st_size:
        _read(path)  # so that a slip of the keyboard cannot overwrite another file
    keys = sorted(
        _key(report, path, f, finding) for f in report.functions for finding in f.findings
    )
    findings = [dict(zip(_FIELDS, key, strict=True)) for key in keys]
    text = json.dumps({"version": VERSION, "findings": findings}, indent=2)
    try:
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{path}: the baseline cannot be written: {error.strerror}") from None


def without_accepted(report: Report, path: Path) -> tuple[Report, int]:
    """The report less the findings in the baseline, and how many those were."""
    accepted, count = _read(path), 0
    functions = []
    for function in report.functions:
        new = []
        for finding in function.findings:
            key = _key(report, path, function, finding)
            if accepted[key]:
                accepted[key] -= 1
                count += 1
            else:
                new.append(finding)
        functions.append(dataclasses.replace(function, findings=tuple(new)))
    return dataclasses.replace(report, functions=tuple(functions)), count


def _key(report: Report, path: Path, function: FunctionReport, finding: Reason) -> tuple[str, ...]:
    """Files are named from the baseline's folder, wherever the check starts."""
    file = os.path.relpath(Path(report.root, function.file), path.absolute().parent)
    return Path(file).as_posix(), function.function, finding.rule


def _read(path: Path) -> Counter[tuple[str, ...]]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: the baseline cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: the baseline is not valid JSON: {error}") from None
    if not isinstance(content, dict) or content.get("version") != VERSION:
        raise UsageError(f"{path}: this is not a baseline of version {VERSION}")
    entries = content.get("findings")
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise UsageError(f"{path}: `findings` must be a list, each with a file, function and rule")
    return Counter(tuple(entry[name] for name in _FIELDS) for entry in entries)


def _is_entry(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(name), str) for name in _FIELDS)
