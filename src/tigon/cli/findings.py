"""A report as text for a person to read."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from tigon.cli.terminal import printable
from tigon.refactor import Evidence, FileError, Fixes, FunctionReport, Reason, Report

# What to do, and what was done.
_ACTIONS = {
    "CONVERT_TO_HYBRID": ("add the decorator", "added a decorator to"),
    "EXTRACT_STEP": ("extract and stage the step", "extracted and staged"),
    "CONVERT_TO_EAGER": ("remove the decorator", "removed the decorator from"),
    "RECONFIGURE": ("add the signature", "added a signature to"),
}


def shown_path(root: str, file: str) -> str:
    """Relative to the working folder if it is below it, so that a terminal can open it."""
    path = os.path.normpath(os.path.join(root, file))
    return os.path.relpath(path) if path.startswith(os.getcwd() + os.sep) else path


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def findings(report: Report, verbose: bool) -> Iterator[Text]:
    for function in report.functions:
        for finding in function.findings:
            is_proposal = finding.rule == function.transformation
            yield from _reason(report, function, finding, "cyan" if is_proposal else "red")
            if is_proposal:
                yield from _advice(function)
            yield Text()
        if verbose and function.is_candidate and not function.findings:
            for reason in function.reasons:
                yield from _reason(report, function, reason, "yellow")
                yield Text()


def concise(report: Report) -> Iterator[Text]:
    """One line for each finding."""
    for function in report.functions:
        for finding in function.findings:
            colour = "cyan" if finding.rule == function.transformation else "red"
            heading = next(_reason(report, function, finding, colour))
            if function.is_guess(finding):
                heading.append(f" ({', '.join(function.assumptions)})")
            yield heading


def counts(report: Report) -> list[dict[str, Any]]:
    """For each rule, its findings and how many of them are guesses. The commonest comes first."""
    found = [(x.rule, f.is_guess(x)) for f in report.functions for x in f.findings]
    totals = Counter(rule for rule, _ in sorted(found))
    guesses = Counter(rule for rule, is_guess in found if is_guess)
    return [{"rule": r, "count": n, "guesses": guesses[r]} for r, n in totals.most_common()]


def statistics(report: Report) -> Iterator[Text]:
    for row in counts(report):
        guesses = f" ({row['guesses']} on a guess)" if row["guesses"] else ""
        yield Text(f"{row['count']:>5} {row['rule']}{guesses}")


def changes(fixes: Fixes) -> Iterator[Text]:
    for change in fixes.changes:
        for function in change.functions:
            done = _ACTIONS[function.transformation or ""][1]
            path = shown_path(fixes.remaining.root, change.file)
            yield Text(printable(f"{path}: {done} `{function.function}`"))


def errors(report: Report) -> Iterator[Text]:
    for error in report.errors:
        yield Text.assemble(
            ("error: ", "bold red"), f"{_place(report, error)}: ", printable(error.message)
        )


def summary(report: Report) -> Iterator[Text]:
    functions = report.functions
    total = sum(len(function.findings) for function in functions)
    proposals = [f for f in functions if any(x.rule == f.transformation for x in f.findings)]
    guesses = sum(bool(function.assumptions) for function in proposals)
    candidates = sum(function.is_candidate for function in functions)
    scope = f"{counted(len(functions), 'function')} ({counted(candidates, 'candidate')})"
    unread = f", and {counted(len(report.errors), 'error')}" if report.errors else ""
    yield Text(f"{counted(total, 'finding') if total else 'No findings'} in {scope}{unread}.")
    if len(proposals) > guesses:
        yield Text(f"`tigon fix` would make {counted(len(proposals) - guesses, 'change')}.")
    if guesses:
        yield Text(
            f"`tigon fix --unsafe-fixes` would also make {counted(guesses, 'change')} on a guess."
        )


def _place(report: Report, place: FunctionReport | Evidence | FileError) -> str:
    cell = "" if place.cell is None else f":cell {place.cell}"
    return printable(f"{shown_path(report.root, place.file)}{cell}:{place.line}")


def _reason(
    report: Report, function: FunctionReport, reason: Reason, colour: str
) -> Iterator[Text]:
    yield Text.assemble(
        (_place(report, function), "bold"),
        ": ",
        (reason.rule, f"bold {colour}"),
        printable(f" `{function.function}`: {reason.message}"),
    )
    yield Text.assemble((f"{function.line:>6} | ", "blue"), printable(function.source))
    for step in reason.evidence:
        note = "" if step.note == "here" else f"  ({step.note})"
        yield Text.assemble(
            (f"     --> {_place(report, step)}: ", "blue"),
            printable(step.source),
            (printable(note), "dim"),
        )


def _advice(function: FunctionReport) -> Iterator[Text]:
    def line(label: str, text: str) -> Text:
        return Text.assemble((f"       = {label}: ", "bold"), printable(text))

    for reason in function.reasons:
        yield line("assumes", f"{reason.message} ({reason.rule})")
    if function.inferred_signature:
        yield line("signature", function.inferred_signature)
    elif function.signature_note:
        yield line("no signature", function.signature_note)
    command = "tigon fix --unsafe-fixes" if function.assumptions else "tigon fix"
    yield line("help", f"{_ACTIONS[function.transformation or ''][0]}, or run `{command}`")
