"""A backward loop pops large rows without a copy."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tigon.backends.native.pipeline import pipeline_for
from tigon.backends.native.toolchain.target import host_target
from tigon.graph.ir import all_nodes


def ring(c, steps):
    u, before = tg.sin(tg.arange(200.0)), tg.zeros(200)
    for _ in range(steps):
        u, before = tg.tanh(u - before) + tg.sqrt(c[1:]) * tg.roll(u, 1) / c[0], u
    return (u * u).sum()


SPEEDS = np.linspace(1, 0, 201)  # The last has an infinite slope.


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_the_gradient_is_the_eager_one(steps):
    staged = tg.function(tg.grad(ring))
    got, expected = staged(SPEEDS, tg.asarray(steps)), tg.grad(ring)(SPEEDS, steps)
    assert_close(got[:-1], expected[:-1])
    assert bool(tg.isfinite(got[-1])) == bool(tg.isfinite(expected[-1])) == (steps == 0)


def test_no_loop_copies_a_popped_row():
    concrete = tg.function(tg.grad(ring)).get_concrete_function(SPEEDS, tg.asarray(3))
    function = concrete._traced.callee.function
    nodes = all_nodes(pipeline_for(host_target(), optimistic=True).run(function))
    pops = [n for n in nodes if n.primitive.name == "gather" and n.outputs[0].type.size > 1]
    assert pops and all(node.notes.get("is_view") for node in pops)
