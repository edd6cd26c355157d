"""No test reads or writes the user's cache of compiled code, or finds what another test left."""

import itertools
import os

import pytest

_numbers = itertools.count()

# For what is compiled outside any test: while collecting, and in fixtures of a wider scope.
os.environ["TIGON_CACHE_MB"] = "0"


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
