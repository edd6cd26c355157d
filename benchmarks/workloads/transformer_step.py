"""One training step of a transformer block: batch 16, 128 tokens, width 256, 4 heads, MLP 1024.

The block is pre-norm: x + attention(norm(x)), then x + mlp(norm(x)) with tanh-GELU. Attention is
not masked, and one matrix gives queries, keys and values. The mean over tokens goes through a dense
layer to 10 logits. Data: 4 batches, used in rotation, of standard normal inputs and random labels;
gains are one. Loss, Adam, the other initial values and the check are those of `mlp_step`, and the
reference is NumPy with gradients written out by hand.

Each peer uses its library's own layer norm, softmax and GELU where it has them. PyTorch also has
its fused attention.
"""

import math
from collections import namedtuple
from functools import partial

import numpy as np

from benchmarks.workloads import Target, mlp_step

BATCH, TOKENS, WIDTH, HEADS, HIDDEN = 16, 128, 256, 4, 1024
SCALE, EPSILON, C = 1 / math.sqrt(WIDTH // HEADS), 1e-5, math.sqrt(2 / math.pi)
CHECKED_CALLS, TOL = mlp_step.CHECKED_CALLS, (5e-3, 0)
FLOPS = 6 * BATCH * TOKENS * WIDTH * (4 * WIDTH + 2 * HIDDEN + 2 * TOKENS)

Arrays = namedtuple("Arrays", "reshape permute_dims unstack mean")


def inputs():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4, BATCH, TOKENS, WIDTH), np.float32)
    y = rng.integers(0, 10, (4, BATCH))
    params = [np.ones(WIDTH), np.zeros(WIDTH)] * 2
    for shape in [
        (WIDTH, 3 * WIDTH),
        (WIDTH, WIDTH),
        (WIDTH, HIDDEN),
        (HIDDEN, WIDTH),
        (WIDTH, 10),
    ]:
        params += [rng.standard_normal(shape) / math.sqrt(shape[0]), np.zeros(shape[1])]
    return list(zip(x, y, strict=True)), [p.astype(np.float32) for p in params]


def block(params, x, norm, attend, gelu, xp):
    g1, o1, g2, o2, Wa, ba, Wo, bo, W1, b1, W2, b2, Wc, bc = params
    qkv = xp.reshape(norm(x, g1, o1) @ Wa + ba, (BATCH, TOKENS, 3, HEADS, -1))
    q, k, v = xp.unstack(xp.permute_dims(qkv, (2, 0, 3, 1, 4)))
    x = x + xp.reshape(xp.permute_dims(attend(q, k, v), (0, 2, 1, 3)), x.shape) @ Wo + bo
    x = x + gelu(norm(x, g2, o2) @ W1 + b1) @ W2 + b2
    return xp.mean(x, 1) @ Wc + bc


def backprop(params, x, y):
    g1, o1, g2, o2, Wa, ba, Wo, bo, W1, b1, W2, b2, Wc, bc = params

    def norm(x, gain, offset):
        d = x - x.mean(1, keepdims=True)
        r = 1 / np.sqrt((d * d).mean(1, keepdims=True) + EPSILON)
        return d * r * gain + offset, d * r, r

    def softmax(z):
        p = np.exp(z - z.max(-1, keepdims=True))
        return p / p.sum(-1, keepdims=True)

    def heads(x):
        return x.reshape(BATCH, TOKENS, -1, HEADS, WIDTH // HEADS).transpose(2, 0, 3, 1, 4)

    def joined(*parts):
        return np.stack(parts).transpose(1, 3, 0, 2, 4).reshape(BATCH * TOKENS, -1)

    x = x.reshape(-1, WIDTH)
    n1, u1, _ = norm(x, g1, o1)
    q, k, v = heads(n1 @ Wa + ba)
    w = softmax(q @ k.mT * SCALE)
    a = joined(w @ v)
    x = x + a @ Wo + bo
    n2, u2, r2 = norm(x, g2, o2)
    z = n2 @ W1 + b1
    t = np.tanh(C * (z + 0.044715 * z * z * z))
    h = 0.5 * z * (1 + t)
    pooled = (x + h @ W2 + b2).reshape(BATCH, TOKENS, WIDTH).mean(1)
    p = softmax(pooled @ Wc + bc)

    dc = (p - np.eye(10, dtype=p.dtype)[y]) / BATCH
    dy = np.repeat(dc @ Wc.T / TOKENS, TOKENS, 0)
    dz = dy @ W2.T * (0.5 * (1 + t) + 0.5 * C * z * (1 - t * t) * (1 + 3 * 0.044715 * z * z))
    dn2 = dz @ W1.T
    du = dn2 * g2
    dx = dy + r2 * (du - du.mean(1, keepdims=True) - u2 * (du * u2).mean(1, keepdims=True))
    (da,) = heads(dx @ Wo.T)
    dw = da @ v.mT
    ds = w * (dw - (dw * w).sum(-1, keepdims=True)) * SCALE
    dqkv = joined(ds @ k, ds.mT @ q, w.mT @ da)
    dn1 = dqkv @ Wa.T
    grads = [(dn1 * u1).sum(0), dn1.sum(0), (dn2 * u2).sum(0), dn2.sum(0)]
    for given, d in [(n1, dqkv), (a, dx), (n2, dz), (h, dy), (pooled, dc)]:
        grads += [given.T @ d, d.sum(0)]
    return -np.log(p[np.arange(BATCH), y]).mean(), grads, None


reference = partial(mlp_step.reference, backprop=backprop)


def model_tigon(params, x, _):
    import tigon as tg

    def attend(q, k, v):
        return tg.nn.softmax(q @ k.mT * SCALE) @ v

    gelu = partial(tg.nn.gelu, approximate=True)
    return block(params, x, tg.nn.layer_norm, attend, gelu, tg)


def model_jax(params, x, _):
    import jax
    import jax.numpy as jnp

    def norm(x, gain, offset):
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + offset

    def attend(q, k, v):
        return jax.nn.softmax(q @ k.mT * SCALE) @ v

    return block(params, x, norm, attend, jax.nn.gelu, jnp)


def model_tf(params, x, _):
    import tensorflow as tf

    def norm(x, gain, offset):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + EPSILON) * gain + offset

    def attend(q, k, v):
        return tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * SCALE) @ v

    gelu = partial(tf.nn.gelu, approximate=True)
    xp = Arrays(tf.reshape, tf.transpose, tf.unstack, tf.reduce_mean)
    return block(params, x, norm, attend, gelu, xp)


def model_torch(params, x, _):
    import torch
    import torch.nn.functional as F

    def norm(x, gain, offset):
        return F.layer_norm(x, gain.shape, gain, offset, EPSILON)

    attend, gelu = F.scaled_dot_product_attention, partial(F.gelu, approximate="tanh")
    xp = Arrays(torch.reshape, torch.permute, torch.unbind, torch.mean)
    return block(params, x, norm, attend, gelu, xp)


PEERS = mlp_step.peers(backprop, model_tigon, model_jax, model_tf, model_torch)
TARGETS = [Target(1.2)]
