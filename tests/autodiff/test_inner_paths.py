"""The gradient with respect to a result of a staged op, as for a map of a network's activations."""

import numpy as np
import pytest
from support import BACKENDS, assert_close

import tigon as tg


def network(x):
    first = tg.sin(x)
    second = first * first
    if tg.sum(x) > 0:
        second = second + tg.cos(first)
    return first, second, tg.sum(second * first * x), tg.exp(x)


def gradients(f, x, wanted):
    with tg.GradientTape() as tape:
        tape.watch(x)
        values = [x, *f(x)]
        target = values[3] ** 2 + tg.sum(values[1])
    return tape.gradient(target, [values[n] for n in wanted])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("wanted", [[1], [2], [0, 1, 2, 3]], ids=str)
def test_the_paths_between_results_count(backend, wanted):
    x, staged = tg.asarray([0.3, -0.1, 0.9]), tg.function(network, backend=backend)
    expected = gradients(network, x, wanted)
    assert_close(gradients(staged, x, wanted), expected)
    assert_close(tg.function(lambda x: gradients(staged, x, wanted), backend=backend)(x), expected)


def test_a_second_derivative_and_a_run_time_size():
    def slope(f):
        return tg.grad(lambda x: tg.sum(gradients(f, x, [1])[0] ** 2))(np.arange(4.0))

    assert_close(slope(tg.function(network, [tg.TensorSpec([None])])), slope(network))


def test_a_result_that_feeds_nothing_has_no_gradient():
    assert gradients(tg.function(network), tg.ones(2), [4]) == [None]


@pytest.mark.parametrize("reads_the_last", [False, True])
def test_a_path_inside_a_loop_is_refused(reads_the_last):
    def f(x, trips):
        with tg.GradientTape() as tape:
            tape.watch(x)
            state, loss = x, x * 0
            for _ in range(trips):
                old, state = state, tg.sin(state)
                loss = loss + (state if reads_the_last else old) ** 2
            loss = loss + 3 * state
        return tape.gradient(loss, state)

    args = tg.asarray(0.5), tg.asarray(3)
    if reads_the_last:
        with pytest.raises(tg.StagingError, match="made inside a staged branch, loop or batch"):
            tg.function(f)(*args)
    else:
        assert tg.function(f)(*args) == f(*args) == 3
