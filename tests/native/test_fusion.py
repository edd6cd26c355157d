"""Fused code against the NumPy back end, on random programs and on odd shapes."""

import os
import random

import numpy as np
import pytest

import tigon as tg
from tests.support import assert_close
from tigon.backends import compile_function
from tigon.core.types import TensorType
from tigon.graph.builder import build

EXHAUSTIVE = bool(os.environ.get("TIGON_EXHAUSTIVE"))
SIZES = [1, 2, 3, 7, 16, 33, 70]


def random_step(rng, values):
    """One more array. The choices depend on `rng` and on `shape`, which is known in full."""
    x, shape = rng.choice(values[-4:] if rng.random() < 0.8 else values)
    rank, kind = len(shape), rng.random()
    axis = rng.randrange(rank) if rank else None
    if kind < 0.35 or not rank:
        fits = [y for y, other in values if broadcasts(shape, other)]
        y = rng.choice(fits or [x])
        return rng.choice([x + y, x * y, tg.maximum(x, y / 3), tg.where(x > 0.1, y, 2.0 - x)])
    if kind < 0.45:
        return rng.choice([tg.tanh, tg.negative, tg.sin, tg.nn.relu])(x)
    if kind < 0.62:
        axes = rng.choice([axis, -1, 0, None, tuple({axis, rng.randrange(rank)})])
        return rng.choice([tg.mean, tg.mean, tg.max])(x, axes, keepdims=rng.random() < 0.6)
    if kind < 0.68:
        return tg.permute_dims(x, rng.sample(range(rank), rank))
    if kind < 0.76:
        start, step = rng.randrange(shape[axis]), rng.choice([1, 1, 2, -1])
        return x[(slice(None),) * axis + (slice(start, None, step),)]
    if kind < 0.8:
        return x.reshape(*x.shape[:axis], -1)
    if kind < 0.84 and rank < 4:
        return tg.broadcast_to(tg.expand_dims(x, axis), (*x.shape[:axis], 5, *x.shape[axis:]))
    if kind < 0.88:
        return tg.concat([x, 2 * x], axis)
    pairs = [(y, a) for y, other in values for a, n in enumerate(other) if n == shape[axis]]
    y, other_axis = rng.choice(
        [(y, a) for y, a in pairs if y.ndim <= 2] or [(tg.ones(shape[axis]), 0)]
    )
    return tg.tensordot(x, y, ([axis], [other_axis])) / shape[axis]


def broadcasts(a, b):
    pairs = zip(a[::-1], b[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in pairs) and np.prod(np.broadcast_shapes(a, b)) < 1e5


def random_program(seed):
    """The function, and its arguments."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    whole = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 3]))]
    whole[rng.randrange(len(whole))] = rng.choice([[131, 4099], [41, 300], [9, 40]][len(whole) - 1])
    shapes = [whole, whole, whole[-1:], [rng.choice([1, n]) for n in whole], [whole[-1], 19]]
    args, known = [numbers.standard_normal(shape) for shape in shapes], []

    def program(*inputs):
        rng, values = random.Random(seed), list(zip(inputs, map(tuple, shapes), strict=True))
        for number in range(14):
            value = random_step(rng, values)
            known.extend([value.shape] * (number == len(known)))
            if np.prod(known[number]) < 2e5:
                values.append((value, known[number]))
        return [value for value, _ in [values[-1], *rng.sample(values[5:], 2)]]

    program(*map(tg.asarray, args))
    return program, args


@pytest.mark.parametrize("seed", range(600 if EXHAUSTIVE else 24))
def test_random_programs(seed):
    program, args = random_program(seed)
    rng = random.Random(seed)
    specs = [[None if seed % 3 == 1 and rng.random() < 0.6 else n for n in x.shape] for x in args]
    types = [TensorType(x.dtype, tuple(shape)) for x, shape in zip(args, specs, strict=True)]

    def with_gradient(*inputs):
        return tg.grad(lambda xs: sum(tg.sum(y * y) for y in program(*xs)))(list(inputs))

    function = build("program", types, with_gradient if seed % 3 == 2 else program)
    got, expected = (compile_function(function, name)(args) for name in ("native", "numpy"))
    assert_close(list(got), list(expected), rtol=1e-8, atol=1e-8)
