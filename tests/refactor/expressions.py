"""Random functions of a few ops, to find what TensorFlow's graph optimiser computes otherwise.

Usage: python expressions.py < LIST. For each of a JSON list of expressions, prints a line of JSON
that says how its staged result compares with the eager one, on ordinary and extreme values.
"""

import json
import random
import sys

PROGRAM = """\
import numpy as np
import tensorflow as tf

c = tf.constant([0.1, 3.0, 7.7, 0.0, 1.0, -2.3, 1e4, 1e-4])
v = tf.Variable([0.3, 1.7, -4.1, 0.9, 11.0, 0.01, 5.0, 2.0])


def f(x, y, row, s):
    return {}


def call(function, values):
    x, y = tf.constant(values[0], tf.float32, [8, 8]), tf.constant(values[1], tf.float32, [8, 8])
    return function(x, y, y[3], x[2, 5])


for i in range(3):
    call(f, np.ones((2, 8, 8)))
"""
TENSORS = ["x", "x", "x", "y", "y", "row", "s", "v"]
CONSTANTS = [
    *["0.0", "1.0", "2.0", "3.0", "0.5", "-0.5", "-1.0", "0.1", "1e-8", "1e8", "c"],
    *["tf.zeros_like(x)", "tf.ones_like(x)", "tf.ones([8])", "tf.cast(tf.size(x), tf.float32)"],
    *["tf.eye(8)", "tf.range(8.0)", "tf.sqrt(2.0)", "np.float32(0.3)", "tf.reduce_sum(c)"],
]
UNARY = """
    abs negative sign square sqrt math.rsqrt exp math.expm1 math.log math.log1p sin cos tanh atan
    sigmoid math.softplus nn.softsign nn.relu nn.relu6 nn.elu nn.selu nn.leaky_relu nn.gelu nn.silu
    floor math.ceil round math.reciprocal math.erf identity stop_gradient transpose nn.softmax
    nn.log_softmax math.l2_normalize math.log_sigmoid cumsum sort norm reduce_sum reduce_mean
    reduce_max reduce_min reduce_prod reduce_logsumexp math.reduce_std math.reduce_variance
""".split()  # noqa: SIM905
BINARY = """
    add subtract multiply divide maximum minimum pow matmul math.squared_difference nn.bias_add
    math.divide_no_nan math.multiply_no_nan math.floormod math.xlogy
""".split()  # noqa: SIM905
FORMS = [
    *[f"tf.{name}(#)" for name in UNARY],
    *[f"tf.{name}(#, #)" for name in BINARY],
    *[f"(# {sign} #)" for sign in "+-*/"] * 14,
    *["(# ** #)", "(# @ #)", "(-#)", "(# // #)"] * 3,
    *[f"tf.{name}(#, axis=-1)" for name in ("reduce_sum", "reduce_max", "reduce_min")],
    *[f"tf.cast({test}, tf.float32)" for test in ("# < #", "~(# >= #)", "tf.argmax(#, -1)")],
    *[
        "tf.cast(tf.cast(#, tf.float64), tf.float32)",
        "tf.where(# > #, #, #)",
        "tf.add_n([#, #, #])",
    ],
    *["tf.reshape(#, [-1, 8])", "#[0]", "tf.concat([#, #], 0)[:8]", "tf.stack([#, #])[1]"],
    *["tf.clip_by_value(#, 0.0, 1.0)", "(lambda t: t * t + t)(#)"],
]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(TENSORS)
    first, *rest = rng.choice(FORMS).split("#")
    operands = [expression(rng, depth - 1)]
    for _ in rest[1:]:
        is_constant = rng.random() < 0.4
        operands.append(
            rng.choice(CONSTANTS) if is_constant else expression(rng, rng.randrange(depth))
        )
    rng.shuffle(operands)
    return first + "".join(map(str.__add__, operands, rest))


def expressions(seed, count):
    rng = random.Random(seed)
    return list(dict.fromkeys(expression(rng, rng.choice((2, 2, 3))) for _ in range(count)))


def compare(text, samples):
    names = {}
    try:
        exec(PROGRAM.format(text).partition("for i in")[0], names)
        eager = [names["call"](names["f"], values) for values in samples]
    except (TypeError, ValueError, AttributeError, IndexError, tf.errors.OpError):
        return "invalid"
    staged = tf.function(names["f"], autograph=False)
    for kind, values, expected in zip(("ordinary", "wide", "extreme"), samples, eager, strict=True):
        try:
            found = names["call"](staged, values)
        except (TypeError, ValueError, tf.errors.OpError):
            return "raises"
        if not np.array_equal(found, expected, equal_nan=True):
            return kind if not np.allclose(found, expected, 1e-4, 0, equal_nan=True) else "rounding"
    return "same"


if __name__ == "__main__":
    import numpy as np
    import tensorflow as tf

    rng = np.random.default_rng(0)
    ordinary = rng.normal(size=(2, 8, 8))
    wide = ordinary * 10.0 ** rng.integers(-9, 4, ordinary.shape)
    special = rng.choice([0, 1, -1, 30, 40, -200, 1e30, np.inf, -np.inf, np.nan], ordinary.shape)
    extreme = np.where(rng.random(ordinary.shape) < 0.4, special, ordinary)
    for text in json.load(sys.stdin):
        print(json.dumps([text, compare(text, (ordinary, wide, extreme))]), flush=True)
