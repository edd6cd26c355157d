"""The product of two 1024 x 1024 float32 matrices, standard normal from default_rng(0)."""

import operator
from functools import partial

import numpy as np

from benchmarks.workloads import Target

N = 1024
TOL = (1e-4, 1e-3)
FLOPS = 2 * N**3


def inputs():
    return tuple(np.random.default_rng(0).standard_normal((2, N, N), np.float32))


def reference(data):
    return np.matmul(*data, dtype=np.float64)


def tigon(data):
    import tigon as tg

    f, data = tg.function(lambda a, b: a @ b), [tg.asarray(a) for a in data]
    return lambda: f(*data).numpy()


def jax(data):
    import jax

    f, data = jax.jit(operator.matmul), jax.device_put(data)
    return lambda: np.asarray(f(*data))


def tensorflow(data, mode):
    import tensorflow as tf

    f = tf.matmul if mode == "eager" else tf.function(tf.matmul, jit_compile=mode == "xla")
    data = [tf.constant(a) for a in data]
    return lambda: np.asarray(memoryview(f(*data)))  # .numpy() would copy.


def pytorch(data):
    import torch

    a, b = map(torch.tensor, data)
    return lambda: (a @ b).numpy()


PEERS = {
    "tigon": tigon,
    "numpy": lambda data: partial(np.matmul, *data),
    "jax": jax,
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": pytorch,
}
TARGETS = [Target(0.9)]
