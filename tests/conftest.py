"""Keeps tests apart from the user's cache of compiled code, from each other, and from the shell."""

import compileall
import gc
import itertools
import os
import signal
from pathlib import Path

import pytest

_numbers = itertools.count()

# For what is compiled outside any test: while collecting, and in fixtures of a wider scope.
os.environ["TIGON_CACHE_MB"] = "0"

# A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    """Where Python writes no bytecode, each process that a test starts would compile all of it."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=2)


def pytest_collection_finish():
    gc.freeze()  # Spares the collector the tests, and all that they have imported.


@pytest.fixture(autouse=True)
def cache_directory(request, tmp_path_factory):
    """An empty cache, which the processes that a test starts share with it."""
    path = tmp_path_factory.getbasetemp() / "caches" / str(next(_numbers))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIGON_CACHE_DIR", str(path))
        # Keys stand for Tigon's source, and cannot see a pass that a test has patched.
        if "monkeypatch" not in request.fixturenames:
            patch.delenv("TIGON_CACHE_MB")
        yield path
