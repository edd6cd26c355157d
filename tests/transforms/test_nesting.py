"""`function`, `batch`, `grad` and `jvp` nested, against eager runs and finite differences."""

from functools import partial

import numpy as np
import pytest
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg


def loop(x, w):
    total, steps = x, 0
    while total < 6 and steps < 30:
        total = total + tg.sqrt(total) * w if steps % 2 else total * (1 + w * tg.sin(x) ** 2)
        steps += 1
    return total * tg.cos(x)


def recursion(x, w):
    if x < 0.4:
        return tg.sin(x * w)
    return recursion(x / 2, w) * tg.cos(recursion(x * 0.3, w)) + x * w


def ping(x, w):
    return x * x * w if x < 0.5 else tg.sin(pong(x - 0.4, w)) * x


def pong(x, w):
    while x > 1:
        x = x * 0.7
    return ping(x, w) + w * x


def nested_loops(x, w):
    vector = tg.stack([x, w, x * w])
    for i in range(int(x * 2) + 1):
        j = 0
        while j <= i:
            vector = vector.at[j % 3].set(tg.tanh(vector[(j + 1) % 3] * w + vector[j % 3]))
            j += 1
        if vector[0] > 0.95:
            break
    return tg.sum(vector * vector)


def recursion_in_loop(x, w):
    for _ in range(int(x) + 1):
        x = recursion(x, w) + 0.1
    return x


PROGRAMS = [loop, recursion, ping, nested_loops, recursion_in_loop]
XS, W = np.array([0.23, 0.71, 1.37, 2.93, 1.81, 0.52, 2.21, 1.13, 0.37]), np.asarray(0.6)

pytestmark = [pytest.mark.parametrize("backend", BACKENDS), pytest.mark.parametrize("f", PROGRAMS)]


def differences(f):
    return np.array([finite_difference(lambda x: f(x, tg.asarray(W)), x) for x in XS])


def eagerly(f):
    return one_by_one(lambda x: f(x, tg.asarray(W)), XS)


def staged(f, backend):
    compiled = tg.function(f, backend=backend)
    return one_by_one(lambda x: compiled(x, W), XS)


def test_values(f, backend):
    assert_close(staged(f, backend), eagerly(f))
    assert_close(tg.batch(f, (0, None), backend=backend)(XS, W), eagerly(f))


def test_batch_of_grad(f, backend):
    got = tg.batch(tg.grad(f), (0, None), backend=backend)(XS, W)
    assert_close(got, differences(f), rtol=1e-6, atol=1e-8)
    assert_close(got, eagerly(tg.grad(f)))
    assert_close(got, staged(tg.grad(f), backend))


@pytest.mark.parametrize("outermost", ["tape", "function"])
def test_grad_of_batch(f, backend, outermost):
    batched, weights = tg.batch(f, (0, None), backend=backend), np.arange(len(XS)) - 3.0
    gradient = tg.grad(lambda xs, w: tg.sum(batched(xs, w) * weights), (0, 1))
    if outermost == "function":
        gradient = tg.function(gradient, backend=backend)
    of_members, of_shared = gradient(XS, W)
    assert_close(of_members, differences(f) * weights, rtol=1e-6, atol=1e-8)
    shared = finite_difference(lambda w: one_by_one(lambda x: f(x, w), XS) @ weights, W)
    assert_close(of_shared, shared, rtol=1e-6)


def test_grad_of_grad(f, backend):
    second = tg.grad(tg.grad(f))
    got = staged(second, backend)
    assert_close(got, differences(tg.grad(f)), rtol=1e-5, atol=1e-7)
    assert_close(got, eagerly(second))
    assert_close(tg.batch(second, (0, None), backend=backend)(XS, W), got)


def test_jvp_of_grad(f, backend):
    def mixed(x, w):
        return tg.jvp(tg.grad(f), (x, w), (0.5, 2.0))[1]

    along_w = [finite_difference(partial(tg.grad(f), tg.asarray(x)), W) for x in XS]
    got = staged(mixed, backend)
    assert_close(got, 0.5 * differences(tg.grad(f)) + 2 * np.array(along_w), rtol=1e-5, atol=1e-7)
    assert_close(got, eagerly(mixed))
    assert_close(tg.batch(mixed, (0, None), backend=backend)(XS, W), got)


def test_derivatives_outside_a_staged_function(f, backend):
    compiled = tg.function(f, backend=backend)

    def curvature(g, x):
        return tg.grad(lambda x: tg.jvp(g, (x, W), (1.0, 0.0))[1])(x)

    assert_close(curvature(compiled, XS[3]), curvature(f, XS[3]))


def test_nested_batches(f, backend):
    ws = np.array([0.3, 0.6, 0.45, 0.8, 0.2])
    table = tg.batch(tg.batch(tg.value_and_grad(f), (0, None)), (None, 0), backend=backend)
    expected = one_by_one(lambda w: one_by_one(lambda x: tg.value_and_grad(f)(x, w), XS), ws)
    assert_close(table(XS, ws), expected)
