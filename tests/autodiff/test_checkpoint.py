"""`checkpoint` changes what is kept, and nothing else."""

import pickle
import tracemalloc

import numpy as np
import pytest
from support import ALL_BACKENDS, assert_close

import tigon as tg

W = np.random.default_rng(0).normal(size=(4, 4))
X = np.linspace(-1, 1, 4)


def model(wrap):
    """Its block has a closure, a branch, a loop and an inner checkpoint, and lets a value out."""

    def loss(w, x):
        penalties = []

        def block(x, gain):
            h = wrap(tg.tanh)(w @ x) * gain
            penalties.append((h * h).sum())
            while h.max() < 2:
                h = h * h + 0.5
            return {"y": tg.sin(h) if h[0] > 1 else h}

        for gain in (0.5, 2.0):
            x = wrap(block)(x, gain=gain)["y"]
        return x.sum() + sum(penalties)

    return loss


def in_a_loop(wrap):
    def loss(w, x):
        for _ in range(tg.asarray(3)):
            x = wrap(lambda x: tg.sin(w @ tg.tanh(w @ x)))(x)
        return x.sum()

    return loss


def by_recursion(wrap):
    def power(w, x, n):
        return wrap(lambda: tg.sin(w @ power(w, x, n - 1)))() if n > 0 else x

    return lambda w, x: power(w, x, tg.asarray(3)).sum()


def staged(f):
    return tg.function(f, backend="numpy")


def second(f):
    return tg.grad(lambda w, x: (tg.grad(f)(w, x) ** 2).sum())


WAYS = {
    "eager": tg.grad,
    "tape inside": lambda f: staged(tg.value_and_grad(f)),
    "tape outside": lambda f: tg.grad(staged(f)),
    "forward": lambda f: staged(lambda w, x: tg.jvp(f, (w, x), (w, x))),
    "second": second,
    "second, outside": lambda f: tg.grad(lambda w, x: (staged(tg.grad(f))(w, x) ** 2).sum()),
    "batch": lambda f: (
        lambda w, x: tg.batch(tg.grad(f), (None, 0), backend="numpy")(w, tg.stack([x, -x]))
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("make", [model, in_a_loop, by_recursion])
def test_derivatives_are_the_same(make, way):
    args = tg.asarray(W), tg.asarray(X)
    assert_close(WAYS[way](make(tg.checkpoint))(*args), WAYS[way](make(lambda f: f))(*args))


@pytest.mark.parametrize("backend", ALL_BACKENDS)
def test_every_back_end(backend):
    def loss(w):
        return tg.checkpoint(lambda x: tg.tanh(w @ x))(in_a_loop(tg.checkpoint)(w, X) * X).sum()

    assert_close(tg.function(tg.grad(loss), backend=backend)(W), tg.grad(loss)(tg.asarray(W)))


def test_one_tape_for_two_orders():
    x = tg.asarray(0.5)
    with tg.GradientTape(persistent=True) as tape:
        tape.watch(x)
        slope = tape.gradient(tg.checkpoint(lambda x: tg.exp(tg.sin(x)))(x), x)
    assert_close(tape.gradient(slope, x), np.exp(np.sin(0.5)) * (np.cos(0.5) ** 2 - np.sin(0.5)))


@pytest.mark.parametrize("way", ["eager", "tape inside", "tape outside"])
def test_effects_happen_once(way, capsys):
    def run(wrap):
        count = tg.Variable(1.0)

        def block(w):
            print("called")
            count.assign_add(1.0)
            return tg.sin(w * count + tg.random.normal(w.shape))

        tg.random.seed(0)
        result = WAYS[way](lambda w: wrap(block)(wrap(block)(w)).sum())(tg.asarray(W))
        return result, count.numpy(), tg.random.normal(()), capsys.readouterr().out

    assert_close(run(tg.checkpoint), run(lambda f: f))


@pytest.mark.parametrize("stage", [tg.jit, lambda f: f])
def test_an_array_is_updated_in_place(stage):
    def square_the_first(a):
        a[0] = a[0] ** 2

    def f(x):
        a = np.ones(4) * x
        tg.checkpoint(square_the_first)(a)
        return a.sum()

    assert_close(stage(tg.grad(f))(X), np.array([-2, 1, 1, 1]))


@pytest.mark.parametrize("way", ["eager", "tape outside"])
def test_it_saves_memory(way):
    def block(x):
        for _ in (0, 1, 2, 3, 4, 5, 6, 7):
            x = tg.sin(x)
        return x

    def peak(block):
        slope, x = WAYS[way](lambda x: block(block(block(block(block(x))))).sum()), tg.ones(20_000)
        slope(x)
        tracemalloc.start()
        slope(x)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(tg.checkpoint(block)) < 0.6 * peak(block)


def test_the_simplifier_does_not_merge_the_two_runs():
    def sines(wrap):
        slope = staged(tg.grad(lambda x: wrap(lambda x: tg.sin(tg.sin(tg.sin(x))))(x).prod()))
        slope(np.ones(50))
        return slope.explain().rpartition(" sin")[0].rpartition(" ")[2]

    assert (sines(lambda f: f), sines(tg.checkpoint)) == ("3", "5")


def test_pickles_and_names_a_bad_argument():
    assert pickle.loads(pickle.dumps(tg.checkpoint(np.square)))(3) == 9
    with pytest.raises(TypeError, match="checkpoint: expected a function, got str"):
        tg.checkpoint("model.ckpt")
