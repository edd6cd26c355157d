"""First and second derivatives flow through a recursion whose depth is a tensor."""


def case(tf, function):
    @function
    def power(x, n):
        if n == 0:
            return tf.ones_like(x)
        half = power(x, n // 2)
        return half * half * x if n % 2 == 1 else half * half

    x = tf.constant(1.5)
    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = power(x, tf.constant(5))
        slope = inner.gradient(y, x)
    return [float(y), float(slope), float(outer.gradient(slope, x))]


EXPECTED = [7.59375, 25.3125, 67.5]
