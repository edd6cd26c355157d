"""State is created the first time each owner needs it, even when that is not the first call."""


def case(tf, function):
    class Slot:
        total = None

    @function
    def add(slot, x):
        if slot.total is None:
            slot.total = tf.Variable(0.0)
        slot.total.assign_add(x)
        return slot.total * 1.0

    a, b = Slot(), Slot()
    return [float(add(s, tf.constant(x))) for s, x in [(a, 1.0), (a, 2.0), (b, 5.0), (a, 4.0)]]


EXPECTED = [1.0, 3.0, 5.0, 7.0]
