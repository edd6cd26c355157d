"""A value that the taken branch ignores puts no NaN into the gradient."""


def case(tf, function):
    @function
    def surprise(p):
        log_p = tf.math.log(p)
        if p > 0.0:
            return -p * log_p
        return p * 2.0

    out = []
    for point in (1.0, 0.0):
        p = tf.constant(point)
        with tf.GradientTape() as tape:
            tape.watch(p)
            y = surprise(p)
        out.append(float(tape.gradient(y, p)))
    return out


EXPECTED = [-1.0, 2.0]
