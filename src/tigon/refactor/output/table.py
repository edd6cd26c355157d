"""CSV, with the columns of Hybridize Functions and three of our own."""

import csv
import io
from pathlib import Path

from tigon.refactor.report import FunctionReport, Report

_OPTIONS = (
    "autograph",
    "experimental_autograph_options",
    "experimental_follow_type_hints",
    "experimental_implements",
    "func",
    "input_signature",
    "jit_compile",
    "reduce_retracing",
)
_FORMER_NAMES = {
    "jit_compile": "experimental_compile",
    "reduce_retracing": "experimental_relax_shapes",
}

COLUMNS = (
    *("subject", "function", "module", "relative path", "beginning line", "parameters"),
    *("tensor parameter", "primitive parameter", "hybrid", "side-effects", "recursive"),
    *_OPTIONS,
    *("refactoring", "passing precondition", "status"),
    *("transformation", "failures", "inferred input_signature"),
)


def to_csv(report: Report) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for function in report.functions:
        writer.writerow(map(_cell, (Path(report.root).name, *_row(function))))
    return text.getvalue()


def _row(function: FunctionReport) -> tuple[object, ...]:
    def given(option: str) -> bool | None:
        present = not function.options.isdisjoint((option, _FORMER_NAMES.get(option)))
        return present if function.hybrid else None

    return (
        function.function,
        function.module,
        function.file,
        function.line,
        function.parameters,
        function.tensor_parameter,
        function.primitive_parameter,
        function.hybrid,
        function.side_effects,
        function.recursive,
        *map(given, _OPTIONS),
        function.refactoring,
        function.passing_precondition,
        function.status,
        function.transformation,
        " ".join(function.failures),
        function.inferred_signature,
    )


def _cell(value: object) -> str:
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    # A spreadsheet would take these for the start of a formula.
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if risky else text
