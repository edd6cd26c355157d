"""A local list filled in a tensor loop can be stacked and differentiated afterwards."""


def case(tf, function):
    @function
    def trajectory(rate, steps):
        state = tf.constant(1.0)
        seen = []
        for _ in tf.range(steps):
            state = state * rate
            seen.append(state)
        return tf.stack(seen)

    rate = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(rate)
        path = trajectory(rate, tf.constant(4))
        total = tf.reduce_sum(path)
    return [path.numpy().tolist(), float(tape.gradient(total, rate))]


EXPECTED = [[2.0, 4.0, 8.0, 16.0], 49.0]
