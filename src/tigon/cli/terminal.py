"""What every command needs of the terminal: consoles, progress, and ending on an error."""

import contextlib
import sys
import traceback
from collections.abc import Callable, Iterator

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
from rich.text import Text

from tigon.refactor import UsageError

ERROR_STATUS = 2


def console(stderr: bool = False) -> Console:
    # Users' text is never markup, and lines are left for the terminal to wrap.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """`text` with what could move the cursor, or cannot be encoded, spelled as an escape."""
    shown = "".join(c if c.isprintable() else " " if c == "\t" else ascii(c)[1:-1] for c in text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def write_bytes(data: bytes) -> None:
    """For formats whose encoding and line ends must not depend on the terminal's."""
    typer.echo(data, nl=False)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None] | None]:
    """A progress bar on standard error, if that is a terminal."""
    errors = console(stderr=True)
    if not errors.is_terminal:
        yield None
        return
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    with Progress(*columns, console=errors, transient=True) as bar:
        task = bar.add_task("Finding files", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """End with status 2 on any error, since 1 means that there are findings."""
    try:
        yield
    except UsageError as error:
        console(stderr=True).print(Text.assemble(("error: ", "bold red"), printable(str(error))))
        raise typer.Exit(ERROR_STATUS) from None
    except typer.Exit:
        raise
    except Exception:
        traceback.print_exc()
        typer.echo("error: this is a bug in tigon; please report it with the lines above", err=True)
        raise typer.Exit(ERROR_STATUS) from None
