"""Blocks are reused, and never while anything holds them."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tigon as tg
from tigon.backends.native.layout import CHECKED_SIDE


@pytest.mark.skipif(bool(CHECKED_SIDE), reason="checked blocks are never used twice")
def test_temporaries_take_no_new_pages():
    staged = tg.function(lambda x: tg.sum(tg.cumulative_sum(x + 1)))
    x = np.full(5_000_000, 0.0)  # Too large for `malloc` to keep.
    staged(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(5):
        assert staged(x) == 5_000_000 * 5_000_001 / 2
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100


def test_results_outlive_later_calls_on_any_thread():
    staged = tg.function(lambda x: tg.flip(x + 1) * 2, [tg.TensorSpec([None])])
    start = threading.Barrier(3)

    def work(offset):
        start.wait()
        sizes = [0, 1, 63, 200, 16_383, 16_385, 50_000] * 6
        results = [staged(np.full(size, offset + n, float)) for n, size in enumerate(sizes)]
        return all((y.numpy() == 2 * (offset + n + 1)).all() for n, y in enumerate(results))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, [0, 100, 200]))


def test_filling_an_array_in_a_loop_copies_nothing():
    """A copy on each trip would move two terabytes."""

    @tg.function
    def fill(count):
        table, last = tg.zeros((500_000, 2)), tg.zeros(40)
        for i in range(count):
            column = table[:40, 1]
            table = table.at[i, 0].set(i * 1.0).at[i, 1].add(2.0)
            last = column * 3
        return table, last

    table, last = fill(tg.asarray(250_000))
    np.testing.assert_array_equal(table[:250_000, 0], np.arange(250_000))
    np.testing.assert_array_equal(last, np.full(40, 6))
