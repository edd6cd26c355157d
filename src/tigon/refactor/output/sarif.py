"""SARIF 2.1.0, for code scanning services and editors."""

import importlib.metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tigon.refactor.report import Evidence, FileError, FunctionReport, Reason, Report
from tigon.refactor.rules import RULES

Json = dict[str, Any]


def to_sarif(report: Report) -> Json:
    findings = [(f, finding) for f in report.functions for finding in f.findings]
    names = sorted({finding.rule for _, finding in findings})
    rules = [
        {
            "id": name,
            "shortDescription": {"text": RULES[name].summary},
            "fullDescription": {"text": RULES[name].explanation},
        }
        for name in names
    ]
    notifications = [
        {"level": "error", "message": _message(error.message), "locations": [_location(error)]}
        for error in report.errors
    ]
    driver = {"name": "tigon", "version": importlib.metadata.version("tigon"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {"SRCROOT": {"uri": Path(report.root).as_uri().rstrip("/") + "/"}},
        "invocations": [
            {"executionSuccessful": not report.errors, "toolExecutionNotifications": notifications}
        ],
        "results": [_result(f, finding, names.index(finding.rule)) for f, finding in findings],
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def _result(function: FunctionReport, finding: Reason, rule_index: int) -> Json:
    is_proposal = finding.rule == function.transformation
    result: Json = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": "note" if is_proposal else "warning",
        "message": _message(f"{function.function}: {finding.message}"),
        "locations": [_location(function)],
        "properties": {"assumptions": list(function.assumptions) if is_proposal else []},
    }
    if finding.evidence:
        steps = [
            {"location": _location(step) | {"message": _message(step.note)}}
            for step in finding.evidence
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _location(place: FunctionReport | Evidence | FileError) -> Json:
    uri = quote(place.file, errors="surrogateescape")
    physical: Json = {"artifactLocation": {"uri": uri, "uriBaseId": "SRCROOT"}}
    if place.cell is not None:  # a line within a cell is not a line of the file
        return {
            "physicalLocation": physical,
            "properties": {"cell": place.cell, "line": place.line},
        }
    return {"physicalLocation": physical | {"region": {"startLine": place.line}}}


def _message(text: str) -> Json:
    """SARIF reads `{0}` as a placeholder, and `[a](b)` as a link."""
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}
