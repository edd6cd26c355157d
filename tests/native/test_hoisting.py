"""Invariant work leaves its loop, and the loop gives what it gave."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import before_fusion
from tests.support import assert_close
from tigon.graph import control
from tigon.graph.ir import all_nodes

rng = np.random.default_rng(0)


def in_loops(staged, *args):
    """The nodes that the loops of the compiled function run."""
    function = staged.get_concrete_function(*args)._traced.callee.function
    nodes = all_nodes(before_fusion(function))
    loops = [node for node in nodes if node.primitive is control.while_p]
    return [node for loop in loops for node in all_nodes(loop.functions[0])]


def relax(a, x, trips):
    for _ in range(trips):
        for _ in range(trips):
            x = tg.tanh(tg.exp(-a * a) @ x / 40)
    return x


def test_invariants_leave_nested_loops():
    staged, a, x = tg.function(relax), rng.standard_normal((37, 37)), rng.standard_normal(37)
    for trips in map(tg.asarray, (0, 1, 3)):
        assert_close(staged(a, x, trips), relax(a, x, trips))
    names = {node.primitive.name for node in in_loops(staged, a, x, trips)}
    assert "tanh" in names
    assert "exp" not in names


def test_a_loop_without_trips_raises_nothing():
    def add_up(a, b, trips):
        total = tg.zeros(())
        for _ in range(trips):
            total = total + tg.sum(tg.sin(a + b))
        return total

    specs = [tg.TensorSpec([None]), tg.TensorSpec([None]), tg.TensorSpec([], "int64")]
    staged, a = tg.function(add_up, specs), np.arange(50.0)
    assert staged(a, a[:7], 0) == 0
    assert_close(staged(a, a, 2), 2 * np.sin(2 * a).sum())
    with pytest.raises(ValueError, match="broadcast"):
        staged(a, a[:7], 1)


def test_an_error_stays_behind_its_check():
    def guarded(a, b, trips):
        total = tg.zeros(())
        for _ in range(trips):
            if total >= 0:
                raise KeyError("first")
            total = total + tg.sum(a + b)
        return total

    specs = [tg.TensorSpec([None]), tg.TensorSpec([None]), tg.TensorSpec([], "int64")]
    with pytest.raises(KeyError, match="first"):
        tg.function(guarded, specs)(np.ones(5), np.ones(3), 1)


def test_a_recurrent_matrix_is_packed_once():
    def last_state(w, xs):
        h = tg.zeros_like(xs[0])
        for x in xs:
            h = tg.tanh(x + h @ w)
        return tg.sum(h * h)

    w, xs = rng.standard_normal((192, 192)) / 30, rng.standard_normal((120, 7, 192))
    staged = tg.function(tg.value_and_grad(last_state))
    assert_close(staged(w, xs), tg.value_and_grad(last_state)(w, xs), rtol=1e-8)
    products = [node for node in in_loops(staged, w, xs) if node.primitive.name == "dot"]
    assert sum(len(node.inputs[1].type.shape) == 3 for node in products) == 2
