"""Forward mode and every order through a user's rule, and implicit derivatives."""

import itertools
import math
import pickle

import numpy as np
import pytest
import scipy.optimize
from support import BACKENDS, assert_close, one_by_one

import tigon as tg


def forward(f):
    return lambda x: tg.jvp(f, [x], [tg.ones_like(x)])[1]


def staged(f):
    return tg.function(f, backend="numpy")


def in_branch(f):
    return lambda x: f(x) if x > -9 else x


def assert_orders(f, x, expected):
    """Each order in each mix of modes: eagerly, and with `f` as one op under a staged `if`."""
    x = tg.asarray(x)
    for order, right in enumerate(expected, 1):
        mixes = list(itertools.product([tg.grad, forward], repeat=order))
        for modes in mixes if order < 3 else [mixes[0], mixes[-3]]:
            derivative = in_branch(f)
            for mode in modes:
                derivative = mode(derivative)
            assert_close([derivative(x), staged(derivative)(x)], [right, right], 1e-9)


@tg.custom_jvp
def sine(x):
    return tg.sin(tg.stop_gradient(x))


@tg.custom_jvp
def cosine(x):
    return tg.cos(tg.stop_gradient(x))


@sine.defjvp
def sine_jvp(primals, tangents):
    return sine(*primals), cosine(*primals) * tangents[0]


@cosine.defjvp
def cosine_jvp(primals, tangents):
    return cosine(*primals), -sine(*primals) * tangents[0]


@tg.custom_jvp
def sigmoid(x):
    return 1 / (1 + tg.exp(-x))


@sigmoid.defjvp
def sigmoid_jvp(primals, tangents):
    (x,), (dx,) = primals, tangents
    return sigmoid(x), dx * sigmoid(x) * sigmoid(-x)


@tg.custom_gradient
def newton(a):
    x = a + 1
    while abs(x**3 + x - a) > 1e-13:
        x = x - (x**3 + x - a) / (3 * x * x + 1)
    return x, lambda upstream: upstream / (3 * x * x + 1)


def cubic(x, a):
    return x**3 + x - a


@tg.custom_root(cubic)
def bisection(a):
    low, high = tg.zeros_like(a), a
    while high - low > 1e-13:
        middle = (low + high) / 2
        if middle**3 + middle > a:
            high = middle
        else:
            low = middle
    return low


@tg.custom_fixed_point(lambda x, a: a / (1 + x * x))
def damped(a):
    x = a
    while abs(x - a / (1 + x * x)) > 1e-13:
        x = (x + a / (1 + x * x)) / 2
    return x


OF_THE_ROOT = [1 / 4, -6 / 64, 84 / 1024]  # Of x**3 + x = a, at a = 2.


def test_rules_that_call_each_other_give_every_order():
    s, c = math.sin(0.5), math.cos(0.5)
    assert_orders(sine, 0.5, [c, -s, -c, s])


def test_a_rule_that_calls_its_function_elsewhere_gives_three_staged_orders():
    s = 1 / (1 + math.exp(-0.5))
    slope = s * (1 - s)
    assert_orders(sigmoid, 0.5, [slope, slope * (1 - 2 * s), slope * (1 - 6 * slope)])
    assert tg.grad(sigmoid)(-1000.0) == 0
    with pytest.raises(NotImplementedError, match="serves 3 orders"):
        staged(forward(forward(forward(forward(in_branch(sigmoid))))))(tg.asarray(0.5))


@pytest.mark.parametrize("solve", [newton, bisection, damped])
def test_a_root_has_its_true_derivatives(solve):
    assert_orders(solve, 2.0, OF_THE_ROOT[: 2 if solve is damped else 3])


@pytest.mark.parametrize("backend", BACKENDS)
def test_batches_and_loops(backend):
    def f(a):
        while a < 5:
            a = a + bisection(a) + sine(a) ** 2 * newton(a)
        return a

    def derivatives(a):
        return forward(f)(a), tg.grad(tg.grad(f))(a)

    points = np.array([0.5, 6.0, 4.0, 3.0, 2.0])
    assert_close(
        tg.batch(derivatives, backend=backend)(points), one_by_one(derivatives, points), 1e-8
    )


@pytest.mark.parametrize("solve", [newton, bisection])
def test_a_saved_function_keeps_its_rule(solve, tmp_path):
    f = tg.function(lambda a: solve(a) + sine(a), [tg.TensorSpec((), float)], backend="numpy")
    tg.save(f.get_concrete_function(), tmp_path / "f.tigon")
    loaded, x = tg.load(tmp_path / "f.tigon", backend="numpy"), tg.asarray(2.0)
    assert_close(forward(loaded)(x), OF_THE_ROOT[0] + math.cos(2))
    assert_close(forward(tg.grad(loaded))(x), OF_THE_ROOT[1] - math.sin(2))
    assert_close(tg.grad(tg.grad(loaded))(x), OF_THE_ROOT[1] - math.sin(2))


def test_pickling():
    for f, slope in ((sine, math.cos(2)), (bisection, OF_THE_ROOT[0])):
        assert_close(tg.grad(pickle.loads(pickle.dumps(f)))(2.0), slope)


def test_a_rule_that_is_no_true_derivative_has_one_hessian_everywhere():
    @tg.custom_gradient
    def swapped(x):
        return x * x, lambda upstream: upstream[::-1] * x[0] * np.array([1.0, 3.0])

    def f(x):
        return (swapped(x) ** 2 * np.array([1.0, 2.0])).sum() if x[0] > 0 else x[0]

    x = tg.asarray([1.0, 2.0])
    expected = tg.jacrev(tg.grad(f))(x)
    assert not np.allclose(expected, expected.T)
    for outer in (tg.jacfwd, tg.jacrev):
        for run in (outer(tg.grad(f)), staged(outer(tg.grad(f))), outer(staged(tg.grad(f)))):
            assert_close(run(x), expected)


@tg.custom_jvp
def affine(p, count, *, offset=0.0):
    return {"y": p["w"] * p["x"] * count + offset, "n": count}


@affine.defjvp
def affine_jvp(primals, tangents, *, offset=0.0):
    (p, count), (dp, no_tangent) = primals, tangents
    assert no_tangent is None
    change = 10 * count * dp["w"] * p["x"] + offset * dp["x"]
    return affine(p, count, offset=offset), {"y": change, "n": None}


def test_nested_arguments_keywords_and_python_numbers():
    def f(w, x):
        y = affine({"w": w, "x": x}, 2, offset=5.0)["y"]
        return y + affine({"w": math.exp(w), "x": 3.0}, 1)["y"]

    args = tg.asarray(0.0), tg.asarray(4.0)
    for run in (tg.grad(f, (0, 1)), staged(tg.grad(f, (0, 1))), tg.jacfwd(staged(f), (0, 1))):
        assert_close(run(*args), (110.0, 5.0))


def test_a_linear_function_may_be_its_own_rule():
    @tg.custom_jvp
    def double(x):
        return 2 * x

    double.defjvp(lambda primals, tangents: (double(*primals), 3 * double(*tangents)))
    assert_orders(lambda x: double(x) ** 2, 1.0, [24.0, 72.0])


def test_structural_zeros_pass_through_a_linear_rule():
    def slopes(x):
        kinds = sine, tg.custom_gradient(lambda x: (x * 1, lambda g: 2 * g))
        losses = [lambda x, f=f: tg.where(x > 0, f(tg.sqrt(x)), 0.0).sum() for f in kinds]
        losses += [lambda x, f=f: (f(tg.sqrt(x)) ** 2).sum() for f in kinds]
        return [tg.grad(loss)(x)[0] for loss in losses]

    for run in (slopes, staged(slopes)):
        assert_close(run(tg.asarray([0.0, 1.0])), [0, 0, np.nan, np.nan])


NOT_LINEAR = [
    lambda t: t + 1,
    lambda t: t * t,
    lambda t: tg.clip(t, -5, 5),
    lambda t: t if t > 0 else -t,
]


@pytest.mark.parametrize("rule", NOT_LINEAR)
@pytest.mark.parametrize("wrap", [lambda f: f, staged])
def test_a_rule_that_is_not_linear_has_no_transpose(rule, wrap):
    f = tg.custom_jvp(lambda x: x)
    f.defjvp(lambda primals, tangents: (primals[0], rule(tangents[0])))
    with pytest.raises(TypeError, match="not linear in its tangents"):
        wrap(tg.grad(f))(tg.asarray(1.0))
    g = tg.custom_gradient(lambda x: (x * 1, rule))
    with pytest.raises(NotImplementedError, match="not linear in its cotangents"):
        forward(wrap(g))(tg.asarray(1.0))
    assert_close(tg.jacobian(lambda x: g(x) * np.ones(3))(1.0), np.full(3, float(rule(1.0))))


def test_a_rule_in_numpy_has_no_forward_mode():
    f = tg.custom_gradient(lambda x: (x * 1, lambda g: 2 * g.numpy()))
    assert tg.grad(f)(1.0) == 2
    with pytest.raises(NotImplementedError, match="not linear"):
        forward(f)(tg.asarray(1.0))


def test_several_unknowns_from_another_library():
    def residual(x, p, guess):
        return x["u"] ** 2 + x["v"].sum() - p[0], x["v"] * p[1] - math.sin(x["u"]) * np.array(
            [1, 2]
        )

    @tg.custom_root(residual)
    def solve(p, guess):
        def flat(z):
            return np.hstack(residual({"u": z[0], "v": z[1:]}, p.numpy(), None))

        z = scipy.optimize.fsolve(flat, guess.numpy(), xtol=1e-13)
        return {"u": z[0], "v": z[1:]}

    def f(p):
        return solve(p, tg.ones(3))["v"]

    p = tg.asarray([2.0, 3.0])
    expected = np.transpose([(f(p + step) - f(p - step)) / 2e-5 for step in 1e-5 * np.eye(2)])
    for mode in (tg.jacfwd, tg.jacrev):
        assert_close(mode(f)(p), expected, 1e-6)


def test_a_rule_may_use_math():
    f = tg.custom_jvp(lambda x: math.sin(x))
    f.defjvp(lambda p, t: (f(*p), math.cos(p[0]) * t[0]))
    assert_close([tg.grad(f)(1.0), tg.grad(tg.grad(f))(1.0)], [math.cos(1), -math.sin(1)])


def test_errors():
    with pytest.raises(TypeError, match="give `<lambda>` its rule"):
        tg.custom_jvp(lambda x: x)(1.0)
    for error, message, rule in [
        (TypeError, "must return a pair", lambda p, t: t[0]),
        (ValueError, r"is float64\[2\]", lambda p, t: (p[0], t[0] * np.ones(2))),
    ]:
        f = tg.custom_jvp(lambda x: x)
        f.defjvp(rule)
        with pytest.raises(error, match=message):
            tg.grad(f)(1.0)
    with pytest.raises(ValueError, match="1 unknowns, but 2 equations"):
        tg.custom_root(lambda x, a: (x, a))(lambda a: a)(1.0)

    def from_closure(a):
        return tg.custom_root(lambda x, b: x - a * b)(lambda b: a.item() * b)(tg.asarray(1.0))

    with pytest.raises(TypeError, match="pass it as a positional argument"):
        tg.grad(from_closure)(2.0)
