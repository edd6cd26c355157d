"""Ctrl-C may come between any two lines. No call is then half made, and the next one works."""

import itertools

import numpy as np
import pytest
from support import is_interrupted

import tigon as tg


@pytest.mark.parametrize("size", [4, 1 << 17], ids=["replaced", "patched"])
def test_a_call_assigns_all_its_variables_or_none(size):
    first, table, last = tg.Variable(0), tg.Variable(np.zeros(size)), tg.Variable(0)

    @tg.function
    def step():
        first.assign_add(1)
        table.assign(table.at[1].add(1.0))
        table.assign(table.at[2].add(1.0))
        last.assign_add(1)

    step(), step()
    for moment in itertools.count():
        if not is_interrupted(step, moment):
            break
        assert first == last == table[1] == table[2]
        step()
    assert moment > 20
