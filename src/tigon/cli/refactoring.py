"""`tigon check` and `tigon fix`."""

import enum
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from tigon import refactor
from tigon.cli import findings, terminal
from tigon.refactor.output.sarif import to_sarif
from tigon.refactor.output.table import to_csv


class Format(enum.StrEnum):
    text = "text"
    json = "json"
    csv = "csv"
    sarif = "sarif"


Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PATH]...",
        help="Files and folders, taken as one program. The default is the current folder.",
        show_default=False,
        readable=False,
    ),
]
InferSignatures = Annotated[
    bool, typer.Option("--infer-signatures", help="Work out an input_signature from the calls.")
]


def check(
    paths: Paths = None,
    format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.text,
    infer_signatures: InferSignatures = False,
    explain: Annotated[
        str | None, typer.Option(metavar="RULE", help="Explain a rule, and check nothing.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also say why each candidate is left alone.")
    ] = False,
) -> None:
    """Report where @tf.function is safe and pays, and where it makes a program wrong.

    The exit status is 0 when clean, 1 with findings, and 2 on an error.
    """
    if explain is not None:
        with terminal.reporting_errors():
            explanation = refactor.explain(explain)
        typer.echo(explanation)
        return
    with terminal.reporting_errors(), terminal.progress() as progress:
        report = refactor.check(paths or [Path()], infer_signatures, progress=progress)
    if format is Format.text:
        _print([*findings.findings(report, verbose), *findings.summary(report)])
    elif format is Format.csv:
        terminal.write_bytes(to_csv(report).encode("utf-8", "backslashreplace"))
    else:
        typer.echo(
            json.dumps(to_sarif(report) if format is Format.sarif else report.to_dict(), indent=2)
        )
    _print(findings.errors(report), stderr=True)
    raise typer.Exit(report.exit_status)


def fix(
    paths: Paths = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Print the changes, and write nothing.")
    ] = False,
    unsafe_fixes: Annotated[
        bool, typer.Option("--unsafe-fixes", help="Also make the changes that rest on a guess.")
    ] = False,
    infer_signatures: InferSignatures = False,
) -> None:
    """Add, remove and reconfigure decorators, and keep every other byte.

    The exit status is 0 when no finding is left, 1 when some are or --diff shows changes, and 2 on
    an error.
    """
    with terminal.reporting_errors(), terminal.progress() as progress:
        fixes = refactor.fix(
            paths or [Path()],
            infer_signatures,
            unsafe_fixes=unsafe_fixes,
            write=not diff,
            progress=progress,
        )
    report = fixes.remaining
    count = sum(len(change.functions) for change in fixes.changes)
    done = (
        f"{findings.counted(count, 'function')} in {findings.counted(len(fixes.changes), 'file')}"
    )
    if diff:
        for change in fixes.changes:
            terminal.write_bytes(change.diff(findings.shown_path(report.root, change.file)))
        _print([Text(f"Would change {done}."), *findings.summary(report)], stderr=True)
    else:
        made = [*findings.changes(fixes), Text(f"Changed {done}.")]
        _print([*findings.findings(report, verbose=False), *made, *findings.summary(report)])
    _print(findings.errors(report), stderr=True)
    raise typer.Exit(int(bool(fixes.changes)) if diff and not report.errors else report.exit_status)


def _print(lines: Iterable[Text], stderr: bool = False) -> None:
    if lines := list(lines):
        terminal.console(stderr).print(Text("\n").join(lines))
