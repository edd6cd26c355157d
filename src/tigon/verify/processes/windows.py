"""The command runs in a *job*, which Windows ends even if this process is killed."""

import contextlib
import ctypes
import math
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from ctypes import c_void_p
from typing import Any

assert sys.platform == "win32"

ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGBREAK

_SUSPENDED = 0x4
_KILL_ON_CLOSE = 0x2000
# Two of a job's records: the kind, the size in 32-bit words, and the one word that matters here.
_LIMITS, _LIMITS_WORDS, _LIMIT_FLAGS = 9, 36, 4
_ACCOUNTS, _ACCOUNTS_WORDS, _ACTIVE_PROCESSES = 1, 12, 10
_POLL_SECONDS = 0.05
_SECONDS_TO_END = 5.0

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = c_void_p


def is_executable(script: str) -> bool:
    return False


def run_to_the_end(command: list[str], timeout: float | None, **options: Any) -> int | None:
    # Windows would look beside this Python before it looks on the path.
    program = shutil.which(command[0]) or command[0]
    flags = subprocess.CREATE_NEW_PROCESS_GROUP | _SUSPENDED  # It starts nothing outside the job.
    with _job() as job:
        process = subprocess.Popen([program, *command[1:]], creationflags=flags, **options)
        try:
            handle = c_void_p(process._handle)  # type: ignore[attr-defined]
            _checked(_kernel.AssignProcessToJobObject(job, handle))
            ctypes.WinDLL("ntdll").NtResumeProcess(handle)
            return _wait(process, timeout)
        finally:
            process.kill()
            process.wait()


def _wait(process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    """In short spells, since Ctrl-C does not cut one short."""
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
    return None


@contextlib.contextmanager
def _job() -> Iterator[c_void_p]:
    job = c_void_p(_checked(_kernel.CreateJobObjectW(None, None)))
    try:
        limits = (ctypes.c_uint32 * _LIMITS_WORDS)()
        limits[_LIMIT_FLAGS] = _KILL_ON_CLOSE
        _checked(_kernel.SetInformationJobObject(job, _LIMITS, limits, ctypes.sizeof(limits)))
        yield job
    finally:
        _end_processes(job)
        _kernel.CloseHandle(job)


def _end_processes(job: c_void_p) -> None:
    """Wait until they are gone, since the files that they have open cannot be removed before."""
    _kernel.TerminateJobObject(job, 1)
    accounts, deadline = (ctypes.c_uint32 * _ACCOUNTS_WORDS)(), time.monotonic() + _SECONDS_TO_END
    while time.monotonic() < deadline:
        _kernel.QueryInformationJobObject(job, _ACCOUNTS, accounts, ctypes.sizeof(accounts), None)
        if not accounts[_ACTIVE_PROCESSES]:
            return
        time.sleep(_POLL_SECONDS)


def _checked(result: int) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
