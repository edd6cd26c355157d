"""A script that prints the same on TensorFlow and under `tigon run`."""

import numpy as np
import tensorflow as tf

TABLE = tf.constant([[1, 2], [3, 4]])


def gradient(f, x):
    x = tf.Variable(x)
    with tf.GradientTape() as tape:
        y = f(x)
    return tape.gradient(y, x)


def assigned():
    variable = tf.Variable(TABLE)
    variable[[1, 0]].assign(7)
    return variable


def raises(f):
    try:
        f()
    except tf.errors.InvalidArgumentError:
        return True
    return False


CASES = {
    "integers times floats": lambda: TABLE * np.array([2.5, 1.5]),
    "floats less integers": lambda: np.array([2.5, 1.5]) - TABLE,
    "integers below floats": lambda: np.float64(2.5) > TABLE,
    "int32 plus int64": lambda: TABLE + np.array([1, 2]) + [1, 2],
    "a product of matrices": lambda: TABLE @ np.full([2, 2], 0.5),
    "a number that wraps": lambda: tf.constant([7], tf.uint8) + 300,
    "an array over uint8": lambda: np.uint8([1]) / tf.constant([2], tf.uint8),
    "a number's floored quotient": lambda: 1 // tf.constant(0.1),
    "a quotient by zero": lambda: [raises(lambda: TABLE // 0), raises(lambda: 1 // (TABLE - 1))],
    "a remainder by zero": lambda: [raises(lambda: TABLE % [0, 1]), raises(lambda: 1 % TABLE)],
    "uint8 over a number": lambda: tf.constant([255, 0], tf.uint8) / 255,
    "a number over int16": lambda: 3 / tf.constant([2], tf.int16),
    "int8 over int8": lambda: tf.constant([1], tf.int8) / tf.constant([2], tf.int8),
    "int32 over a number": lambda: TABLE / 2,
    "floor of a quotient": lambda: tf.constant(1.0) // 0.1,
    "a list as an index": lambda: TABLE[[1, 0]],
    "a list with a slice": lambda: TABLE[[slice(None), 1]],
    "a list as a target": assigned,
    "a negative base": lambda: gradient(lambda y: tf.constant(-2.0) ** y, 2.0),
    "an array times a tensor": lambda: gradient(lambda x: np.ones(2) * x * x, [1.0, 2.0]),
    "a NumPy function": lambda: gradient(lambda x: x * np.sum(x * 1), [1.0, 2.0]),
    "a ufunc": lambda: gradient(lambda x: x * np.exp(x * 1), [1.0, 2.0]),
    "a binary ufunc": lambda: gradient(lambda x: x * np.multiply(x * 1, 2), [1.0, 2.0]),
    "a conversion": lambda: gradient(lambda x: x * np.array(x * 1), [1.0, 2.0]),
    "what a ufunc gives": lambda: isinstance(np.exp(tf.ones([2])), np.ndarray),
}
for name, case in CASES.items():
    value = np.asarray(case())
    print(name, value.dtype, np.round(value.astype(float), 3).tolist())


def underflows(x):
    """Subnormal results and operands. One that is only moved or negated stays."""
    tiny = tf.constant(np.full(x.shape, 1e-40, np.float32))
    results = x * x, tf.exp(x - 95), tf.cast(x, tf.float64) ** 16, x[:9, None] @ x[None, :9]
    return *results, (tiny + x * x) * 1e30, tiny > 0, tf.cast(tiny, tf.float64), -tiny


for size in (9, 2**18):  # The larger is shared among threads.
    for f in (underflows, tf.function(underflows)):
        print([np.count_nonzero(y.numpy()) for y in f(tf.fill([size], 1e-20))])
print(gradient(lambda x: x * 1e-20 * 1e-20, 1.0).numpy(), tf.constant(1e-40).numpy())
print(tf.function(lambda: tf.constant(1e-20) * 1e-20)().numpy())
print(np.float32(1e-20) ** 2, float("1e-160") ** 2)  # Python and NumPy keep theirs.

for dtype in (tf.bool, tf.uint8, TABLE.dtype, tf.float32, tf.complex64):
    kinds = dtype.is_bool, dtype.is_unsigned, dtype.is_integer, dtype.is_floating, dtype.is_complex
    print(*kinds, dtype.as_numpy_dtype, dtype.real_dtype.name, dtype.base_dtype.name)
print(tf.uint8.max, TABLE.dtype.min, tf.float32.max, tf.float32.min)
