"""Native code sorts members by the number that steers them, and no result shows it."""

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tests.native.compared import before_fusion
from tigon.backends.native.lower.kernels.bucket_sort import rough_order_p
from tigon.graph.ir import all_nodes

rng = np.random.default_rng(0)


def halvings(x, y, w):
    return y * w if not 1 < abs(x) < 1e6 else tg.sin(halvings(x / 2, y, w)) + y


def is_sorted(f, *args):
    function = before_fusion(f.get_concrete_function(*args)._traced.callee.function)
    return any(node.primitive is rough_order_p for node in all_nodes(function))


def values_and_gradients(backend):
    def f(x, y, w):
        values, pull_back = tg.vjp(lambda y, w: tg.batch(halvings, (0, 0, None))(x, y, w), y, w)
        return values, pull_back(y)

    specs = [tg.TensorSpec([None]), tg.TensorSpec([None]), tg.TensorSpec([])]
    return tg.function(f, specs, backend=backend)


def test_any_keys_give_the_same_results():
    native, plain = values_and_gradients("native"), values_and_gradients("numpy")
    assert is_sorted(native)
    odd = rng.permutation([np.nan, np.inf, -np.inf, 1e308, -1e308, *rng.normal(0, 50, 60)])
    long = rng.uniform(0, 4, 140_000)
    for x in (rng.uniform(0, 99, 77), odd, np.full(40, 7.0), np.full(9, np.nan), np.ones(0), long):
        y = rng.normal(size=len(x))
        assert_close(native(x, y, 0.5), plain(x, y, 0.5))


@pytest.mark.parametrize(("axes", "expected"), [((0, None), True), ((0, 0), False)])
def test_only_one_steering_number_is_sorted_by(axes, expected):
    def gcd(a, b):
        return a if b == 0 else gcd(b, a % b)

    a, b = rng.integers(1, 999, (2, 100))
    f, b = tg.batch(gcd, axes), b if axes[1] == 0 else b[0]
    assert is_sorted(f, a, b) == expected
    assert_close(f(a, b), np.gcd(a, b))


@pytest.mark.parametrize(("size", "expected"), [(32, True), (2, False)])
def test_members_that_multiply_matrices_are_sorted_though_an_array_steers_too(size, expected):
    def follow(w, links, i):
        return tg.ones(size) if links[i] < 0 else tg.tanh(follow(w, links, links[i]) @ w)

    def loss(w, links, starts):
        ends = tg.batch(follow, (None, 0, 0))(w, links, starts)
        return (ends[:, 0] * tg.arange(len(starts))).sum()

    links = np.arange(12) - rng.integers(1, 4, (100, 12))
    args = rng.normal(0, 0.2, (size, size)), links, rng.integers(0, 12, 100)
    f = tg.function(tg.value_and_grad(loss))
    assert is_sorted(f, *args) == expected
    assert_close(f(*args), tg.function(tg.value_and_grad(loss), backend="numpy")(*args))
