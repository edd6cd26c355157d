"""Sums over gathered elements, in rows that are empty, short and long, against plain NumPy."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check_calls, spy
from tigon.backends.native.lower.expansion import short_sums

ROWS = {
    "product": lambda v, x, c: v @ x[c],
    "sum of products": lambda v, x, c: np.sum(2 * v * np.exp(x[c])),
    "sum": lambda v, x, c: x[c].sum(),
    "integers": lambda v, x, c: (x * 9).astype(np.int32)[c].sum(),
    "shifted": lambda v, x, c: x[c - 3] @ v,
    "used twice": lambda v, x, c: (y := x[c]) @ (y + v),
}


@pytest.mark.parametrize("name", ROWS)
def test_rows(name, monkeypatch):
    def f(starts, columns, values, x):
        out = np.zeros(len(starts) - 1)
        for i in range(len(out)):
            a, b = starts[i], starts[i + 1]
            out[i] = row(values[a:b], x, columns[a:b])
        return out

    row, rng = ROWS[name], np.random.default_rng(0)
    expansions = spy(monkeypatch, short_sums, "expand")
    starts = np.cumsum([0, 0, 1, 2, 16, 17, 0, 40, *rng.integers(0, 5, 60)])
    columns = rng.integers(-20, 30, starts[-1])
    values, x = rng.standard_normal(len(columns)), rng.standard_normal(30)
    beyond = np.where(np.arange(len(columns)) == 2, 40, columns)
    check_calls(f, [[starts, each, values, x] for each in (columns, beyond)])
    assert bool(expansions) == (
        name in ("product", "sum of products", "sum", "integers", "shifted")
    )


def test_a_sum_of_negative_zeros_keeps_its_sign():
    f = tg.jit(lambda x, columns, n: x[columns[:n]].sum())
    signs = [np.signbit(f(-np.zeros(3), np.array([0, 2]), n)) for n in (0, 2)]
    assert signs == [np.signbit(tg.asarray(-np.zeros(n)).sum().item()) for n in (0, 2)]
