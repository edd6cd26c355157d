"""`tigon run`: a TensorFlow or Keras script, on Tigon."""

import os
import runpy
import sys
from types import TracebackType
from typing import Annotated

import typer

from tigon.cli.terminal import ERROR_STATUS, console, printable

# Whatever follows the script's name is the script's.
SETTINGS = {"allow_interspersed_args": False}


def run(
    script: Annotated[str, typer.Argument(help="A Python file.", show_default=False)],
    args: Annotated[list[str] | None, typer.Argument(help="The script's arguments.")] = None,
) -> None:
    """Run a script with `tensorflow` resolved to `tigon.tf`, and Keras on Tigon."""
    if not os.path.isfile(script) or not os.access(script, os.R_OK):
        console(stderr=True).print(printable(f"error: cannot read the script {script}"))
        raise typer.Exit(ERROR_STATUS)
    raise Handover([script, *(args or [])])


class Handover(BaseException):
    """Leaves the command-line library, which would catch the script's Ctrl-C and EOFError."""

    def __init__(self, argv: list[str]) -> None:
        super().__init__()
        self.argv = argv


def run_script(argv: list[str]) -> None:
    """Run it as Python would. An error that it does not catch is reported with its frames only."""
    from tigon import tf
    from tigon.core.subnormals import flush_in_kernels
    from tigon.tf._compat.dtype_attributes import patch_dtypes
    from tigon.tf._compat.imports import stand_in_for_tensorflow
    from tigon.tf._compat.patches import patch_tensors

    stand_in_for_tensorflow(tf)
    patch_tensors()
    patch_dtypes()
    flush_in_kernels()
    sys.argv = argv
    script = sys.argv[0]
    sys.path[: 0 if sys.flags.safe_path else 1] = [os.path.dirname(os.path.realpath(script))]
    report = sys.excepthook

    def without_our_frames(kind: type[BaseException], error: BaseException, _: object) -> None:
        frames: TracebackType | None = error.__traceback__
        while frames is not None and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        report(kind, error.with_traceback(frames), frames)

    sys.excepthook = without_our_frames
    runpy.run_path(script, run_name="__main__")
