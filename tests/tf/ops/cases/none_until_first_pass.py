"""A loop variable that starts as None is seen as None on the first pass only."""


def case(tf, function):
    @function
    def smooth(values):
        average = None
        for v in values:
            average = v if average is None else 0.5 * average + 0.5 * v
        return average

    return [float(smooth(tf.constant([8.0, 4.0, 2.0])))]


EXPECTED = [4.0]
