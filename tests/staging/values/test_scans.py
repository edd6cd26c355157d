"""A long `for` that appends to lists is staged as a loop, and they stay ordinary lists."""

import numpy as np
import pytest
from support import BACKENDS, assert_close, one_by_one

import tigon as tg
from tigon.graph.ir import all_nodes

XS = np.linspace(0.1, 0.9, 400)


def averages(xs):
    level, history = 0.0, []
    for x in xs:
        level = 0.9 * level + tg.sin(x)
        history.append(level)
    return tg.stack(history)


def reads_itself(xs):
    path = [xs[:2], xs[2:4]]
    for i in range(len(xs)):
        path.append(tg.tanh(path[-1] - path[len(path) - 2] * xs[i]))
    return tg.stack(path, axis=1)


def used_as_lists(xs):
    pairs, counts = [], [-1]
    for i, x in enumerate(xs):
        pairs.append((x * i, {"sine": tg.sin(x)}))
        counts.append(3 * i)
    pairs.reverse()
    return pairs[5:8], pairs.pop()[1], len(pairs), counts[-2:], isinstance(counts, list)


def changed_afterwards(xs):
    kept = []
    for x in xs:
        kept.append(tg.sin(x) * x)
    kept[7] = kept[7] * 100
    return tg.stack(kept)[:9], tg.stack(kept[-3:])


def twice_a_trip(xs):
    kept = []
    for x in xs[:150]:
        kept.append(tg.sin(x) * x + 1)
        kept.append(tg.cos(x) * x + 1)
    return len(kept), kept[-3:]


def on_some_trips(xs):
    kept = []
    for i in range(200):
        y = tg.sin(xs[i]) * 2 + 1
        if i % 50 == 0:
            kept.append(y)
    return kept


def stacked_inside(xs):
    kept = []
    for x in xs[:150]:
        kept.append(tg.sin(x) * x + 1)
        last = tg.stack(kept[-2:]).sum()
    return last


def numbers_that_python_needs(xs):
    total, axes = 0.0, []
    for i in range(200):
        total = total + tg.sin(xs[i]) * 2
        axes.append(i % 2)
    return total, xs.reshape(8, 50).sum(axes[-1])


def shares_its_last_item(xs):
    kept = []
    for x in xs[:200]:
        state = {"x": tg.sin(x) * x + 1}
        kept.append(state)
    state["x"] = xs[0]
    return kept[-1]["x"]


def gradient_at_an_item(xs):
    level, kept = xs[0], []
    with tg.GradientTape() as tape:
        tape.watch(level)
        for x in xs[:200]:
            level = level + 0.01 * tg.sin(level * x)
            kept.append(level)
    return tape.gradient(level, kept[100])


def size(f):
    function = tg.function(f).get_concrete_function(XS)._traced.callee.function
    return sum(node.primitive.name in ("sin", "tanh") for node in all_nodes(function))


@pytest.mark.parametrize("f", [averages, reads_itself, used_as_lists, changed_afterwards])
def test_it_is_not_unrolled(f):
    assert size(f) <= 3
    for backend in BACKENDS:
        assert_close(tg.function(f, backend=backend)(XS), f(tg.asarray(XS)))


@pytest.mark.parametrize(
    "f",
    [
        twice_a_trip,
        on_some_trips,
        stacked_inside,
        numbers_that_python_needs,
        shares_its_last_item,
        gradient_at_an_item,
    ],
)
def test_any_other_use_gives_the_eager_answer(f):
    assert_close(tg.function(f, backend="numpy")(XS), f(tg.asarray(XS)))


@pytest.mark.parametrize("backend", [*BACKENDS, "xla"])
@pytest.mark.parametrize("f", [averages, reads_itself])
def test_batched_gradients(f, backend):
    slope, rows = tg.grad(lambda xs: (f(xs) ** 2).sum()), np.stack([XS, XS[::-1], -XS, XS / 2])
    assert_close(tg.batch(slope, backend=backend)(rows), one_by_one(slope, rows), rtol=1e-8)
