"""Products on both sides of one large matrix share a pass over it."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check, compiled_for
from tigon.backends.native import executable
from tigon.backends.native.toolchain.target import host_target
from tigon.graph.ir import all_nodes


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    target = host_target()._replace(l2_bytes=1 << 14, l3_bytes=1 << 14)
    monkeypatch.setattr(executable, "host_target", lambda: target)


def with_a_waiting_result(a, x, y):
    t = a @ x
    return [t * 2 + 1, tg.tanh(t - y) @ a, t]


PAIRED = {
    "chained": lambda a, x, y: [(a @ x) @ a],
    "side by side": lambda a, x, y: [y @ a + x, a @ x + y],
    "transposed": lambda a, x, y: [a.T @ (x @ a.T - y)],
    "waiting": with_a_waiting_result,
}
APART = {
    "down and then across": lambda a, x, y: [a @ (y @ a)],
    "a reduction between": lambda a, x, y: [(y * (a @ x).sum()) @ a],
    "a reversal between": lambda a, x, y: [(a @ x)[::-1] @ a],
    "two matrices": lambda a, x, y: [(a @ x) @ (a + 1)],
}


@pytest.mark.parametrize("name", [*PAIRED, *APART])
@pytest.mark.parametrize(("rows", "columns"), [(64, 64), (301, 37)])
def test_pairs(name, rows, columns):
    f, shapes = (PAIRED | APART)[name], [(rows, columns), (columns,), (rows,)]
    check(f, *shapes, tolerance=1e-9)
    planned = compiled_for(f, *map(np.ones, shapes)).library.entry
    assert any(node.primitive.name == "gangs" for node in all_nodes(planned)) == (name in PAIRED)


def test_one_vector_on_both_sides():
    check(lambda a, x: [a @ x, x @ a], (100, 100), (100,))


def test_the_gradient_of_a_logistic_regression():
    rng = np.random.default_rng(0)
    a, w, y = rng.normal(size=(301, 37)), rng.normal(size=37), rng.random(301)

    def loss(w, a):
        scores = a @ w
        return (tg.logaddexp(0, scores) - y * scores).sum()

    expected = a.T @ (1 / (1 + np.exp(-a @ w)) - y)
    np.testing.assert_allclose(tg.function(tg.grad(loss))(w, a), expected, atol=1e-10)
