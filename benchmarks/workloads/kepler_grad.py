"""Gradient of sum(E) with respect to e, through the Newton loop of `kepler` (same inputs).

Result: float64[10^6]; the exact answer is sin E / (1 - e cos E).
The task is `grad` through the loop, for which Tigon picks forward mode. `jax_forward` and
`jax_implicit` are the usual ways around reverse mode. `jax_scan` and `tf_xla` need a static bound
on the trip count.
"""

import math
from functools import partial

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS, Target, kepler

MAX_ITER = 10
TOL = (1e-8, 1e-8)


def inputs():
    return kepler.inputs()


def reference(data):
    E = kepler.reference(data)
    return np.sin(E) / (1 - data[1][: len(E)] * np.cos(E))


def tigon(data):
    import tigon as tg

    f = tg.batch(tg.grad(kepler.tigon_solver(), argnums=1))
    data = [tg.asarray(a) for a in data]
    return lambda: f(*data).numpy()


def jax(data, how):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def bounded(M, e):
        def step(s, _):
            new = kepler.newton(s[0], M, e, jnp)
            return jax.tree.map(partial(jnp.where, abs(s[1]) > kepler.EPS), new, s), None

        return jax.lax.scan(step, (math.pi, 1.0), length=MAX_ITER)[0][0]

    def implicit(M, e):
        return jax.lax.custom_root(
            lambda E: E - e * jnp.sin(E) - M,
            M,
            lambda *_: kepler.solve_jax(M, e),
            lambda g, y: y / g(1.0),
        )

    one = {
        "scan": jax.grad(bounded, 1),
        "implicit": jax.grad(implicit, 1),
        "forward": lambda M, e: jax.jvp(partial(kepler.solve_jax, M), (e,), (1.0,))[1],
    }[how]
    f, data = jax.jit(jax.vmap(one)), jax.device_put(data)
    return lambda: np.asarray(f(*data))


def tensorflow(data, mode):
    import tensorflow as tf

    def f(M, e):
        with tf.GradientTape() as tape:
            tape.watch(e)
            total = tf.reduce_sum(kepler.solve_tf(M, e, MAX_ITER if mode == "xla" else None))
        return tape.gradient(total, e)

    if mode != "eager":
        f = tf.function(f, jit_compile=mode == "xla")
    data = [tf.constant(a) for a in data]
    return lambda: f(*data).numpy()


def pytorch(data, compiled):
    import torch

    M, e = torch.from_numpy(data[0]), torch.from_numpy(data[1]).requires_grad_()
    step = torch.compile(kepler.newton) if compiled else kepler.newton
    return lambda: torch.autograd.grad(kepler.solve_all(M, e, torch, step).sum(), e)[0].numpy()


PEERS = {
    "tigon": tigon,
    **{f"jax_{how}": partial(jax, how=how) for how in ("scan", "forward", "implicit")},
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": partial(pytorch, compiled=False),
    "torch_compile": partial(pytorch, compiled=True),
    **batch_peers("kepler_grad"),
}
TARGETS = [*BATCH_TARGETS, Target(6, "jax")]
