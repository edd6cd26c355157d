"""Marks for tests whose means, or whose subject, some system lacks."""

import os
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
needs_posix = pytest.mark.skipif(IS_WINDOWS, reason="it needs POSIX's files, signals or tools")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc or glibc")
needs_windows = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows")
