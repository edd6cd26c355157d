"""A tape opened before a tensor loop can be asked for gradients inside the loop."""


def case(tf, function):
    @function
    def apply_hessian(x, v, steps):
        with tf.GradientTape(persistent=True) as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                energy = tf.reduce_sum(x * x * x)
            grad = inner.gradient(energy, x)
        for _ in tf.range(steps):
            v = outer.gradient(grad, x, output_gradients=v)
        return v

    out = apply_hessian(tf.constant([0.5, 1.0]), tf.constant([1.0, 1.0]), tf.constant(2))
    return out.numpy().tolist()


EXPECTED = [9.0, 36.0]
