"""The benchmarks that are written with Python's objects, on small inputs."""

import numpy as np
import pytest

import tigon as tg
from benchmarks.workloads import astar, event_queue, knapsack, ray_tracer
from tigon.staging.dispatch.cache import TraceCache


@pytest.fixture(autouse=True)
def _never_plain_python(monkeypatch):
    monkeypatch.setattr(TraceCache, "note_eager_call", lambda _, why: pytest.fail(str(why)))


def test_a_search_and_its_gradient():
    cost = astar.inputs()[:9, :7].copy()
    value, slopes = tg.jit(tg.value_and_grad(astar.cheapest))(cost)
    change = np.random.default_rng(0).normal(size=cost.shape) * 1e-6
    difference = astar.cheapest(cost + change) - astar.cheapest(cost - change)
    assert np.isclose(value, astar.cheapest(cost))
    assert np.isclose(np.sum(slopes.numpy() * change), difference / 2, 1e-6, 0)


def test_an_event_queue():
    data = event_queue.inputs(300)
    np.testing.assert_allclose(tg.jit(event_queue.simulate)(*data), event_queue.simulate(*data))


def test_a_memoised_recursion():
    data = knapsack.inputs(20, 400)
    assert tg.jit(knapsack.best_value)(*data) == knapsack.best_value(*data)


def test_a_batch_of_rays_and_their_gradients():
    scene, us, vs = ray_tracer.inputs(40, 10)
    f = tg.batch(tg.value_and_grad(ray_tracer.brightness, 1), in_axes=(None, 0, 0))
    values, slopes = f(scene, us, vs)
    plain, up, down = (ray_tracer.python((scene, us + d, vs))() for d in (0, 1e-7, -1e-7))
    np.testing.assert_allclose(values, plain, 1e-9)
    np.testing.assert_allclose(slopes, (up - down) / 2e-7, 1e-4, 1e-6)
