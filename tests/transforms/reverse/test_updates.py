"""Derivatives through updates of a large array do no work on the whole of it at each step."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.graph.ir import all_nodes
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify

X = np.random.default_rng(0).random(150)


def updated_in_a_branch(x):
    y = x * 2
    for i in range(1, len(x)):
        if x[i] > 0.3:
            y = y.at[i].set(tg.sin(y[i - 1] * x[i]))
    return y.sum()


def read_in_a_branch(x):
    y = x * 2
    for i in range(1, len(x)):
        y = y.at[i].set(tg.sin(y[i - 1] * y[i // 2]) if x[i] > 0.3 else y[i] ** 2)
    return y.sum()


def halves(y, x, low, high):
    if high - low < 2:
        return y.at[low].set(tg.sin(y[low - 1]) * x[low])
    middle = (low + high) // 2
    return halves(halves(y, x, low, middle), x, middle, high)


def updated_by_recursion(x):
    return halves(x * 2, x, tg.asarray(0), tg.asarray(len(x))).sum()


def curvature(f):
    return lambda x: tg.jvp(tg.grad(f), (x,), (x,))


PROGRAMS = [updated_in_a_branch, read_in_a_branch, updated_by_recursion]
pytestmark = pytest.mark.parametrize("f", PROGRAMS)


@pytest.mark.parametrize("backend", BACKENDS)
def test_values(f, backend):
    rows = np.stack([X, X[::-1], 1 - X, X * X])
    assert_close(tg.batch(tg.grad(f), backend=backend)(rows), one_by_one(tg.grad(f), rows))
    assert_close(tg.function(curvature(f), backend=backend)(X), curvature(f)(tg.asarray(X)))


def test_each_step_touches_only_its_own_elements(f):
    traced = tg.function(tg.grad(f)).get_concrete_function(X)._traced.callee.function
    entry = simplify(expand_gradients(traced, budget=None))
    loops = [n for n in entry.nodes if n.primitive.name in ("while", "call")]
    steps = [node for loop in loops for node in all_nodes(loop.functions[0])]
    whole = {n.primitive.name for n in steps for y in n.outputs if y.type.shape[-1:] == X.shape}
    assert whole <= {"scatter", "cond", "call"}
    assert "scatter" in whole
