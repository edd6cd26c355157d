"""A loop over a Python range stops early when a tensor condition says so."""


def case(tf, function):
    @function
    def root(a):
        guess = a
        for _ in range(20):
            if tf.abs(guess * guess - a) < 0.5:
                break
            guess = 0.5 * (guess + a / guess)
        return guess

    return [float(root(tf.constant(a))) for a in (1.0, 4.0, 9.0)]


EXPECTED = [1.0, 2.05, 3.02353]
