"""Products that a loop takes one row at a time are computed before it, against plain NumPy."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check, check_calls, compiled_for, spy
from tigon.backends.native.loop_planning import planner
from tigon.graph.ir import all_nodes


def column_dots(a, b):
    for i in range(len(b)):
        for j in range(b.shape[1]):
            b[i, j] += a[i + 1 : len(b), i] @ b[i + 1 :, j]


def triangle(a, b):
    for i in range(b.shape[1]):
        a[i : b.shape[1], i] = a[i, i : b.shape[1]] = b[:, i] @ b[:, i:]


def shifted_rows(a, b):
    total = np.zeros(b.shape[1])
    for t in range(3, len(a) - 2):
        total = np.tanh(total / 9 + a[t + 2, : len(b)] @ b / 99)
    return total


def by_hand(a, b):
    out = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            out[i, j] = a[i, : len(b)] @ b[:, j]
    return out


def transposed_and_stepped(a, b):
    out = np.zeros((len(b), len(a) // 2))
    for i in range(len(b)):
        out[i] = a[: len(a) // 2 * 2 : 2, : b.shape[1]] @ b.T[:, i]
    return out


def reads_earlier_trips(a, b):
    for j in range(1, b.shape[1]):
        b[:, j] += b[:, j - 1] @ a[: len(b), 0] / 99


def updates_the_matrix(a, b):
    for i in range(len(b)):
        b[i] = a[i, : len(b)] @ b / 99


def growing_sums(a, b):
    return sum(a[i, :i] @ b[:i, i] for i in range(len(b)))


def every_other_column(a, b):
    return sum(a[0, : len(b)] @ b[:, 2 * j] for j in range(b.shape[1] // 2))


def a_narrow_band(a, b):
    return sum((b[:, i] @ b[:, i : i + 2]).sum() for i in range(b.shape[1]))


def beyond_the_end(a, b):
    for j in range(b.shape[1] + 1):
        a[0, j] = a[1, : len(b)] @ b[:, j]


def from_the_end(a, b):
    for j in range(b.shape[1]):
        a[0, j] = a[1, : len(b)] @ b[:, j - 3]


def unequal_lengths(a, b):
    for i in range(len(b)):
        for j in range(b.shape[1]):
            b[i, j] = a[: 2 * i, 0] @ a[:i, j + 1]


HOISTED = [column_dots, triangle, shifted_rows, by_hand, transposed_and_stepped]
KEPT = [reads_earlier_trips, updates_the_matrix, growing_sums, every_other_column, a_narrow_band]
EDGES = [beyond_the_end, from_the_end, unequal_lengths]


@pytest.mark.parametrize("f", [*HOISTED, *KEPT, *EDGES])
def test_loops(f, monkeypatch):
    changes, rng = (
        spy(monkeypatch, planner._LoopPlanner, "_hoist_products"),
        np.random.default_rng(0),
    )
    sizes = (41, 43, 38) if f in (column_dots, beyond_the_end) else (41,)  # The third is an input.
    shapes = [((size + 30, size + 30), (size, size + 6)) for size in sizes]
    check_calls(f, [list(map(rng.standard_normal, each)) for each in shapes])
    assert f in EDGES or any(changes) == (f in HOISTED)


@tg.function
def recurrence(xs, w, u):
    h = tg.zeros(len(u))
    for t in range(len(xs)):
        h = tg.tanh(xs[t] @ w / 50 + h @ u / 50)
    return h


def test_a_recurrence_multiplies_its_inputs_at_once():
    shapes = (60, 40), (40, 48), (48, 48)
    check(recurrence, *shapes)
    check(tg.grad(lambda *args: recurrence(*args).sum(), (0, 1, 2)), *shapes)
    entry = compiled_for(recurrence, *map(np.ones, shapes)).library.entry
    assert (60, 48) in [x.type.shape for node in all_nodes(entry) for x in node.outputs]
