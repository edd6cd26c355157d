"""Compiled code that keeps to a worker's thread gives the bits that it gives on all threads."""

import threading

import numpy as np

import tigon as tg
from tigon.core.workers import as_worker, workers


def test_a_worker_gets_the_same_sum():
    total = tg.function(lambda x: tg.sin(x).sum())
    x = np.random.default_rng(0).random(1 << 19)
    with as_worker():
        alone = total(x)
    assert alone == total(x) and np.isclose(alone, np.sin(x).sum())
    assert threading.get_ident() not in workers
