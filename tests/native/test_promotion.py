"""An element that a loop keeps updating is carried as a scalar, against plain NumPy."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check_calls, spy
from tigon.backends.native.loop_planning import planner


def product(a, b, n):
    c = np.zeros_like(a)
    for i in range(len(a)):
        for j in range(len(a)):
            for k in range(n):
                c[i, j] += a[i, k] * b[k, j]
    return c


def best_splits(a, b, n):
    for i in range(len(a) - 1, -1, -1):
        for j in range(i + 1, len(a)):
            for k in range(i + 1, j):
                a[i, j] = max(a[i, j], a[i, k] + a[k + 1, j] - 1)


def two_elements_and_a_row(a, b, n):
    for k in range(n):
        a[0, 0] += b[k, 0]
        a[0, 1] = a[0, 0] - a[0, 1] / 2
        a[1, k] = a[0, 1]


def an_old_version_is_read(a, b, n):
    t = tg.asarray(a)
    for k in range(n):
        new = t.at[2, 3].add(b[k, 0])
        t = new.at[1, k].set(t[2, 3] - new[2, 3] / 2)
    return t


def no_trips_and_no_such_element(a, b, n):
    for k in range(n - 30):
        a[n * n, 0] += b[k, 0]


def another_error_comes_first(a, b, n):
    for k in range(n):
        if b[k, 0] < 99:
            raise ValueError("small")
        a[n * n, 0] += b[k, 0]


def also_read_in_turn(a, b, n):
    for k in range(n):
        a[0, 5] += a[0, k]


def also_written_in_a_branch(a, b, n):
    for k in range(n):
        a[0, 0] += b[k, 0]
        if b[k, 1] > 0:
            a[0, n - n] = 0


def known_only_at_run_time(a, b, n):
    for k in range(n):
        a[0, 20] += b[k, 0]
        a[0, n] *= 0.5


def from_the_end(a, b, n):
    for k in range(n):
        a[0, -1] += b[k, 0]
        a[0, len(a) - 1] *= 0.5


PROMOTED = [product, best_splits, two_elements_and_a_row]
OTHERS = [no_trips_and_no_such_element, another_error_comes_first, also_read_in_turn]
OTHERS += [also_written_in_a_branch, known_only_at_run_time, from_the_end, an_old_version_is_read]


@pytest.mark.parametrize("f", [*PROMOTED, *OTHERS])
def test_loops(f, monkeypatch):
    promotions, rng = spy(monkeypatch, planner, "promoted"), np.random.default_rng(0)
    calls = [(24, 20), (24, 0), (24, 25)] if f is not product else [(24, 20), (25, 0), (26, 27)]
    check_calls(f, [[*rng.standard_normal((2, size, size)), n] for size, n in calls])
    assert f in OTHERS or any(promotions)
