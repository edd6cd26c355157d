"""Keeps one test's global seed from the next, whose datasets would draw otherwise under it."""

import pytest

from tigon.tf._ops.seed_counters import restart


@pytest.fixture(autouse=True)
def no_global_seed():
    restart(0)
