"""Forward mode, its nesting with tapes, and `vjp`, `jacobian` and `hessian`."""

import weakref

import numpy as np
import pytest
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg

X, U = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, -3.0])


def energy(x):
    total = (x * x).sum()
    while total < 20:
        total = total * 2 + tg.sin(x[0] * x[1])
    return total * x[2]


def forward_over_reverse(x, u):
    with tg.ForwardAccumulator(x, u) as accumulator:
        with tg.GradientTape() as tape:
            tape.watch(x)
            y = energy(x)
        gradient = tape.gradient(y, x)
    return accumulator.jvp(gradient)


def reverse_over_forward(x, u):
    with tg.GradientTape() as tape:
        tape.watch(x)
        with tg.ForwardAccumulator(x, u) as accumulator:
            y = energy(x)
    return tape.gradient(accumulator.jvp(y), x)


def by_hessian(x, u):
    return tg.hessian(energy)(x) @ u


def by_vjp(x, u):
    return tg.vjp(tg.grad(energy), x)[1](u)[0]


@pytest.mark.parametrize(
    "product", [forward_over_reverse, reverse_over_forward, by_hessian, by_vjp]
)
def test_hessian_products_agree_everywhere(product):
    expected = finite_difference(lambda x: tg.grad(energy)(x) @ U, X)
    assert_close(product(tg.asarray(X), tg.asarray(U)), expected, rtol=1e-6)
    assert_close(tg.function(product, backend="numpy")(X, U), expected, rtol=1e-6)
    xs, us = np.stack([X, 3 * X, X + 1]), np.stack([U, -U, U])
    assert_close(tg.batch(product, backend="numpy")(xs, us), one_by_one(product, xs, us))


def test_accumulators_nest_and_follow_variables():
    v = tg.Variable(2.0)
    with tg.ForwardAccumulator(v, 3.0) as outer, tg.ForwardAccumulator(v, 1.0) as inner:
        y, constant = v * v * v, tg.ones(2)
    assert_close([inner.jvp(y), outer.jvp(y), outer.jvp(inner.jvp(y))], [12.0, 36.0, 36.0])
    assert inner.jvp(constant) is None
    assert_close(inner.jvp({"a": constant}, "zero"), {"a": np.zeros(2)})


def test_a_tangent_dies_with_its_tensor():
    x = tg.asarray(X)
    with tg.ForwardAccumulator(x, U) as accumulator:
        y = tg.sin(x)
    tangent = weakref.ref(accumulator.jvp(y))
    del y
    assert tangent() is None


def test_perturbations_are_not_confused():
    def slope(f, x):
        return tg.jvp(f, (x,), (1.0,))[1]

    assert_close(slope(lambda x: x * slope(lambda y: x + y, x), 1.0), 1.0)
    assert_close(tg.grad(lambda x: x * tg.grad(lambda y: x + y)(x))(1.0), 1.0)


def pair(params, scale):
    return {"product": params["w"] @ params["x"] * scale, "count": 2}, "aux"


@pytest.mark.parametrize("backend", [None, *BACKENDS])
def test_jacobians_nest_results_outside_arguments(backend):
    w = np.arange(6.0).reshape(2, 3)
    f = tg.jacobian(pair, argnums=(0, 1), has_aux=True)
    got = (tg.function(f, backend=backend) if backend else f)({"w": w, "x": X}, np.array(2.0))
    by_product = {"w": 2 * np.einsum("ij,k->ijk", np.eye(2), X), "x": 2 * w}, w @ X
    by_count = {"w": np.zeros((2, 3)), "x": np.zeros(3)}, 0.0
    assert_close(got, ({"product": by_product, "count": by_count}, "aux"))


def test_a_staged_jacobian_does_not_grow_with_its_size():
    def lines(size):
        staged = tg.function(tg.jacobian(tg.sin), backend="numpy")
        assert_close(staged(np.zeros(size)), np.eye(size))
        return len(staged.explain().splitlines())

    assert lines(3) == lines(200)


@pytest.mark.parametrize("backend", BACKENDS)
def test_hessian_of_a_closed_form(backend):
    hessian = tg.hessian(lambda x: (x**3).sum() + x[0] * x[1])
    expected = np.diag(6 * X) + np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    assert_close(tg.function(hessian, [tg.TensorSpec([None])], backend=backend)(X), expected)


def test_a_pullback_can_be_used_again():
    value, pull_back, aux = tg.vjp(lambda a, b: ((a * b, a), 7), X, 2.0, has_aux=True)
    assert_close((value, aux), ((2 * X, X), 7))
    assert_close(pull_back((U, U)), (3 * U, U @ X))
    assert_close(pull_back((None, U)), (U, 0.0))


def test_stop_gradient_holds_in_both_modes():
    def f(x):
        return x * tg.stop_gradient({"x": x, "nothing": None})["x"]

    for each in (f, tg.function(f, backend="numpy")):
        assert_close([tg.grad(each)(3.0), tg.jvp(each, (3.0,), (1.0,))[1]], [3.0, 3.0])


def test_zero_times_anything_is_zero():
    assert_close(tg.grad(lambda x: tg.where(x > 0, tg.sqrt(x), 0.0))(0.0), 0.0)


def test_a_function_may_change_its_own_containers():
    def f(params):
        params["x"] = params["x"] * 3.0
        return params["x"]

    assert_close(tg.grad(f)({"x": 1.0}), {"x": 3.0})


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (TypeError, "float scalar", lambda: tg.grad(tg.sin)(X)),
        (TypeError, "grad: .*int64", lambda: tg.grad(tg.sin)(1)),
        (TypeError, "argnums is 1", lambda: tg.jacobian(tg.sin, 1)(X)),
        (TypeError, "expected a function", lambda: tg.hessian(X)),
        (TypeError, "must return tensors", lambda: tg.vjp(lambda x: x.numpy(), X)),
        (TypeError, "real and imaginary", lambda: tg.jacobian(lambda x: x * 1j)(X)),
        (ValueError, "does not match", lambda: tg.vjp(lambda x: (x, x), X)[1](X)),
        (ValueError, r"a tangent is float64\[2\]", lambda: tg.jvp(tg.sin, (X,), (X[:2],))),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call()


def test_a_pullback_can_be_batched():
    def rows(x):
        pull_back = tg.vjp(lambda x: (tg.sin(x), tg.ones(3)), x)[1]
        return tg.batch(lambda row: pull_back((row, row))[0], backend="numpy")(tg.eye(3))

    assert_close(rows(X), np.diag(np.cos(X)))
    assert_close(tg.function(rows, backend="numpy")(X), np.diag(np.cos(X)))
