"""Programs modelled on faults that users of other staging systems report.

Each defines `case(tf, function)`, and `EXPECTED`: the answer of eager TensorFlow.
"""

import runpy
from pathlib import Path

import pytest
from support import assert_close

import tigon.tf as tf

CASES = sorted((Path(__file__).parent / "cases").glob("*.py"))


def unstaged(f=None, **options):
    return f or unstaged


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    module = runpy.run_path(path)
    assert_close(module["case"](tf, unstaged), module["EXPECTED"], 1e-5, 1e-6)
    assert_close(module["case"](tf, tf.function), module["EXPECTED"], 1e-5, 1e-6)
