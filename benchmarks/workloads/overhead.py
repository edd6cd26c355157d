"""Fixed costs on two float32[4] tensors, a = 0.25 and b = 0.75 everywhere.

One call repeats the operation 1000 times, so milliseconds per call read as microseconds each.
    *_add    eager a + b
    *_grad   eager gradient of sum(a + b) with respect to a: record, then backward
    others   a call of the compiled function (a, b) -> a + b
The last result is converted to NumPy. Both the sum and the gradient are all ones.
"""

from functools import partial
from operator import add

import numpy as np

from benchmarks.workloads import Target

REPEATS = 1000


def inputs():
    return np.full(4, 0.25, np.float32), np.full(4, 0.75, np.float32)


def reference(data):
    return data[0] + data[1]


def repeat(f, a, b):
    def call():
        for _ in range(REPEATS):
            out = f(a, b)
        return np.asarray(out)

    return call


def tigon(data, kind):
    import tigon as tg

    def grad(a, b):
        with tg.GradientTape() as tape:
            tape.watch(a)
            total = (a + b).sum()
        return tape.gradient(total, a)

    f = {"add": add, "grad": grad}.get(kind) or tg.function(lambda a, b: a + b)
    return repeat(f, *map(tg.asarray, data))


def numba(data):
    from numba import njit

    return repeat(njit(lambda a, b: a + b), *data)


def jax(data, kind):
    import jax

    f = {
        "add": add,
        "grad": jax.grad(lambda a, b: (a + b).sum()),
        "jit": jax.jit(lambda a, b: a + b),
    }
    return repeat(f[kind], *jax.device_put(data))


def tensorflow(data, kind):
    import tensorflow as tf

    def grad(a, b):
        with tf.GradientTape() as tape:
            tape.watch(a)
            total = tf.reduce_sum(a + b)
        return tape.gradient(total, a)

    f = {"add": add, "grad": grad}.get(kind) or tf.function(
        lambda a, b: a + b, jit_compile=kind == "xla"
    )
    return repeat(f, *map(tf.constant, data))


def pytorch(data, kind):
    import torch

    def grad(a, b):
        return torch.autograd.grad((a + b).sum(), a)[0]

    f = {"add": add, "grad": grad}.get(kind) or torch.compile(lambda a, b: a + b)
    return repeat(f, torch.tensor(data[0], requires_grad=kind == "grad"), torch.tensor(data[1]))


PEERS = {
    **{f"tigon_{k}": partial(tigon, kind=k) for k in ("add", "grad", "function")},
    "numpy_add": lambda data: repeat(add, *data),
    "numba_jit": numba,
    **{f"jax_{k}": partial(jax, kind=k) for k in ("add", "grad", "jit")},
    **{f"tf_{k}": partial(tensorflow, kind=k) for k in ("add", "grad", "graph", "xla")},
    **{f"torch_{k}": partial(pytorch, kind=k) for k in ("add", "grad", "compile")},
}
TARGETS = [
    Target(1 / 0.7, "torch_add", ours="tigon_add"),
    Target(1, "torch_grad", ours="tigon_grad"),
    Target(1 / 2, "numba_jit", ours="tigon_function"),
]
