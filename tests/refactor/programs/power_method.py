import tensorflow as tf
from tensorflow import linalg


class Spectrum:
    tolerance = 1e-3

    @staticmethod
    def leading(matrix):
        v = tf.ones_like(matrix[0])
        change = tf.constant(1.0)
        while change > Spectrum.tolerance:
            following = tf.math.l2_normalize(linalg.matvec(matrix, v))
            change = tf.norm(following - v)
            v = following
        return tf.tensordot(v, linalg.matvec(matrix, v), 1)


def covariance(seed):
    x = tf.random.stateless_normal([12, 4], [seed, 1])
    return tf.matmul(x, x, transpose_a=True) / 12.0


groups = {f"g{i}": covariance(i) for i in range(10)}
print({name: f"{Spectrum.leading(m):.2f}" for name, m in sorted(groups.items())})
