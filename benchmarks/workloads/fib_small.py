"""The `fib` workload at a size that every auto-batching back end can finish.

n = default_rng(0).integers(5, 13, 1024), int64. Result: int64[1024], exact.
"""

from functools import partial

import numpy as np

from benchmarks.workloads import Target, fib


def inputs():
    return np.random.default_rng(0).integers(5, 13, 1024)


reference = fib.reference


def tigon(ns, backend):
    import tigon as tg

    f, ns = tg.batch(fib.fib, backend=backend), tg.asarray(ns)
    return lambda: f(ns).numpy()


def tfp_autobatch(ns, mode):
    import tensorflow as tf
    import tensorflow_probability as tfp

    ab = tfp.experimental.auto_batching
    context = ab.Context()

    @context.batch(type_inference=lambda types: types[0])
    def ab_fib(n):
        if n <= 1:
            result = n
        else:
            left = ab_fib(n - 1)
            right = ab_fib(n - 2)
            result = left + right
        return result

    backend = ab.NumpyBackend() if mode == "numpy" else ab.TensorFlowBackend()

    def f(n):
        return ab_fib(n, max_stack_depth=fib.MAX_DEPTH, backend=backend)

    if mode in ("graph", "xla"):
        f = tf.function(f, autograph=False, jit_compile=mode == "xla")
    return lambda: np.asarray(f(ns))


PEERS = {
    **fib.PEERS,
    "tigon_xla": partial(tigon, backend="xla"),
    **{f"tfp_{m}": partial(tfp_autobatch, mode=m) for m in ("numpy", "eager", "graph", "xla")},
}
ON_REQUEST = ["tfp_numpy", "tfp_eager", "tfp_graph"]
TARGETS = [Target(5, "tfp_xla", ours="tigon_xla")]
