"""A factorisation is one node with several results, of which a program may use any."""

import numpy as np
import pytest
from support import assert_close, finite_difference, one_by_one

import tigon as tg
from tigon.core.types import TensorType
from tigon.graph.builder import build
from tigon.transforms.simplify import simplify

A = np.array([[2.0, 0.3, -1.0], [0.5, 1.0, 0.2], [0.1, -0.4, 4.0]])
WEIGHTS = np.array([1.0, 2.0, 4.0])
RESULTS = {"qr": 2, "svd": 3, "eigh": 2, "eig": 2, "slogdet": 2}

each_op = pytest.mark.parametrize("name", RESULTS)


@each_op
def test_the_op_gives_what_numpy_gives(name):
    seen = []
    with tg.op_callback(lambda op, *_: seen.append(op)):
        results = tg.execute(name, [A], num_outputs=RESULTS[name])
    assert seen == [name]
    for ours, theirs in zip(results, getattr(np.linalg, name)(A), strict=True):
        np.testing.assert_allclose(ours, theirs)


@each_op
def test_each_result_is_differentiated_without_the_others(name):
    for position in range(RESULTS[name]):

        def loss(a, position=position):
            return tg.sum(abs(getattr(tg.linalg, name)(a)[position]) ** 2 * WEIGHTS[::-1] * a)

        expected = finite_difference(loss, tg.asarray(A))
        assert_close(tg.grad(loss)(A), expected, rtol=1e-5, atol=1e-6)
        assert_close(tg.function(tg.grad(loss), backend="numpy")(A), tg.grad(loss)(A), atol=1e-10)
        assert_close(tg.jvp(loss, [A], [A.T])[1], tg.sum(tg.grad(loss)(A) * A.T), atol=1e-10)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_results_are_carried_through_a_loop_that_diverges(backend):
    def iterate(a, steps):
        while steps > 0:
            q, r = tg.linalg.qr(a)
            a, steps = r @ q, steps - 1
        return tg.linalg.slogdet(a).logabsdet + tg.sum(a * WEIGHTS)

    members = np.stack([A, A.T, A @ A]), np.array([0, 3, 1])
    slopes = tg.batch(tg.grad(iterate), backend=backend)(*members)
    assert_close(slopes, one_by_one(tg.grad(iterate), *members), atol=1e-10)


def test_a_factorisation_of_a_constant_is_folded():
    def values(x):
        u, s, _ = tg.linalg.svd([[3.0, 1.0], [0.0, 2.0]])
        return x * s + u[1]

    assert_close(tg.function(values, backend="numpy")(tg.asarray(2.0)), values(2.0))
    function = build("values", [TensorType(tg.float64)], lambda x: [values(x)])
    assert "svd" not in {node.primitive.name for node in simplify(function).nodes}


@pytest.mark.parametrize("shape", [(8, 9), (3, 7), (20, 2), (2, 6, 4)])
def test_a_full_svd_has_lapacks_own_null_vectors(shape):
    a = np.random.default_rng(0).normal(size=shape)
    for got, expected in zip(tg.jit(lambda a: np.linalg.svd(a))(a), np.linalg.svd(a), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-10)
