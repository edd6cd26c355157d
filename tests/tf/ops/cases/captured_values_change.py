"""Each call sees the current value of the globals, closure cells and dict entries it reads."""

GAIN = 1.0


def case(tf, function):
    global GAIN
    GAIN, shift, options = 1.0, tf.constant(0.0), {"negate": False}

    @function
    def transform(x):
        y = x * GAIN + shift
        return -y if options["negate"] else y

    x = tf.constant(2.0)
    out = [float(transform(x))]
    GAIN = 3.0
    out.append(float(transform(x)))
    shift = tf.constant(10.0)
    out.append(float(transform(x)))
    options["negate"] = True
    return [*out, float(transform(x))]


EXPECTED = [2.0, 6.0, 16.0, -16.0]
