"""Mandelbrot escape counts: one while loop per pixel.

c = cr + i ci on the 512 x 512 grid linspace(-2, 1) x linspace(-1.5, 1.5), float32, flattened
row by row (cr varies fastest). From z = 0, count steps z <- z^2 + c while |z|^2 <= 4 and
count < 256. Result: int32[262144]. Fused multiply-adds move pixels on the boundary,
so 99.5% of the counts must match exactly.
"""

from functools import partial

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import BATCH_TARGETS, Target

MAX_ITER = 256
FLOPS = 8 * 12_410_162  # For each step that any pixel takes.


def inputs():
    cr, ci = np.meshgrid(np.linspace(-2, 1, 512), np.linspace(-1.5, 1.5, 512))
    return cr.ravel().astype(np.float32), ci.ravel().astype(np.float32)


def masked_step(x, y, n, cr, ci, where):
    live = x * x + y * y <= 4
    x, y = where(live, x * x - y * y + cr, x), where(live, 2 * x * y + ci, y)
    return x, y, where(live, n + 1, n)


def reference(c):
    x, y, n = np.zeros_like(c[0]), np.zeros_like(c[0]), np.zeros(len(c[0]), np.int32)
    for _ in range(MAX_ITER):
        x, y, n = masked_step(x, y, n, *c, np.where)
    return n


def agrees(got, expected):
    return np.mean(got == expected) >= 0.995


def tigon(c):
    import tigon as tg

    def escape_count(cr, ci):
        x, y, n = tg.zeros_like(cr), tg.zeros_like(ci), tg.asarray(0, dtype=tg.int32)
        while x * x + y * y <= 4 and n < MAX_ITER:
            x, y = x * x - y * y + cr, 2 * x * y + ci
            n += 1
        return n

    f, c = tg.batch(escape_count), [tg.asarray(a) for a in c]
    return lambda: f(*c).numpy()


def numba(c):
    from numba import njit, prange

    @njit(parallel=True)
    def f(cr, ci):
        out = np.empty(len(cr), np.int32)
        for i in prange(len(cr)):
            x, y, n = np.float32(0), np.float32(0), 0
            while x * x + y * y <= 4 and n < MAX_ITER:
                x, y = x * x - y * y + cr[i], np.float32(2) * x * y + ci[i]
                n += 1
            out[i] = n
        return out

    return lambda: f(*c)


def jax(c, vectorize=True):
    import jax

    def pixel(c):
        def live(s):
            x, y, n = s
            return (x * x + y * y <= 4) & (n < MAX_ITER)

        def step(s):
            x, y, n = s
            return x * x - y * y + c[0], 2 * x * y + c[1], n + 1

        return jax.lax.while_loop(live, step, (0.0, 0.0, 0))[2]

    f, c = jax.jit(jax.vmap(pixel) if vectorize else partial(jax.lax.map, pixel)), jax.device_put(c)
    return lambda: np.asarray(f(c))


def tensorflow(c, mode):
    import tensorflow as tf

    def f(cr, ci):
        x, y, n = tf.zeros_like(cr), tf.zeros_like(cr), tf.zeros_like(cr, tf.int32)
        for _ in tf.range(MAX_ITER):
            x, y, n = masked_step(x, y, n, cr, ci, tf.where)
        return n

    if mode != "eager":
        f = tf.function(f, jit_compile=mode == "xla")
    c = [tf.constant(a) for a in c]
    return lambda: f(*c).numpy()


def pytorch(c, compiled):
    import torch

    cr, ci = map(torch.from_numpy, c)

    step = torch.compile(masked_step) if compiled else masked_step

    def call():
        state = torch.zeros_like(cr), torch.zeros_like(cr), torch.zeros_like(cr, dtype=torch.int32)
        for _ in range(MAX_ITER):
            state = step(*state, cr, ci, torch.where)
        return state[2].numpy()

    return call


PEERS = {
    "tigon": tigon,
    "numpy": lambda c: partial(reference, c),
    "numba": numba,
    "jax": jax,
    "jax_map": partial(jax, vectorize=False),
    **{f"tf_{m}": partial(tensorflow, mode=m) for m in ("eager", "graph", "xla")},
    "torch_eager": partial(pytorch, compiled=False),
    "torch_compile": partial(pytorch, compiled=True),
    **batch_peers("mandelbrot"),
}
TARGETS = [*BATCH_TARGETS, Target(10, "jax")]
