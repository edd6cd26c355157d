"""A name bound in one branch or only in a loop body is usable on paths that bound it."""


def case(tf, function):
    @function
    def adjust(x, n):
        if x > 0.0:
            bonus = x * 10.0
        for i in tf.range(n):
            last = x + tf.cast(i, tf.float32)
        if x > 0.0:
            last = last + bonus
        return last

    return [float(adjust(tf.constant(x), tf.constant(3))) for x in (2.0, -2.0)]


EXPECTED = [24.0, 0.0]
