"""A function may call itself twice, with a tensor deciding when to stop."""


def case(tf, function):
    @function
    def choose(n, k):
        if k == 0 or k == n:
            return tf.constant(1)
        return choose(n - 1, k - 1) + choose(n - 1, k)

    pairs = [(4, 2), (6, 3), (5, 0)]
    return [int(choose(tf.constant(n), tf.constant(k))) for n, k in pairs]


EXPECTED = [6, 20, 1]
