"""`tigon check` and `tigon fix`."""

import enum
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.text import Text

from tigon import refactor
from tigon.cli import findings, terminal
from tigon.refactor import baseline as baselines
from tigon.refactor.output.github import to_annotations
from tigon.refactor.output.sarif import to_sarif
from tigon.refactor.output.table import to_csv


class Format(enum.StrEnum):
    text = "text"
    concise = "concise"
    github = "github"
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


Select = Annotated[
    list[str] | None, typer.Option(metavar="RULE,...", help="Give findings for these rules only.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="RULE,...", help="Give no findings for these rules.")
]
ExitZero = Annotated[bool, typer.Option("--exit-zero", help="Exit with 0 despite findings.")]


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
    select: Select = None,
    ignore: Ignore = None,
    exit_zero: ExitZero = False,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Print only the number of findings of each rule.")
    ] = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Leave out the findings in this file.", readable=False),
    ] = None,
    write_baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Accept all findings, in this file.", readable=False),
    ] = None,
) -> None:
    """Report where @tf.function is safe and pays, and where it makes a program wrong.

    The exit status is 0 when clean, 1 with findings other than guesses, and 2 on an error.
    """
    if explain is not None:
        with terminal.reporting_errors():
            explanation = refactor.explain(explain)
        typer.echo(explanation)
        return
    with terminal.reporting_errors(), terminal.progress() as progress:
        if statistics and format not in (Format.text, Format.concise, Format.json):
            raise refactor.UsageError(f"--statistics prints text or JSON, not {format}")
        report = refactor.check(
            paths or [Path()],
            infer_signatures,
            select=select or (),
            ignore=ignore or (),
            progress=progress,
        )
    _print(findings.errors(report), stderr=True)
    with terminal.reporting_errors():
        if write_baseline:
            baselines.write_baseline(report, write_baseline)
        if accepted := write_baseline or baseline:
            report, count = baselines.without_accepted(report, accepted)
            note = f"{findings.counted(count, 'finding')} accepted in {accepted}."
            _print([Text(terminal.printable(note))], stderr=True)
    if statistics and format is Format.json:
        typer.echo(json.dumps(findings.counts(report), indent=2))
    elif statistics:
        _print([*findings.statistics(report), *findings.summary(report)])
    else:
        _print_report(report, format, verbose)
    _exit(report.exit_status, exit_zero)


def _print_report(report: refactor.Report, format: Format, verbose: bool) -> None:
    if format is Format.text:
        _print([*findings.findings(report, verbose), *findings.summary(report)])
    elif format is Format.concise:
        _print([*findings.concise(report), *findings.summary(report)])
    elif format is Format.github:
        _print(Text(terminal.printable(line)) for line in to_annotations(report))
    elif format is Format.csv:
        terminal.write_bytes(to_csv(report).encode("utf-8", "backslashreplace"))
    else:
        content = to_sarif(report) if format is Format.sarif else report.to_dict()
        typer.echo(json.dumps(content, indent=2))


def fix(
    paths: Paths = None,
    diff: Annotated[
        bool, typer.Option("--diff", help="Print the changes, and write nothing.")
    ] = False,
    unsafe_fixes: Annotated[
        bool, typer.Option("--unsafe-fixes", help="Also make the changes that rest on a guess.")
    ] = False,
    infer_signatures: InferSignatures = False,
    select: Select = None,
    ignore: Ignore = None,
    exit_zero: ExitZero = False,
) -> None:
    """Add, remove and reconfigure decorators, extract inline steps, and keep every other byte.

    The exit status is 0 when no finding is left, 1 when some are or --diff shows changes, and 2 on
    an error.
    """
    with terminal.reporting_errors(), terminal.progress() as progress:
        fixes = refactor.fix(
            paths or [Path()],
            infer_signatures,
            unsafe_fixes=unsafe_fixes,
            write=not diff,
            select=select or (),
            ignore=ignore or (),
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
    _exit(int(bool(fixes.changes)) if diff and not report.errors else report.exit_status, exit_zero)


def _exit(status: int, exit_zero: bool) -> NoReturn:
    """`--exit-zero` hides findings, but not errors."""
    raise typer.Exit(0 if exit_zero and status != terminal.ERROR_STATUS else status)


def _print(lines: Iterable[Text], stderr: bool = False) -> None:
    if lines := list(lines):
        terminal.console(stderr).print(Text("\n").join(lines))
