"""A loop that passes its budget turns to checkpoints, and gives the same derivatives."""

import tracemalloc

import numpy as np
import pytest
from support import ALL_BACKENDS, BACKENDS, assert_close, one_by_one

import tigon as tg

X = np.linspace(0.1, 0.9, 40)


@pytest.fixture
def tiny_budget(monkeypatch):
    monkeypatch.setenv("TIGON_STACK_MB", "0.0001")


def until_large(x):
    y, total = x, tg.zeros(())
    while total < 30:
        y = tg.sin(y) * x + 0.3 if y[0] < 0.34 else y * y
        total += y.mean()
    return total * y[3]


def nested(x):
    """The inner loop reads an array that the outer one changes."""
    y = x
    for i in range(tg.asarray(6)):
        z = tg.ones(())
        for j in range(i * 7):
            z = tg.cos(z * y[j] + x[i])
        y = y.at[i].set(z)
    return (y * y).sum()


def power(x, n):
    return x * power(x, n - 1) if n > 0 else tg.ones_like(x)


def around_a_recursion(x):
    y = x[5]
    for i in range(tg.asarray(25)):
        y = tg.cos(power(y, i % 3) + x[i])
    return y


def appending(x):
    y, history = x[0], []
    while y < 20:
        y = y + tg.cos(y * x[1]) ** 2 + 0.1
        history.append(y)
    return (tg.stack(history) ** 2).sum()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("f", [until_large, nested, around_a_recursion, appending])
def test_batches_of_gradients(f, backend, tiny_budget):
    rows = np.stack([X, X[::-1], 1 - X * X, X * X])
    both = tg.value_and_grad(f)
    assert_close(tg.batch(both, backend=backend)(rows), one_by_one(both, rows))


@pytest.mark.parametrize("backend", ALL_BACKENDS[len(BACKENDS) :])
def test_other_back_ends(backend, tiny_budget):
    def f(x):
        for _ in range(tg.asarray(1000)):  # Enough to fill the first stack that XLA guesses.
            x = tg.sin(x)
        return x.sum()

    assert_close(tg.function(tg.grad(f), backend=backend)(X), tg.grad(f)(tg.asarray(X)))


def test_second_derivatives(tiny_budget):
    def f(x):
        return tg.grad(lambda x: tg.grad(until_large)(x) @ x)(x)

    assert_close(tg.function(f, backend="numpy")(X), f(tg.asarray(X)), rtol=1e-8)


@pytest.mark.parametrize("backend", BACKENDS)
def test_effects_and_draws_happen_once(backend, tiny_budget, capsys):
    def walk(x, count):
        for i in range(tg.asarray(12)):
            print("trip", i)
            count.assign_add(1)
            x = tg.sin(x + tg.random.normal(x.shape))
        return x.sum()

    def run(f):
        count = tg.Variable(0)
        tg.random.seed(0)
        return f(tg.asarray(X), count), count.numpy(), tg.random.normal(()), capsys.readouterr().out

    both = tg.value_and_grad(walk)
    assert_close(run(tg.function(both, backend=backend)), run(both))


def test_an_array_is_updated_once_although_the_call_starts_again(tiny_budget):
    def step(x, calls):
        calls[3] += 1
        return tg.grad(until_large)(x)

    calls = np.zeros(1 << 17)
    assert_close(tg.jit(step)(X, calls), tg.grad(until_large)(tg.asarray(X)))
    assert calls.sum() == 1


def test_an_error_in_a_late_trip_is_raised(tiny_budget):
    def f(x):
        for i in range(tg.asarray(50)):
            x = tg.sin(x * x[i])
        return x.sum()

    with pytest.raises(IndexError, match="index 40"):
        tg.function(tg.grad(f))(X)


def test_memory_grows_as_the_root_of_the_trips(monkeypatch):
    def f(x, trips):
        for _ in range(trips):
            x = tg.sin(x)
        return x.sum()

    def peak(trips):
        tracemalloc.start()
        slope(np.ones(2000), tg.asarray(trips))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    monkeypatch.setenv("TIGON_STACK_MB", "0.05")
    slope = tg.function(tg.grad(f), backend="numpy")
    slope(np.ones(2000), tg.asarray(50))
    assert peak(1600) < 6 * peak(100)


def test_a_short_loop_has_no_code_for_checkpoints(monkeypatch):
    def loops(f):
        f(X)
        return int(f.explain().rpartition(" while")[0].rpartition(" ")[2])

    assert loops(tg.function(tg.grad(until_large))) == 2
    monkeypatch.setenv("TIGON_STACK_MB", "0")
    assert loops(tg.function(tg.grad(until_large))) > 2


@pytest.mark.parametrize("text", ["much", "-1", "nan"])
def test_a_bad_budget_is_named(text, monkeypatch):
    monkeypatch.setenv("TIGON_STACK_MB", text)
    with pytest.raises(ValueError, match="TIGON_STACK_MB"):
        tg.function(tg.grad(until_large))(X)
