"""Functions that between them use every kind of node, for the tests of saving and exporting."""

import collections
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from mutating import trials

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


def factorise(a, stack):
    """What `version_1_factorisations.tigon` holds, for a tall matrix and a stack of wide ones.

    Never write that file again. In it, each factorisation packs its results into one tensor.
    """

    def energy(m):
        values, vectors = tg.linalg.eigh(m.mT @ m)
        u, s, vh = tg.linalg.svd(m, full_matrices=False)
        return tg.sum(values * vectors[0] ** 2) + tg.sum((u @ vh)[0] * s) + tg.linalg.qr(m).R[0, 1]

    wide, square = stack[0], a.mT @ a
    return {
        "qr": [tuple(tg.linalg.qr(m, mode)) for m in (a, wide) for mode in ("reduced", "complete")],
        "svd": [tuple(tg.linalg.svd(m, full)) for m in (a, stack) for full in (False, True)],
        "eigh": tuple(tg.linalg.eigh(square + 1j * (tg.tril(square) - tg.triu(square)))),
        "others": [tg.linalg.eigvals(square), *tg.linalg.slogdet(square), tg.linalg.svdvals(a)],
        "derivatives": [tg.grad(energy)(a), tg.jvp(energy, [a], [a * a])[1]],
        "batched": tg.batch(lambda m: tg.linalg.svd(m, full_matrices=False).S)(stack),
    }


def reporter():
    """Little arithmetic, and every kind of value that a file can hold."""
    count, pair = tg.Variable(0, name="count"), collections.namedtuple("Pair", "low high")

    def reporter(point, options, *, scale=2.5):
        count.assign_add(1)
        print("at {} %d".format(point.low), "%.1f" % point.high, f"{count!r}", sep="|")  # noqa: UP031, UP032
        logging.getLogger("reporter").debug("high: %s", point.high)
        if point.low > 5:
            raise ValueError("too low", point.low)
        steps, x = [], point.low
        while x < options["n"]:
            steps.append(x)
            x = x + scale
        extra = {b"k": 1j, "big": 2**70, "array": np.ones(2), "small": np.float32(1)}
        if x > 0:
            return steps, pair(steep(x), len(steps)), extra

    return concrete(reporter, pair(SCALAR, SCALAR), {"n": COUNT, "mode": "up"})


def campaign(script, folder, count, **environment):
    """Run `mutations` or `damaging`, which may crash. How many were refused, raised, and ran."""
    command = [sys.executable, "-m", f"export.{script}", folder, "0", str(len(trials(count)))]
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | environment}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return list(map(int, done.stdout.split()))
