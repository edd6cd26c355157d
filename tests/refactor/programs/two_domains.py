import tensorflow as tf


def kernel(a, b):
    gaps = tf.reduce_sum(tf.square(a[:, None] - b[None]), axis=-1)
    return tf.reduce_mean(tf.exp(-0.5 * gaps))


def discrepancy(source, target):
    return kernel(source, source) + kernel(target, target) - 2.0 * kernel(source, target)


def load(seed, shift):
    rows = tf.random.stateless_normal([160, 3], [seed, 0])
    return tf.data.Dataset.from_tensor_slices(rows).map(lambda r: (r + shift, 0)).batch(8)


total = 0.0
for i, ((xs, _), (xt, _)) in enumerate(zip(load(1, 0.0), load(2, 0.7), strict=False), start=1):
    total += float(discrepancy(xs, xt))
    if i % 5 == 0:
        print(i, f"{total / i:.3f}")
