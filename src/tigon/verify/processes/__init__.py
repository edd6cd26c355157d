"""Starts a command so that it can be ended with all that it starts, on POSIX and on Windows."""

import sys

if sys.platform == "win32":
    from tigon.verify.processes.windows import ENDING_SIGNALS, is_executable, run_to_the_end
else:
    from tigon.verify.processes.posix import ENDING_SIGNALS, is_executable, run_to_the_end

__all__ = ["ENDING_SIGNALS", "is_executable", "run_to_the_end"]
