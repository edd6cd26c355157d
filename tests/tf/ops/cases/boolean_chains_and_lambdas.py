"""And, or, not and chained comparisons work on tensors, in lambdas too, and short-circuit."""


def case(tf, function):
    def inside(v, i):
        return 0 <= i < tf.shape(v)[0]

    @function
    def lookup(v, i):
        if inside(v, i) and not (v[i] < 0.0 or v[i] > 99.0):
            return v[i]
        return tf.constant(-1.0)

    v = tf.constant([5.0, -3.0, 8.0])
    return [float(lookup(v, tf.constant(i))) for i in (0, 1, 2, 3, -1)]


EXPECTED = [5.0, -1.0, 8.0, -1.0, -1.0]
