"""The gradient of a loop by one number takes forward mode, and gives what reverse mode does."""

import numpy as np
import pytest
from support import ALL_BACKENDS, BACKENDS, assert_close, one_by_one

import tigon as tg


def root(a):
    x = a + 1
    while abs(x * x - a) > 1e-12:
        x = (x + a / x) / 2
    return tg.log(x)


def compiled_ops(f, *args):
    f(*args)
    return f.explain().rpartition("compiled ops: ")[2]


@pytest.mark.parametrize("backend", ALL_BACKENDS)
def test_values(backend):
    a = np.array([0.5, 2.0, 9.0])
    assert_close(
        tg.batch(tg.value_and_grad(root), backend=backend)(a), (np.log(a) / 2, 0.5 / a), rtol=1e-6
    )


@pytest.mark.parametrize(
    "f",
    [
        tg.value_and_grad(root),
        lambda a: tg.jvp(root, (a,), (a,)),
        lambda a: tg.grad(lambda a: tg.batch(root)(a).sum())(tg.stack([a, a])),
    ],
)
def test_one_pass_and_no_stack(f):
    ops = compiled_ops(tg.function(f, backend="numpy"), tg.asarray(2.0))
    assert ops.endswith(" 1 while") and "stack" not in ops


def test_higher_orders_and_an_eager_tape():
    assert_close(tg.function(tg.grad(tg.grad(root)))(tg.asarray(2.0)), -1 / 8, rtol=1e-6)
    assert_close(tg.grad(tg.grad(tg.function(root)))(tg.asarray(2.0)), -1 / 8, rtol=1e-6)


def unchosen(x):
    y = x
    for _ in range(tg.asarray(3)):
        y = tg.where(x > 0, tg.sqrt(y), 2 * y)
    return y


def infinite(x):
    """At 0, forward mode adds infinities of opposite signs."""
    y = x
    for _ in range(tg.asarray(1)):
        y = tg.sqrt(y)
        y = 2 * y - y
    return y


def forgetful(x):
    """The tangent overflows in the chaotic trips, of which the later ones leave no trace."""
    y = x / 4 + 0.1
    for i in range(tg.asarray(1300)):
        y = 4 * y * (1 - y) if i < 1200 else 1e-30 * y + x
    return y


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [unchosen, infinite, forgetful])
def test_zeros_infinities_and_overflow_are_as_in_reverse_mode(f, backend):
    x = np.array([0.0, 0.3])
    assert_close(tg.batch(tg.grad(f), backend=backend)(x), one_by_one(tg.grad(f), x))


def test_a_rule_for_reverse_mode_alone_is_used():
    clipped = tg.custom_gradient(lambda x: (x, lambda g: tg.clip(g, -1, 1)))

    def f(x):
        for _ in range(tg.asarray(3)):
            x = 5 * clipped(x)
        return x

    assert tg.function(tg.grad(f))(tg.asarray(1.0)) == 1


def test_output_is_made_once(capsys):
    def f(x):
        for i in range(tg.asarray(2)):
            print(i)
            x = x * x
        return x

    assert tg.function(tg.grad(f))(tg.asarray(2.0)) == 32
    assert capsys.readouterr().out == "0\n1\n"
