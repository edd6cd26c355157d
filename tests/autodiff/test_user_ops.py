"""`define_op`."""

import math

import numpy as np
import pytest
import scipy.special
from support import BACKENDS, assert_close, finite_difference, one_by_one

import tigon as tg

X = np.array([0.5, -1.0, 2.0])
MATRIX = tg.asarray(np.arange(6.0).reshape(2, 3))

erf = tg.define_op(
    "test_erf",
    scipy.special.erf,
    lambda x: x,
    lambda g, y, x: g * 2 / math.sqrt(math.pi) * tg.exp(-x * x),
)
project = tg.define_op(
    "test_project",
    lambda x, gain, *, offset: MATRIX.numpy() @ x * gain + offset,
    lambda x, gain, *, offset: tg.TensorSpec([2], x.dtype),
    lambda g, y, x, gain, *, offset: (g @ MATRIX * gain, g @ (MATRIX @ x)),
)


def program(x):
    y = x
    while y.sum() < 8:
        y = y + erf(y * x) + 1
    return project(y, x[0], offset=1.0) @ project(x, 2.0, offset=-1.0)


def test_both_modes_and_second_order():
    gradient = finite_difference(program, X)
    assert_close(tg.grad(program)(X), gradient, rtol=1e-6)
    assert_close(tg.jvp(program, (X,), (X,))[1], gradient @ X, rtol=1e-6)
    second = finite_difference(lambda x: tg.grad(program)(x)[1], X)
    assert_close(tg.hessian(program)(X)[1], second, rtol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_staged_and_batched(backend):
    def f(x):
        return tg.value_and_grad(program)(x), tg.jvp(program, (x,), (x,))[1]

    rows = np.stack([X, 2 * X, X + 1, X / 2, X + 4])
    assert_close(tg.function(f, backend=backend)(X), f(X))
    assert_close(tg.batch(f, backend=backend)(rows), one_by_one(f, rows))


@pytest.mark.parametrize("backend", BACKENDS)
def test_idle_members_never_reach_the_function(backend):
    seen = []

    def strict_log(x, shift):
        seen.append(float(x + shift))
        return np.log(x + shift)

    log = tg.define_op("test_log", strict_log, lambda x, shift: x)

    def cell(x, shift):
        if x + shift > 100:
            return log(-1.0, 0.0)
        return log(x, shift) if x + shift > 0 else x

    xs, shifts = np.arange(-3.0, 2.0), np.arange(5.0) / 2
    grid = tg.batch(lambda x: tg.batch(cell, (None, 0))(x, shifts), backend=backend)(xs)
    sums = xs[:, None] + shifts
    assert sorted(seen) == sorted(sums[sums > 0])
    assert_close(grid, np.where(sums > 0, np.log(np.maximum(sums, 1e-9)), xs[:, None]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_may_have_a_size_of_its_own(backend):
    positives = tg.define_op("test_positives", lambda x: x[x > 0], lambda x: tg.TensorSpec([None]))
    means = tg.batch(lambda x: positives(x).mean(), backend=backend)(np.stack([X, -X, X, X]))
    assert_close(means, np.array([1.25, 1.0, 1.25, 1.25]))


@pytest.mark.parametrize("backend", [None, *BACKENDS])
def test_the_function_is_held_to_its_type_rule(backend):
    for error, kernel in [(ValueError, lambda x: x[:1]), (TypeError, np.float32)]:
        op = tg.define_op("test_liar", kernel, lambda x: x)
        with pytest.raises(error, match=r"type rule gives float64\[3\]"):
            (tg.function(op, backend=backend) if backend else op)(X)


def test_no_tensor_changes_through_the_function():
    kept = np.zeros(3)
    y = tg.define_op("test_keeper", lambda x: kept, lambda x: x)(X)
    kept += 1
    assert_close(y, np.zeros(3))
    with pytest.raises(ValueError, match="read-only"):
        tg.define_op("test_writer", lambda x: np.add(x, 1, out=x), lambda x: x)(X)


def test_errors():
    plain, v = tg.define_op("test_plain", np.sin, lambda x: x), tg.Variable(1.0)
    with pytest.raises(NotImplementedError, match="test_plain has no derivative"):
        tg.grad(plain)(1.0)
    with pytest.raises(TypeError, match="reads a variable"):
        tg.grad(tg.define_op("test_stateful", np.sin, lambda x: x, lambda g, y, x: g * v))(1.0)
    with pytest.raises(ValueError, match="one of Tigon's own"):
        tg.define_op("matmul", np.sin, lambda x: x)
    with pytest.raises(TypeError, match="`offset` must be a hashable constant"):
        project(X, 1.0, offset=tg.asarray(1.0))
    with pytest.raises(TypeError, match="must give a TensorSpec"):
        tg.define_op("test_untyped", np.sin, lambda x: x.shape)(X)


def test_staged_code_catches_its_errors():
    def root(x):
        if (x < 0).any():
            raise ValueError("negative")
        return np.sqrt(x)

    checked_root = tg.define_op("test_checked_root", root, lambda x: x)

    def f(x):
        try:
            return checked_root(x)
        except ValueError:
            return x

    staged = tg.function(f)
    assert_close(staged(X), X)
    assert_close(staged(abs(X)), np.sqrt(abs(X)))
