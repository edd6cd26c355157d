"""A loop-carried tensor may change its length on each pass without annotations."""


def case(tf, function):
    @function
    def extend(seed, limit):
        seq = seed
        while seq[-1] < limit:
            seq = tf.concat([seq, seq[-1:] + seq[-2:-1]], axis=0)
        return seq

    return [extend(tf.constant([1, 1]), tf.constant(m)).numpy().tolist() for m in (1, 10)]


EXPECTED = [[1, 1], [1, 1, 2, 3, 5, 8, 13]]
