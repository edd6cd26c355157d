"""Variables of the program-counter machine that share one home."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.transforms.batching import program_counter as pc
from tigon.transforms.batching.program_counter.basic_blocks import Move


def copies_in_a_machine_of(size):
    """A loop around a branch, whose every arm changes one of the values that the loop carries."""

    def arm(n):
        return lambda *xs: [*xs[:n], tg.sort(xs[n]), *xs[n + 1 :]]

    def trip(stage, *xs):
        return [stage > 0, stage - 1, *control.cond(stage, list(map(arm, range(size))), xs)]

    types = [TensorType(tg.int64), *[TensorType(tg.float64, (100,))] * size]
    function = build("machine", types, lambda *xs: control.while_loop(xs[0] >= 0, trip, xs))
    blocks = pc.lower(function, [True] * len(types)).blocks
    assert len(blocks) > size
    return sum(len(s.targets) for block in blocks for s in block.steps if isinstance(s, Move))


def test_what_a_branch_leaves_alone_is_not_copied():
    assert copies_in_a_machine_of(20) <= 2 * copies_in_a_machine_of(10)


def shuffled(x, seed):
    """Swaps, rotations, and old values that are read after their variables have changed."""
    a, b, c, before = x, x + 1, x + 2, x
    while seed > 0:
        before, kind = a, seed % 5
        if kind == 0:
            a, b = b, a
        elif kind == 1:
            a, b, c = b, c, a
        elif kind == 2:
            for _ in range(seed % 3):
                b, c = c + before, b
        elif kind == 3 and seed > 25:
            a = shuffled(b, seed // 25)
        else:
            a = b = tg.sin(c)
        c, seed = c + before / 7, seed // 5
    return a + 2 * b + 3 * c + 5 * before


@pytest.mark.parametrize("backend", BACKENDS)
def test_values_that_are_live_together_stay_apart(backend):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=200), rng.integers(0, 5**5, 200)
    batched = tg.batch(shuffled, stackless=False, backend=backend)
    assert_close(batched(*columns), one_by_one(shuffled, *columns))
