"""Random draws follow the seed in force at the call, not the one seen at the first call."""


def case(tf, function):
    @function
    def draw():
        return tf.random.uniform([4])

    draws = []
    for seed in (11, 22, 11):
        tf.random.set_seed(seed)
        draws.append(draw().numpy().tolist())
    return [int(draws[0] == draws[1]), int(draws[0] == draws[2])]


EXPECTED = [0, 1]
