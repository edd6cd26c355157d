"""SARIF 2.1.0, for code scanning services and editors."""

import importlib.metadata
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tigon.refactor.report import Evidence, FileError, FunctionReport, Reason, Report
from tigon.refactor.rules import RULES
from tigon.refactor.source.text import Edit

Json = dict[str, Any]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def to_sarif(report: Report) -> Json:
    """One run, with a result for each finding and a notification for each error."""
    root = Path(report.root)
    findings = [(f, finding) for f in report.functions for finding in f.findings]
    names = sorted({finding.rule for _, finding in findings})
    rules = [
        {
            "id": name,
            "shortDescription": _message(RULES[name].summary),
            "fullDescription": _message(RULES[name].explanation),
        }
        for name in names
    ]
    notifications = [
        {
            "level": "error",
            "message": _message(error.message),
            "locations": [_location(root, error)],
        }
        for error in report.errors
    ]
    driver = {"name": "tigon", "version": importlib.metadata.version("tigon"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "originalUriBaseIds": {"SRCROOT": {"uri": _base(root).as_uri().rstrip("/") + "/"}},
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}
        ],
        "results": [
            _result(root, f, finding, names.index(finding.rule)) for f, finding in findings
        ],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(root: Path, function: FunctionReport, finding: Reason, rule_index: int) -> Json:
    is_proposal = finding.rule == function.transformation
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "note" if is_proposal else "warning",
        "message": _message(f"{function.function}: {finding.message}"),
        "locations": [_location(root, function)],
        "properties": {"assumptions": list(function.assumptions) if is_proposal else []},
    }
    if is_proposal and function.edits:
        change = {
            "artifactLocation": _artifact(root, function.file),
            "replacements": [_replacement(edit) for edit in function.edits],
        }
        description = _message(RULES[finding.rule].summary)
        result["fixes"] = [{"description": description, "artifactChanges": [change]}]
    if finding.evidence:
        steps = [
            {"location": _location(root, step) | {"message": _message(step.note)}}
            for step in finding.evidence
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _replacement(edit: Edit) -> Json:
    region = {
        "startLine": edit.line,
        "startColumn": edit.column + 1,
        "endLine": edit.end_line,
        "endColumn": edit.end_column + 1,
    }
    return {"deletedRegion": region, "insertedContent": {"text": edit.text}}


def _base(root: Path) -> Path:
    """Services take a relative path to start at the top of the repository, where CI runs."""
    return Path.cwd() if root.is_relative_to(Path.cwd()) else root


def _artifact(root: Path, file: str) -> Json:
    path, base = Path(os.path.normpath(root / file)), _base(root)
    if not path.is_relative_to(base):  # SARIF does not allow `..`
        return {"uri": path.as_uri()}
    uri = quote(path.relative_to(base).as_posix(), errors="surrogateescape")
    return {"uri": uri, "uriBaseId": "SRCROOT"}


def _location(root: Path, place: FunctionReport | Evidence | FileError) -> Json:
    physical: Json = {"artifactLocation": _artifact(root, place.file)}
    if place.cell is not None:  # a line within a cell is not a line of the file
        return {
            "physicalLocation": physical,
            "properties": {"cell": place.cell, "line": place.line},
        }
    return {"physicalLocation": physical | {"region": {"startLine": place.line}}}


def _message(text: str) -> Json:
    """SARIF reads `{0}` as a placeholder, and `[a](b)` as a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}
