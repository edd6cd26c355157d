"""Variable reads and writes keep program order across branches, loops and aliased arguments."""


def case(tf, function):
    @function
    def churn(a, b, steps):
        before = a * 1.0
        for i in tf.range(steps):
            a.assign_add(1.0)
            if i % 2 == 0:
                b.assign(b * 2.0)
        return before, a * 1.0, b * 1.0

    u, v = tf.Variable(1.0), tf.Variable(1.0)
    return [[float(t) for t in churn(p, q, tf.constant(3))] for p, q in [(u, v), (u, u), (v, u)]]


EXPECTED = [[1.0, 4.0, 4.0], [4.0, 24.0, 24.0], [4.0, 7.0, 96.0]]
