"""Gradient of sum(x(10)) with respect to mu, through the solver of `ode` (same inputs).

Step sizes count as constants (the gradient is stopped at err). Result: float64[4096].
The reference is a complex-step derivative. The task is `grad`, for which Tigon picks forward
mode, as `jax_forward` does by hand. `jax_scan` and `tf_xla` need a static bound on the trips.
"""

from functools import partial

import numpy as np

from benchmarks.workloads import Target, ode

MAX_ITER = 512
TOL = (1e-5, 1e-6)


inputs = ode.inputs


def reference(mu):
    return np.array([solve(complex(m, 1e-30), np.real).imag / 1e-30 for m in mu[:128]])


def solve(mu, constant):
    t, x, v, h = 0.0, 2.0, 0.0, ode.H0
    while t < ode.T:
        h = min(h, ode.T - t)
        new_x, new_v, err = ode.attempt(x, v, h, mu)
        err = constant(err)
        if err <= 1:
            t, x, v = t + h, new_x, new_v
        h *= min(5.0, max(0.2, 0.9 * err ** (-1 / 3)))
    return x


def tigon(mu):
    import tigon as tg

    f, mu = tg.batch(tg.grad(lambda mu: solve(mu, tg.stop_gradient))), tg.asarray(mu)
    return lambda: f(mu).numpy()


def jax(mu, how):
    import jax

    jax.config.update("jax_enable_x64", True)

    def bounded(mu):
        step = jax.checkpoint(lambda s, _: (ode.step_jax(s, mu), None), prevent_cse=False)
        return jax.lax.scan(step, ode.start(mu, jax.numpy), length=MAX_ITER)[0][1]

    def forward(mu):
        return jax.jvp(ode.solve_jax, (mu,), (1.0,))[1]

    f = jax.jit(jax.vmap(jax.grad(bounded) if how == "scan" else forward))
    return lambda: np.asarray(f(mu))


def tensorflow(mu, mode):
    import tensorflow as tf

    def f(mu):
        with tf.GradientTape() as tape:
            tape.watch(mu)
            total = tf.reduce_sum(ode.solve_tf(mu, MAX_ITER if mode == "xla" else None))
        return tape.gradient(total, mu)

    if mode != "eager":
        f = tf.function(f, jit_compile=mode == "xla")
    mu = tf.constant(mu)
    return lambda: f(mu).numpy()


def pytorch(mu, compiled):
    import torch

    f, mu = ode.torch_solver(compiled), torch.from_numpy(mu).requires_grad_()
    return lambda: torch.autograd.grad(f(mu).sum(), mu)[0].numpy()


PEERS = {
    "tigon": tigon,
    **{f"jax_{how}": partial(jax, how=how) for how in ("scan", "forward")},
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": partial(pytorch, compiled=False),
    "torch_compile": partial(pytorch, compiled=True),
}
TARGETS = [Target(2)]
