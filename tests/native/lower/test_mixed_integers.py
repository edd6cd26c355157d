"""Random chains over every integer type, at their extremes. Nothing rounds, so all are equal."""

import os
import random

import numpy as np
import pytest

import tigon as tg

DTYPES = ["bool", *[f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]]
LOGIC = [tg.bitwise_and, tg.bitwise_or, tg.bitwise_xor, tg.maximum, tg.minimum, tg.equal, tg.less]
ARITHMETIC = [tg.add, tg.subtract, tg.multiply, tg.floor_divide, tg.remainder]
ARITHMETIC += [tg.bitwise_left_shift, tg.bitwise_right_shift]
SHAPES = [(3,), (2, 5), (19,), (131,), (7, 33), (65, 3), (4, 3, 17), (2, 1100)]
SHAPES += [(146,), (33, 2), (3, 34), (5, 2), (9, 20), (161,), (16,), (4, 8)]  # For short tails.


def extremes(rng, dtype, shape):
    bits = np.array([0, 1, 2, 3, 7, -1, -2, 127, 128, -128, 2**15, 2**31, 2**31 - 1, -(2**63)])
    return np.random.default_rng(rng.getrandbits(32)).choice(bits, shape).astype(dtype)


def step(rng, values, dtypes):
    x = rng.choice(values[-3:])

    def other():
        if rng.random() < 0.4:
            return tg.asarray(extremes(rng, x.dtype, rng.choice([(), (), x.shape[-1:]])))
        return tg.astype(rng.choice(values), x.dtype)

    axis, kind = rng.randrange(x.ndim) if x.ndim else None, rng.random()
    if kind < 0.2:
        return tg.astype(x, rng.choice(dtypes))
    if kind < 0.25:
        chosen = tg.where(other() > other(), other(), x)
        return chosen if x.dtype == bool else chosen * chosen
    if kind < 0.3:
        return tg.where(other() > other(), x, other())
    if kind < 0.65 or axis is None:
        operation = rng.choice(LOGIC + ARITHMETIC * (x.dtype != bool))
        return operation(*rng.sample([x, other()], 2))
    if kind < 0.8:
        fold = rng.choice([tg.sum, tg.prod, tg.max, tg.min, tg.any, tg.all, tg.argmax, tg.argmin])
        return fold(x, axis=axis, keepdims=True)
    index = tg.astype(tg.min(rng.choice(values)), tg.uint8) // 2 % min(x.shape[0], 100)
    return rng.choice(
        [
            lambda: tg.flip(x, axis=axis),
            lambda: tg.cumulative_sum(x, axis=axis),
            lambda: tg.sort(x, axis=axis),
            lambda: x[index],
            lambda: x.at[index].set(tg.max(other())),
            lambda: ~x,
        ]
    )()


@pytest.mark.parametrize("seed", range(3000 if os.environ.get("TIGON_EXHAUSTIVE") else 25))
def test_a_chain(seed):
    rng = random.Random(seed)
    bits, shape = rng.choice([8, 16, 32, 64, 64]), rng.choice(SHAPES)
    dtypes = [f"int{bits}", f"uint{bits}", rng.choice(DTYPES)]

    def chain(*inputs):
        rng, values = random.Random(seed), list(inputs)
        for _ in range(12):
            values.append(step(rng, values, dtypes))
        head = tg.reshape(values[-1], -1)[: rng.choice([1, 2, 2, 4, None])]
        return head, values[-3], values[-6], tg.astype(values[-2], tg.float64)

    args = [extremes(rng, dtype, rng.choice([shape, shape, shape[-1:]])) for dtype in dtypes]
    args.insert(0, extremes(rng, dtypes[0], ()))
    expected = chain(*map(tg.asarray, args))
    np.testing.assert_equal(
        *[[y.numpy() for y in ys] for ys in (tg.function(chain)(*args), expected)]
    )
    rows = [np.stack([x] * 5) for x in args]
    for got, y in zip(tg.batch(chain)(*rows), expected, strict=True):
        np.testing.assert_array_equal(got.numpy()[3], y.numpy(), strict=True)
