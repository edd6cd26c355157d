"""Functions that between them use every kind of node, for the tests of saving and exporting."""

import numpy as np

import tigon as tg

SCALAR, VECTOR, COUNT = tg.TensorSpec([]), tg.TensorSpec([None]), tg.TensorSpec([], "int64")


def concrete(f, *args, **kwargs):
    return tg.function(f, backend="numpy").get_concrete_function(*args, **kwargs)


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def kepler(mean, eccentricity):
    angle, step = mean, 1.0
    while abs(step) > 1e-13:
        step = (angle - eccentricity * tg.sin(angle) - mean) / (1 - eccentricity * tg.cos(angle))
        angle = angle - step
    return angle


ORBITS = np.linspace(0.1, 3, 7), np.linspace(0.05, 0.8, 7)


@tg.custom_gradient
def steep(x):
    y = tg.tanh(x)
    return y, lambda g: g * (2 + y)


def checked_root(x):
    if x < 0:
        raise ValueError(f"no root of {x:.1f}")
    return tg.sqrt(x)


def sampler():
    """What `version_1.tigon` holds. Never write that file again: later versions must load it."""
    weights, steps = tg.Variable([[1.0, 0.5], [0.25, 2.0]], name="weights"), tg.Variable(0)

    def sampler(orbit, n, *, label):
        steps.assign_add(1)
        print(label, f"n={n:03}")
        means = orbit["means"]
        slopes = tg.batch(tg.grad(kepler), (0, None))(means, checked_root(orbit["squared"]))
        hidden = steep(weights @ tg.sort(slopes)[:2])
        solved = tg.linalg.solve(weights, hidden.at[0].add(tg.max(means[::-2])))
        return fib(n), [tg.cumulative_sum(slopes), tg.sum(solved)], "done"

    return sampler, {"means": VECTOR, "squared": SCALAR}
