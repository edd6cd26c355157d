"""Dataclasses, namedtuples and dicts of tensors go in and come out as themselves."""

import collections
import dataclasses

Force = collections.namedtuple("Force", "push drag")
Body = dataclasses.make_dataclass("Body", ["position", "speed"])


def case(tf, function):
    @function
    def advance(body, force, clock):
        speed = body.speed + (force.push - force.drag * body.speed) * clock["dt"]
        return Body(body.position + speed * clock["dt"], speed)

    body = Body(tf.constant(0.0), tf.constant(2.0))
    for _ in range(2):
        body = advance(body, Force(tf.constant(4.0), tf.constant(0.5)), {"dt": tf.constant(0.5)})
    return [float(body.position), float(body.speed)]


EXPECTED = [4.0625, 4.625]
