"""`jacfwd`, `jacrev`, and the choice between them, against finite differences."""

import pickle

import numpy as np
import pytest
from support import assert_close

import tigon as tg

X, TIMES = np.array([0.5, 1.5]), np.linspace(0, 1, 5)
MAKERS = pytest.mark.parametrize("maker", [tg.jacfwd, tg.jacrev, tg.jacobian])


def staged(f):
    return tg.function(f, backend="numpy")


def differences(f, x):
    steps = 1e-5 * np.eye(len(x))
    return np.stack([np.asarray(f(x + h) - f(x - h)) / 2e-5 for h in steps], -1)


def curve(p):
    y = p[0] * tg.exp(-p[1] * TIMES)
    while y.sum() < 9:
        y = tg.sort(y) * p[1]
    return tg.linalg.outer(y, tg.linalg.solve(tg.eye(2) + p[0], p))


@MAKERS
def test_jacobians_and_their_derivatives(maker):
    for jacobian in (maker(curve), maker(staged(curve)), staged(maker(curve))):
        np.testing.assert_allclose(jacobian(X), differences(curve, X), 1e-6, 1e-8)
    second = differences(tg.jacrev(curve), X)
    for hessian in (maker(tg.jacfwd(curve)), staged(tg.hessian(curve))):
        np.testing.assert_allclose(hessian(X), second, 1e-6, 1e-7)


@MAKERS
def test_nests_constants_and_dtypes(maker):
    def f(a, b):
        return {"y": a["x"] * TIMES, "same": b, "none": None, "count": 2}, "aux"

    one = np.float32(1)
    blocks, aux = maker(f, (0, 1), has_aux=True)({"x": one}, X)
    assert aux == "aux" and blocks["none"] is None and blocks["y"][0]["x"].dtype == np.float32
    assert_close(blocks["y"], ({"x": TIMES.astype("float32")}, np.zeros((5, 2))))
    assert_close([blocks["same"][1], blocks["count"][1]], [np.eye(2), np.zeros(2)])
    assert_close(pickle.loads(pickle.dumps(maker(curve)))(X), maker(curve)(X))


def test_the_function_runs_once_and_the_cheaper_mode_is_chosen():
    def count_ops(maker, inputs, outputs):
        runs, ops = [], []

        def f(x):
            runs.append(1)
            return tg.sin(np.ones((outputs, inputs)) @ x)

        with tg.op_callback(lambda *op, **_: ops.append(1)):
            maker(f)(np.ones(inputs))
        assert runs == [1]
        return len(ops)

    assert (
        count_ops(tg.jacobian, 2, 40) == count_ops(tg.jacfwd, 2, 40) < count_ops(tg.jacrev, 2, 40)
    )
    assert (
        count_ops(tg.jacobian, 40, 2) == count_ops(tg.jacrev, 40, 2) < count_ops(tg.jacfwd, 40, 2)
    )


def test_a_custom_gradient_that_is_not_linear_keeps_to_reverse_mode():
    f = tg.custom_gradient(lambda x: (x * TIMES, lambda g: tg.clip(3 * g.sum(), -2, 2)))
    for jacobian in (tg.jacobian(f), tg.jacobian(staged(f)), staged(tg.jacobian(f))):
        assert_close(jacobian(tg.asarray(1.0)), np.full(5, 2.0))
    with pytest.raises(NotImplementedError, match="forward"):
        tg.jacfwd(f)(1.0)


def test_complex_numbers_in_forward_mode():
    assert_close(tg.jacfwd(lambda x: tg.exp(1j * x))(X), np.diag(1j * np.exp(1j * X)))
    with pytest.raises(TypeError, match="real and imaginary"):
        tg.jacfwd(tg.real)(1j)
