"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

import os
from collections.abc import Iterator

from tigon.refactor.report import FileError, FunctionReport, Report

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def to_annotations(report: Report) -> Iterator[str]:
    """What fails the check is an error, and a guess is a notice."""
    for function in report.functions:
        for finding in function.findings:
            level = "notice" if function.is_guess(finding) else "error"
            message = f"`{function.function}`: {finding.message}"
            yield _command(level, report, function, finding.rule, message)
    for error in report.errors:
        yield _command("error", report, error, "unreadable file", error.message)


def _command(
    level: str, report: Report, place: FunctionReport | FileError, title: str, message: str
) -> str:
    file = os.path.relpath(os.path.join(report.root, place.file))
    properties = {"title": f"tigon ({title})", "file": file}
    if place.cell is None:
        properties["line"] = str(place.line)
    else:  # a line within a cell is not a line of the file
        message = f"cell {place.cell}, line {place.line}: {message}"
    spelled = ",".join(f"{key}={text.translate(_IN_PROPERTY)}" for key, text in properties.items())
    return f"::{level} {spelled}::{message.translate(_IN_MESSAGE)}"
