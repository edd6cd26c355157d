"""The `tigon` command."""

import atexit
import gc
import importlib.metadata
import sys
from typing import Annotated

import typer

from tigon.cli import refactoring, running, verifying

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(refactoring.check)
app.command()(refactoring.fix)
app.command(context_settings={"allow_interspersed_args": False})(verifying.verify)
app.command(context_settings=running.SETTINGS)(running.run)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tigon {importlib.metadata.version('tigon')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tools for imperative tensor programs, TensorFlow's or Tigon's."""


def main() -> None:
    """The `tigon` program."""
    if sys.argv[1:2] == ["check"]:
        # The process ends with the analysis, so its millions of objects need never be collected.
        gc.disable()
        atexit.register(gc.freeze)
    try:
        app(prog_name="tigon")
    except running.Handover as handover:
        argv = handover.argv
    else:
        return
    running.run_script(argv)
