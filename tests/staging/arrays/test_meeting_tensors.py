"""Where a NumPy value meets a tensor, Python gets back the kind that the path gave."""

from types import SimpleNamespace

import numpy as np
import pytest

import tigon as tg


def kinds(value):
    """With the name and the elements of each tensor in its place."""
    if isinstance(value, tg.Tensor):
        return "Tensor", np.array(value.numpy())
    if isinstance(value, SimpleNamespace):
        return kinds(vars(value))
    if isinstance(value, dict):
        return {key: kinds(part) for key, part in value.items()}
    return [*map(kinds, value)] if isinstance(value, list | tuple) else value


def history(f):
    return [repr(kinds((f(*args), args))) for args in signs()]


def assert_as_plain(f):
    for wrap in (tg.jit(backend="numpy"), tg.jit):
        staged = wrap(f)
        assert history(staged) == history(f)
        assert staged._cache._eager_calls == 0


def signs():
    return [(np.array([sign * 2.0, 0.5]),) for sign in (1, -1)]


def clipped(value):
    return tg.floor(value) if value > 1 else value


def halved(x):
    while x[0] > 1:
        x = tg.multiply(x, 0.5)
    return x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: clipped(x[0]),
        lambda x: clipped(x[0]) * 2 + x[1],
        lambda x: clipped(x[0]) + tg.asarray(1.0),
        lambda x: clipped(x[0]) + clipped(-x[0]),
        lambda x: np.abs(clipped(x[0])),
        lambda x: tg.stack([clipped(x[0]), clipped(-x[0])]),
        lambda x: {"a": [clipped(x[0])]},
        lambda x: clipped(x[0]) if x[1] > 0 else None,
        halved,
        lambda x: halved(x)[1:].sum(),
        lambda x: halved(np.ones(2) * x).T,
    ],
)
def test_jit_returns_it(f):
    assert_as_plain(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: repr(clipped(x[0])),
        lambda x: np.stack([clipped(x[0]), x[1]]),
        lambda x: np.array([clipped(x[0]), x[1]]),
        lambda x: sum([clipped(x[0]), x[1]]),
        lambda x: max([clipped(x[0]), x[1]]),
    ],
)
def test_any_other_use_gives_the_plain_answer(f):
    assert history(tg.jit(f, backend="numpy")) == history(f)


def test_an_argument_that_no_trip_replaces_is_returned_itself():
    x = np.array([0.5, 1.0])
    assert tg.jit(halved)(x) is x


@pytest.mark.parametrize("wrap", [tg.function, tg.jit])
def test_it_is_stored_and_appended(wrap):
    def run(wrap):
        state, log = SimpleNamespace(last=None, h=None), []

        def step(x):
            state.last = clipped(x[0])
            h = np.zeros(2)
            while x[0] > h[0]:
                h = tg.concat([h, x])[:2] + 1
            state.h = h
            if x[1] > 0:
                log.append((1, clipped(x[0])))

        staged = wrap(step)
        seen = [repr(kinds((staged(*args), state, log))) for args in signs()]
        return seen, getattr(getattr(staged, "_cache", None), "_eager_calls", 0)

    assert run(wrap) == run(lambda f: f)


def test_a_container_shows_it(capsys):
    def show(x):
        print([clipped(x[0])], f"{(clipped(x[0]),)}")

    for wrap in (tg.function, lambda f: f):
        for args in signs():
            wrap(show)(*args)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == lines[2:] and "Tensor" in lines[0] and "Tensor" not in lines[1]


def test_a_gradient_passes_through_it():
    def f(x):
        y = np.ones(2)
        while y[0] < x[0]:
            y = y * x
        return y

    for x, slope in (([2.0, 3.0], 1.0), ([0.5, 3.0], 0.0)):
        got = tg.grad(lambda x: tg.sum(tg.jit(f)(x)))(tg.asarray(x))
        np.testing.assert_array_equal(got, [slope, slope])


def test_a_saved_function_gives_a_tensor_for_either(tmp_path):
    @tg.jit
    def f(x):
        return x * 2 if x[0] > 0 else np.ones(2)

    tg.save(f.get_concrete_function(tg.TensorSpec([2], "float64")), tmp_path / "f.tigon")
    loaded = tg.load(tmp_path / "f.tigon")
    np.testing.assert_array_equal(loaded(tg.asarray([1.0, 2.0])), [2, 4])
    np.testing.assert_array_equal(loaded(tg.asarray([-1.0, 2.0])), [1, 1])
