"""Raise and assert fire only on the calls that reach them, with their own exception types."""


def case(tf, function):
    @function
    def ratio(a, b):
        if b == 0.0:
            raise ValueError("empty denominator")
        assert a >= 0.0, "negative count"
        return a / b

    out = []
    for a, b in [(6.0, 3.0), (1.0, 0.0), (-1.0, 2.0), (1.0, 4.0)]:
        try:
            out.append(float(ratio(tf.constant(a), tf.constant(b))))
        except ValueError:
            out.append(-1.0)
        except AssertionError:
            out.append(-2.0)
    return out


EXPECTED = [2.0, -1.0, -2.0, 0.25]
