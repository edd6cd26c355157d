"""A try block catches an error that an op raises while running."""


def case(tf, function):
    @function
    def fetch(table, index):
        try:
            return tf.gather(table, index)
        except tf.errors.InvalidArgumentError:
            return tf.constant(0.0)

    table = tf.constant([1.5, 2.5])
    return [float(fetch(table, tf.constant(i))) for i in (1, 7, 0)]


EXPECTED = [2.5, 0.0, 1.5]
