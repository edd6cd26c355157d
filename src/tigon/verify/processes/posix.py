"""The command gets a process group of its own."""

import contextlib
import os
import signal
import subprocess
from typing import Any

ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
"""Those by which a user or a terminal ends this process. The command does not get them."""

_GRACE = 1.0  # seconds between asking a program to stop and killing it


def is_executable(script: str) -> bool:
    """Whether the system can start it without being told of Python."""
    return os.sep in script and os.access(script, os.X_OK)


def run_to_the_end(command: list[str], timeout: float | None, **options: Any) -> int | None:
    """The exit status, or None if the time ran out. `options` are for `Popen`."""
    process = subprocess.Popen(command, process_group=0, **options)
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        _stop(process)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End the process and all that it started, even if a second Ctrl-C arrives meanwhile."""
    try:
        _signal_group(process, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE)
    finally:
        _signal_group(process, signal.SIGKILL)
        process.wait()


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
