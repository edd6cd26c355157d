"""Loops whose trips run as a batch, against plain Python: results, writes and the first error."""

import math

import numpy as np
import pytest
from support import domain_error

import tigon as tg
from tests.native.compared import check_calls, spy
from tigon.backends.native.loop_planning import strips


def elementwise(x, y, table):
    for i in range(1, len(x)):
        y[i] += math.log(x[i]) * math.sin(x[i - 1]) + table[i, 1]


def totals(x, y, table):
    total, top, count = 0.5, np.float64(-9), 0
    for value in x:
        term = math.exp(-value) / math.sqrt(value)
        total -= term
        top = np.maximum(top, term)
        if term > 0.5:
            count += 1
    return total, top, count


def newton(x, y, table):
    for i in range(len(x)):
        root, steps = 1.0, 0
        while abs(root * root - x[i]) > 1e-12 and steps < 50:
            root, steps = (root + x[i] / root) / 2 + 0 * math.sqrt(x[i]), steps + 1
        table[i, 0], table[i, 2] = root, steps > 4


def either_side(x, y, table):
    for i in range(len(x)):
        if (z := math.log(x[i] + 9) * math.cos(i)) > 0:
            y[i] += z
        elif i % 3:
            y[i] -= math.sqrt(-z)


def the_last_write_stays(x, y, table):
    for i in range(len(x)):
        y[int(10 * math.exp(-x[i]))] = math.log(x[i])


def nested(x, y, table):
    for k in range(3):
        for i in range(k, len(x)):
            table[i, k] = math.exp(-x[i]) + math.log(x[i] + k)


def leaves_its_array(x, y, table):
    for i in range(len(x)):
        y[i + 7] = math.exp(x[i]) + math.log(x[i])


def starts_from_the_end(x, y, table):
    for i in range(len(x) + 5):
        y[i - 5] += math.exp(-x[i - 5]) + math.cos(i)


def recurrence(x, y, table):
    for i in range(1, len(x)):
        y[i] = math.exp(-y[i - 1]) + math.log(x[i])


def reads_its_own_write(x, y, table):
    for i in range(len(x)):
        y[i] = math.exp(-x[i])
        y[i] += math.log(y[0] + 1)


def histogram(x, y, table):
    for value in x:
        y[int(10 * math.exp(-value) + math.sin(value) ** 2)] += 1


TOGETHER = [elementwise, totals, newton, either_side, the_last_write_stays, nested]
TOGETHER += [leaves_its_array, starts_from_the_end]
IN_TURN = [recurrence, reads_its_own_write, histogram]


@pytest.mark.parametrize("f", [*TOGETHER, *IN_TURN])
def test_loops(f, monkeypatch):
    monkeypatch.setattr(strips, "_STRIP", 64)  # Two whole strips, and one too short for a batch.
    batches, rng = spy(monkeypatch, strips.Strips, "run"), np.random.default_rng(0)
    x, y, table = rng.random(150) + 0.1, rng.random(150), rng.random((150, 3))
    check_calls(f, [[x, y, table], [np.where(np.arange(150) == 100, -1.0, x), y, table]])
    assert bool(batches) == (f in TOGETHER)


def test_the_error_is_that_of_the_first_trip_that_has_one():
    @tg.function
    def f(x):
        total = 0.0
        for value in x:
            total += math.log(value) + math.exp(value)
        return total

    x = np.ones(100)
    x[[40, 41]] = 1e9, -1
    with pytest.raises(OverflowError):
        f(x)
    with domain_error(math.log, -1.0):
        f(x[::-1].copy())
