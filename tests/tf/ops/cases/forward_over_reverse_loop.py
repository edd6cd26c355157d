"""Forward mode over reverse mode gives a Hessian-vector product through a tensor loop."""


def case(tf, function):
    @function
    def curvature(x, direction, steps):
        with tf.autodiff.ForwardAccumulator(x, direction) as acc:
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = x
                for _ in tf.range(steps):
                    y = y * x
                total = tf.reduce_sum(y)
            grad = tape.gradient(total, x)
        return acc.jvp(grad)

    out = curvature(tf.constant([1.0, 2.0]), tf.constant([1.0, 0.5]), tf.constant(3))
    return out.numpy().tolist()


EXPECTED = [12.0, 24.0]
