"""The size of a trace follows its source: long loops are staged whole, and not unrolled."""

from dataclasses import dataclass

import numpy as np
import pytest
from support import assert_close

import tigon as tg
from tigon.graph.ir import all_nodes

XS = np.linspace(0.1, 0.9, 240)


def sines(staged, *args):
    function = staged.get_concrete_function(*args)._traced.callee.function
    return sum(node.primitive.name == "sin" for node in all_nodes(function))


def nest(xs):
    out = np.ones((12, 12, 15)) * xs[:15]
    for i in range(12):
        for j in range(12):
            for k in range(15):
                out[i, j, k] += np.sin(out[i - 1, j, k - 1] * xs[i + j + k])
    return out


def sums(xs):
    total, count = 0.0, 0
    for x in xs:
        total += np.sin(x)
        count += 1
    return total, count


def counts_in_whiles(xs):
    i, y = 0, xs[0]
    while i < 30:
        j = 0
        while j < 100:
            y = np.sin(y + xs[i + j])
            j += 1
        i += 1
    return y


def breaks(xs):
    y = xs[0]
    for x in xs:
        y = np.sin(y + x)
        if y > 0.95:
            break
    return y


@pytest.mark.parametrize("stage", [tg.function, tg.jit])
@pytest.mark.parametrize("f", [nest, sums, counts_in_whiles, breaks])
def test_the_body_appears_once(f, stage):
    staged = stage(f, backend="numpy")
    assert_close(staged(XS), f(XS))
    assert sines(staged, XS) == 1


def starts_from_none(xs):
    best = None
    for x in xs:
        best = np.sin(x) if best is None else max(best, x * x)
    return best


def starts_in_single_precision(xs):
    y = np.float32(0.1)
    for x in xs:
        y = y * y + x / 4
    return y


def becomes_a_tensor(xs):
    for _ in range(400):
        xs = tg.sin(xs)
    return xs


def binds_a_name(xs):
    for x in xs:
        last = np.sin(x) * x
    return last


@pytest.mark.parametrize(
    "f", [starts_from_none, starts_in_single_precision, becomes_a_tensor, binds_a_name]
)
def test_a_first_trip_that_changes_a_type_is_kept(f):
    got, expected = tg.jit(f, backend="numpy")(XS), f(XS)
    assert type(got) is type(expected)
    assert_close(got, expected)


def test_a_loop_whose_other_run_must_stay_in_python():
    def add_up(start, step):
        for _ in range(400):
            start = start + step
        return start

    def f(x):
        return x, "ab"[add_up(0, 0)], add_up(x, x)

    staged = tg.jit(f, backend="numpy")
    assert staged(np.float64(2)) == (2, "a", 802) and staged.trace_count == 1


def test_a_loop_that_appends_and_breaks_is_staged_under_grad():
    def loss(w, xs):
        y, history = w, []
        for x in xs:
            y = tg.sin(y * w + x)
            history.append(y)
            if x > 0.5:
                break
        return tg.stack(history).sum()

    staged, w = tg.function(tg.grad(loss), backend="numpy"), tg.asarray(0.3)
    for xs in (XS, XS / 2, XS[::-1]):
        assert_close(staged(w, xs), tg.grad(loss)(w, xs))
    assert sines(staged, w, XS) == 3  # The first trip, the loop, and the loop in forward mode.


@dataclass(eq=False)
class Link:
    next: object = None


def test_a_ring_of_objects_may_be_alive_across_the_loop():
    def f(xs):
        ring, total = Link(), 0.0
        ring.next = ring
        for x in xs:
            total += np.sin(x)
        return total, ring.next is ring

    staged = tg.jit(f, backend="numpy")
    assert_close(staged(XS), f(XS))
    assert sines(staged, XS) == 1
