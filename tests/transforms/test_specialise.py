"""Run-time dimensions become static. NumPy runs the result here, and XLA in the last tests."""

import inspect

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tigon.backends import interpreter
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify
from tigon.transforms.specialise import has_open_dimensions, specialise

VECTOR = tg.TensorSpec([None])


@pytest.fixture
def specialised(monkeypatch):
    """Stages a function of vectors, which is specialised at each call."""

    class Executable(interpreter.Executable):
        def __init__(self, function):
            self.function = function

        def __call__(self, args):
            static = specialise(self.function, shapes := [x.shape for x in args])
            assert not has_open_dimensions(static)
            final = simplify(specialise(expand_gradients(static), shapes))
            return original(final)(args)

    original = interpreter.Executable
    monkeypatch.setattr(interpreter, "Executable", Executable)
    return lambda f, count=1: tg.function(f, [VECTOR] * count, backend="numpy")


def halves(x):
    if x.shape[0] <= 1:
        return tg.sin(x)
    middle = x.shape[0] // 2
    return tg.concat([halves(x[middle:]), halves(x[:middle]) * 2])


def shrink(x):
    return x if tg.sum(x * x) < 1 else shrink(x * 0.5) + tg.linspace(0, 1, x.shape[0])


def returns_early(x):
    while tg.sum(x * x) < 100:
        if tg.sum(x) > 7:
            return x[1:]
        x = x * 2 + 1
    return -x[:-1]


def raises_in_a_branch(x):
    if tg.sum(x) < 1000:
        y = tg.cos(x)
    else:
        raise ValueError(f"{x} is too large")
    return y


def grows(x):
    y = x
    for i in range(x.shape[0]):
        y = tg.concat([y, x[:i]])
    return y


def appends(x):
    squares = []
    for value in x:
        squares.append(value * value)
    return tg.stack(squares)


def prefixes(x):
    total = tg.sum(x)
    for i in range(x.shape[0]):
        total = total + tg.prod(x[:i])
    return total


def batched(x):
    return tg.batch(lambda t, x: tg.sum(shrink(x * t)), (0, None))(x, x)


@tg.custom_gradient
def doubling(x):
    return x, lambda upstream: 2 * upstream + x


def custom(x):
    while tg.sum(x * x) < 100:
        x = doubling(x) * 3
    return x


PROGRAMS = [halves, shrink, returns_early, raises_in_a_branch, grows, appends, prefixes, batched]


@pytest.mark.parametrize("f", [*PROGRAMS, custom])
def test_values_and_gradients(specialised, f):
    def both(x):
        return f(x), tg.grad(lambda x: tg.sum(tg.sin(f(x))))(x)

    staged = specialised(both)
    for size in (1, 5):
        x = tg.linspace(0.7, 1.3, size)
        assert_close(staged(x), both(x))


def test_a_mismatch_raises_only_if_it_is_reached(specialised):
    def f(x, y):
        return x + y if tg.sum(x) > 0 else x

    staged = specialised(f, 2)
    assert staged(-np.ones(2), np.ones(3)).tolist() == [-1, -1]
    with pytest.raises(ValueError, match=r"\[2\].*\[3\]") as caught:
        staged(np.ones(2), np.ones(3))
    assert "return x + y" in "".join(caught.value.__notes__)


def selects(x):
    return x[x > 0]


def cuts(x):
    return x[: tg.argmax(x)]


def may_be_empty(x):
    return x if tg.sum(x) > 0 else tg.zeros(0)


def doubles(x):
    while tg.sum(x) < 10:
        x = tg.concat([x, x])
    return x


def doubles_by_recursion(x):
    return tg.sum(x) if tg.sum(x) > 10 else doubles_by_recursion(tg.concat([x, x[:1]]))


@pytest.mark.parametrize("f", [selects, cuts, may_be_empty, doubles, doubles_by_recursion])
def test_a_dimension_that_depends_on_data_is_refused(f):
    with pytest.raises(tg.StagingError, match="depends on the values") as caught:
        tg.function(f, [VECTOR], backend="xla")(np.ones(3))
    assert str(caught.value).splitlines()[2].split("| ")[1] in inspect.getsource(f)


def test_xla_compiles_one_trace_for_each_shape():
    slope = tg.grad(lambda x: tg.sum(returns_early(x) ** 2))
    staged = tg.function(slope, [VECTOR], backend="xla")
    for size in (2, 5, 2):
        assert_close(staged(np.ones(size)), slope(np.ones(size)))
    assert staged.trace_count == 1
