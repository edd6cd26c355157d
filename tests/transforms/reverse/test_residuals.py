"""What the forward pass saves."""

import itertools

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.graph.ir import all_nodes
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.reverse.min_cut import min_vertex_cut
from tigon.transforms.simplify import simplify

FIELD = np.random.default_rng(0).uniform(0.2, 0.5, (12, 10))


def pushed(f, x):
    """The types of what the gradient's code writes to its stacks."""
    traced = tg.function(tg.grad(f)).get_concrete_function(x)._traced.callee.function
    nodes = all_nodes(simplify(expand_gradients(traced, budget=None)))
    return [
        n.inputs[1].type for n in nodes if n.primitive.name == "scatter" and n.inputs[0].type.linear
    ]


def wave(c):
    u, old = c * c, tg.zeros_like(c)
    for _ in range(tg.asarray(5)):
        bend = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        inner = 2 * u[1:-1, 1:-1] - old[1:-1, 1:-1] + c[1:-1, 1:-1] ** 2 * bend
        u, old = old.at[1:-1, 1:-1].set(inner), u
    return (u * u).sum()


def periodic(c):
    u = c * c
    for _ in range(tg.asarray(5)):
        u = u + c * (tg.roll(u, 1, axis=0) + tg.roll(u, -3, axis=1) - 2 * u)
    return (u * u).sum()


def nonlinear(u):
    for _ in range(tg.asarray(5)):
        u = u.at[1:-1].set(u[2:] * u[:-2] + tg.sin(u[1:-1]))
    return (u * u).sum()


def unread_border(u):
    """The slope of `sqrt` is infinite on the border, on which the result does not depend."""
    u = tg.sqrt(u.at[0].set(u[0] - tg.stop_gradient(u[0])))
    for _ in range(tg.asarray(2)):
        u = u.at[2:, :-1].add(u[2:, 1:] * 3 - u[1:-1, 1:]).at[:-2].set(u[2:])
    return u[1:].sum()


@pytest.mark.parametrize("f", [wave, periodic, nonlinear])
def test_a_stencil_keeps_one_field_a_step(f):
    assert sum(type.size for type in pushed(f, FIELD)) <= FIELD.size


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [wave, periodic, nonlinear, unread_border])
def test_stencils(f, backend):
    fields = np.stack([FIELD, FIELD[::-1]] * 2)
    expected = one_by_one(tg.grad(f), fields)
    assert np.isfinite(expected).all()
    assert_close(tg.function(tg.grad(f), backend=backend)(FIELD), expected[0])
    assert_close(tg.batch(tg.grad(f), backend=backend)(fields), expected)


@pytest.mark.parametrize("f", [wave, periodic])
def test_a_stencil_pads_nothing_in_its_loop(f):
    traced = tg.function(tg.grad(f)).get_concrete_function(FIELD)._traced.callee.function
    loops = [n for n in simplify(expand_gradients(traced, None)).nodes if n.functions]
    names = {n.primitive.name for loop in loops for n in all_nodes(loop.functions[0])}
    assert "slice" in names and "pad" not in names


def test_a_growing_list_is_not_saved():
    def f(x):
        y, history = x[0], []
        while y > 0.01:
            y = y * tg.tanh(x[1])
            if y < 0.5:
                history.append(y)
        return tg.stack(history).sum()

    assert {type.size for type in pushed(f, np.ones(2))} == {1}


def test_values_that_only_steer_are_not_differentiated():
    def f(x):
        key, total = x * 2, x[0]
        for i in range(tg.asarray(9)):
            if key[i] > 0:
                key, total = tg.sin(key), total * x[i]
        return total

    assert {type.size for type in pushed(f, np.ones(100))} == {1}


def test_minimum_cuts_against_a_search_of_all_sets():
    rng, vertices, sources, sinks = np.random.default_rng(0), range(8), [0, 1, 2], {2, 6, 7}
    for _ in range(30):
        costs = dict(enumerate(rng.integers(1, 9, 8).tolist()))
        edges = [(a, b) for a in vertices for b in range(max(a + 1, 3), 8) if rng.random() < 0.35]

        def separates(cut, edges=edges):
            reached = set(sources) - set(cut)
            for a, b in edges:
                reached |= {b} if a in reached and b not in cut else set()
            return reached.isdisjoint(sinks)

        sets = [cut for size in range(9) for cut in itertools.combinations(vertices, size)]
        found = min_vertex_cut(costs, edges, sources, sinks)
        least = min(sum(map(costs.get, cut)) for cut in filter(separates, sets))
        assert separates(found) and sum(map(costs.get, found)) == least


def test_a_counter_is_not_saved():
    def f(x):
        total, i = x[0], tg.asarray(90, tg.int32)
        while i > 0:
            total, i = tg.sin(total) + x[i], i - 7
        return total

    x = FIELD.ravel()
    assert len(pushed(f, x)) == 1
    assert_close(tg.function(tg.grad(f))(x), tg.grad(f)(tg.asarray(x)))
