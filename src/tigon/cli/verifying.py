"""`tigon verify`."""

import contextlib
import enum
import json
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.table import Table
from rich.text import Text

from tigon import verify as verifier
from tigon.cli import terminal
from tigon.cli.findings import counted, shown_path
from tigon.cli.terminal import printable
from tigon.verify import FunctionResult, ProgramError, Verdict, Verification
from tigon.verify.processes import ENDING_SIGNALS

_NOTICE = (
    "The program will run more than once, and what it does (writing files, sending requests) "
    "will happen each time."
)
_COLOURS = {Verdict.VERIFIED: "green", Verdict.DIFFERS: "red", Verdict.FAILS: "red"}


class VerdictFormat(enum.StrEnum):
    text = "text"
    json = "json"


def verify(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="-- COMMAND...",
            help="What runs the program: `python train.py`, `python -m train` or `pytest`.",
            show_default=False,
        ),
    ],
    fix: Annotated[
        bool, typer.Option("--fix", help="Write the changes that hold and are faster.")
    ] = False,
    format: Annotated[
        VerdictFormat, typer.Option(help="How to print the report.")
    ] = VerdictFormat.text,
    path: Annotated[
        list[Path] | None,
        typer.Option(
            help="A file or folder that may be changed. The default is the current folder.",
            readable=False,
        ),
    ] = None,
    also_try: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="FUNCTION", help="Try this one whatever the analysis says."),
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="The relative error allowed in one call's results and updates.")
    ] = verifier.TOLERANCE,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time allowed for each run.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Also print what was observed and inferred.")
    ] = False,
) -> None:
    """Run a program with and without the proposed changes, and keep those that agree and pay.

    The exit status is 0 when every change has its verdict, and 2 on an error.
    """
    errors = terminal.console(stderr=True)
    errors.print(_NOTICE)
    with terminal.reporting_errors(), _ending_like_ctrl_c():
        try:
            result: Verification | ProgramError = verifier.verify(
                command,
                path or (),
                fix=fix,
                also_try=also_try or (),
                tolerance=tolerance,
                timeout=timeout,
                progress=lambda run, purpose: errors.print(printable(f"Run {run}: {purpose}")),
            )
        except ProgramError as error:
            result = error
    if isinstance(result, ProgramError):
        _refuse(result, format)
    if format is VerdictFormat.json:
        typer.echo(json.dumps(result.to_dict(), indent=2))
    else:
        _print(result, fix, verbose)
    for unread in result.errors:
        place = f"{shown_path(result.root, unread.file)}:{unread.line}"
        errors.print(
            Text.assemble(("error: ", "bold red"), printable(f"{place}: {unread.message}"))
        )
    raise typer.Exit(terminal.ERROR_STATUS if result.errors else 0)


@contextlib.contextmanager
def _ending_like_ctrl_c() -> Iterator[None]:
    """The program has a process group of its own, so it is ours to stop however we are ended."""
    handlers = {n: signal.getsignal(n) for n in ENDING_SIGNALS}

    def interrupt(number: int, frame: object) -> None:
        for other in handlers:  # a second one must not cut the tidying short
            signal.signal(other, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number, handler in handlers.items():
        if handler is not signal.SIG_IGN:
            signal.signal(number, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Interrupted. No file was changed.", err=True)
        raise typer.Exit(128 + signal.SIGINT) from None
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _refuse(error: ProgramError, format: VerdictFormat) -> NoReturn:
    if format is VerdictFormat.json:
        failure = {"kind": error.kind, "message": str(error)}
        typer.echo(json.dumps({"functions": [], "speedup": None, "failure": failure}, indent=2))
    errors = terminal.console(stderr=True)
    for line in error.output.splitlines():
        errors.print(Text(printable(f"  | {line}"), "dim"))
    errors.print(Text.assemble(("error: ", "bold red"), printable(str(error))))
    errors.print("Nothing was verified, and no file was changed.")
    raise typer.Exit(terminal.ERROR_STATUS)


def _print(result: Verification, fix: bool, verbose: bool) -> None:
    console = terminal.console()
    called = {f.file for f in result.functions if f.verdict is not Verdict.NOT_CALLED}
    shown = [f for f in result.functions if f.file in called or verbose or not called]
    if shown:
        table = _table(result, shown)
        # A narrow terminal may wrap the lines, but no name or figure is cut short.
        console.width = max(console.width, 400)
        console.print(table)
        console.print()
    for function in shown:
        if function.verdict is not Verdict.VERIFIED or function.input_signature or verbose:
            console.print(Text("\n").join(_notes(function, verbose)))
    if hidden := len(result.functions) - len(shown):
        console.print(f"{counted(hidden, 'function')} in other files: not_called.")
    kept = counted(sum(function.kept for function in result.functions), "change")
    gain = f"the whole run is {result.speedup:.2f}x as fast"
    if not result.changes:
        console.print("No change both holds and pays." if shown else "There is nothing to try.")
    elif result.written:
        console.print(f"Wrote {kept} to {counted(len(result.changes), 'file')}: {gain}.")
    elif fix:
        console.print("No file was changed, since one of them could not be.")
    else:
        console.print(f"`tigon verify --fix` would make {kept}, with which {gain}.")


def _table(result: Verification, functions: list[FunctionResult]) -> Table:
    table = Table("Function", "Verdict", box=None, pad_edge=False)
    for heading in ("Calls", "Traces", "Before", "After", "Speed-up", "Breaks even"):
        table.add_column(heading, justify="right")
    for f in functions:
        table.add_row(
            Text(printable(f"{shown_path(result.root, f.file)}:{f.line} {f.function}")),
            Text(f.verdict, _COLOURS.get(f.verdict, "yellow")),
            str(f.calls),
            "" if f.traces is None else str(f.traces),
            _duration(f.seconds_before),
            _duration(f.seconds_after),
            "" if f.speedup is None else f"{f.speedup:.2f}x",
            counted(f.break_even, "call")
            if f.break_even
            else "never" * (f.calls > (f.traces or f.calls)),
        )
    return table


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.1f} ms"


def _notes(function: FunctionResult, verbose: bool) -> Iterator[Text]:
    def line(label: str, text: str) -> Text:
        return Text.assemble((f"    {label}: ", "bold"), printable(text))

    yield Text(printable(f"`{function.function}`: {function.reason}"))
    if function.transformation != "CONVERT_TO_HYBRID":
        yield line("change", function.transformation)
    if function.input_signature:
        yield line("signature", function.input_signature)
    if verbose:
        yield from (line("observed", fact) for fact in function.observed)
        yield from (line("inferred", f"{i.message} ({i.rule})") for i in function.inferred)
