"""One training step of an LSTM: batch 32, 100 steps, 64 inputs, 256 units.

The gates are x Wx + h Wh + b, in the order input, forget, cell, output. The last state goes through
a dense layer to 10 logits. Data: 4 batches, used in rotation, of standard normal sequences (time
first) and random labels. Loss, Adam, initialisation and the check are those of `mlp_step`, and the
reference is NumPy with gradients written out by hand.

Every peer writes the cell out, in its library's own loop, except `torch_builtin`, which calls the
LSTM kernel that PyTorch ships.
"""

import math
from functools import partial

import numpy as np

from benchmarks.workloads import Target, mlp_step

BATCH, STEPS, INPUTS, UNITS = 32, 100, 64, 256
CHECKED_CALLS, TOL = mlp_step.CHECKED_CALLS, (2e-3, 0)
FLOPS = 2 * BATCH * STEPS * 4 * UNITS * (2 * INPUTS + 3 * UNITS)


def inputs():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4, STEPS, BATCH, INPUTS), np.float32)
    y = rng.integers(0, 10, (4, BATCH))
    shapes = [(INPUTS, 4 * UNITS), (UNITS, 4 * UNITS), (UNITS, 10)]
    params = [rng.standard_normal(shape) / math.sqrt(shape[0]) for shape in shapes]
    params += [np.zeros(4 * UNITS), np.zeros(10)]
    return list(zip(x, y, strict=True)), [p.astype(np.float32) for p in params]


def quarters(z):
    return [z[:, n * UNITS : (n + 1) * UNITS] for n in range(4)]


def cell(params, x, h, c, sigmoid, tanh, split=quarters):
    Wx, Wh, _, b, _ = params
    i, f, g, o = split(x @ Wx + h @ Wh + b)
    c = sigmoid(f) * c + sigmoid(i) * tanh(g)
    return sigmoid(o) * tanh(c), c


def logits(params, h):
    return h @ params[2] + params[4]


def backprop(params, xs, y):
    Wx, Wh, Wc, b, _ = params
    h = c = np.zeros((BATCH, UNITS), np.float32)
    states, saved = [], []
    for z in (xs.reshape(-1, INPUTS) @ Wx + b).reshape(STEPS, BATCH, -1):
        i, f, g, o = quarters(z + h @ Wh)
        i, f, o, g = *[1 / (1 + np.exp(-gate)) for gate in (i, f, o)], np.tanh(g)
        states.append(h)
        before, c = c, f * c + i * g
        t = np.tanh(c)
        h = o * t
        saved.append((i, f, g, o, before, t))
    z = logits(params, h)
    p = np.exp(z - z.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    dz = (p - np.eye(10, dtype=p.dtype)[y]) / BATCH
    dh, dc, dgates = dz @ Wc.T, 0, []
    for i, f, g, o, before, t in reversed(saved):
        dc = dc + dh * o * (1 - t * t)
        parts = dc * g * i * (1 - i), dc * before * f * (1 - f), dc * i * (1 - g * g)
        dgates.append(np.concatenate([*parts, dh * t * o * (1 - o)], 1))
        dh, dc = dgates[-1] @ Wh.T, dc * f
    d = np.concatenate(dgates[::-1])
    grads = [xs.reshape(-1, INPUTS).T @ d, np.concatenate(states).T @ d, h.T @ dz]
    return -np.log(p[np.arange(BATCH), y]).mean(), [*grads, d.sum(0), dz.sum(0)], None


reference = partial(mlp_step.reference, backprop=backprop)


def model_tigon(params, xs, _):
    import tigon as tg

    h = c = tg.zeros((BATCH, UNITS), "float32")
    for x in xs:
        h, c = cell(params, x, h, c, tg.nn.sigmoid, tg.tanh)
    return logits(params, h)


def model_jax(params, xs, _):
    import jax
    import jax.numpy as jnp

    def step(state, x):
        return cell(params, x, *state, jax.nn.sigmoid, jnp.tanh, lambda z: jnp.split(z, 4, 1)), None

    (h, _), _ = jax.lax.scan(step, (jnp.zeros((BATCH, UNITS)),) * 2, xs)
    return logits(params, h)


def model_tf(params, xs, _):
    import tensorflow as tf

    def step(t, h, c):
        return t + 1, *cell(params, xs[t], h, c, tf.sigmoid, tf.tanh, lambda z: tf.split(z, 4, 1))

    zeros = tf.zeros((BATCH, UNITS))
    _, h, _ = tf.while_loop(
        lambda t, *_: t < STEPS, step, (0, zeros, zeros), maximum_iterations=STEPS
    )
    return logits(params, h)


def model_torch(params, xs, _):
    import torch

    h = c = torch.zeros(BATCH, UNITS)
    for x in xs:
        h, c = cell(params, x, h, c, torch.sigmoid, torch.tanh, lambda z: z.chunk(4, 1))
    return logits(params, h)


def model_torch_builtin(params, xs, _):
    import torch

    Wx, Wh, _, b, _ = params
    weights = [Wx.T.contiguous(), Wh.T.contiguous(), b, torch.zeros_like(b)]
    state = [torch.zeros(1, BATCH, UNITS)] * 2
    _, h, _ = torch.lstm(xs, state, weights, True, 1, 0.0, True, False, False)
    return logits(params, h[0])


PEERS = {
    **mlp_step.peers(backprop, model_tigon, model_jax, model_tf, model_torch),
    "torch_builtin": partial(mlp_step.pytorch, compiled=False, model=model_torch_builtin),
}
ON_REQUEST = ["torch_compile"]  # It unrolls all the steps before it compiles them.
TARGETS = [Target(1.2)]
