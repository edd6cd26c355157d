"""One eager training step of a small image classifier: the same TensorFlow code on both libraries.

Images are 32 x 32 x 32 x 3 (NHWC). Two blocks of a 3 x 3 convolution without padding, a bias, ReLU
and 2 x 2 max pooling have 32 and 64 channels, and a dense layer gives the 10 logits. Loss, Adam,
data, initialisation and the check are those of `mlp_step`.
"""

import importlib
import itertools
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.workloads import Target, mlp_step

CHECKED_CALLS, TOL = mlp_step.CHECKED_CALLS, (5e-3, 0)


def inputs():
    return mlp_step.make_inputs((32, 32, 3), [(3, 3, 3, 32), (3, 3, 32, 64), (6 * 6 * 64, 10)])


def correlated(x, kernel):
    return np.einsum(
        "nhwcij,ijco->nhwo", sliding_window_view(x, (3, 3), (1, 2)), kernel, optimize=True
    )


def block(x, kernel, bias):
    """The result, and a function from its cotangent to those of the three arguments."""
    h = np.maximum(correlated(x, kernel) + bias, 0)
    count, side, channels = len(h), h.shape[1] // 2, h.shape[-1]
    cells = h[:, : 2 * side, : 2 * side].reshape(count, side, 2, side, 2, channels)
    y = cells.max((2, 4), keepdims=True)

    def backward(dy):
        dh = np.zeros_like(h)
        chosen = (cells == y) * (cells > 0) * dy.reshape(y.shape)
        dh[:, : 2 * side, : 2 * side] = chosen.reshape(count, 2 * side, 2 * side, channels)
        windows = sliding_window_view(x, (3, 3), (1, 2))
        dx = correlated(np.pad(dh, [(0, 0), (2, 2), (2, 2), (0, 0)]), kernel[::-1, ::-1].mT)
        return dx, np.einsum("nhwcij,nhwo->ijco", windows, dh, optimize=True), dh.sum((0, 1, 2))

    return y.squeeze((2, 4)), backward


def backprop(params, x, y):
    h, first = block(x, *params[:2])
    h, second = block(h, *params[2:4])
    h = h.reshape(len(x), -1)
    z = h @ params[4] + params[5]
    p = np.exp(z - z.max(1, keepdims=True))
    p /= p.sum(1, keepdims=True)
    dz = (p - np.eye(10, dtype=p.dtype)[y]) / len(y)
    dh, *later = second(dz @ params[4].T)
    return (
        -np.log(p[np.arange(len(y)), y]).mean(),
        [*first(dh)[1:], *later, h.T @ dz, dz.sum(0)],
        None,
    )


reference = partial(mlp_step.reference, backprop=backprop)


def eager(data, module):
    tf = importlib.import_module(module)
    batches = itertools.cycle([(tf.constant(x), tf.constant(y)) for x, y in data[0]])
    params = [tf.Variable(p) for p in data[1]]
    m = v = [tf.zeros_like(p) for p in params]
    steps = itertools.count(1)

    def call():
        nonlocal m, v
        x, y = next(batches)
        with tf.GradientTape() as tape:
            for kernel, bias in (params[:2], params[2:4]):
                x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "VALID"), bias))
                x = tf.nn.max_pool2d(x, 2, 2, "VALID")
            logits = tf.matmul(tf.reshape(x, (x.shape[0], -1)), params[4]) + params[5]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        updated, m, v = mlp_step.adam(params, tape.gradient(loss, params), m, v, next(steps))
        for variable, value in zip(params, updated, strict=True):
            variable.assign(value)
        return loss.numpy()

    return call


PEERS = {
    "tigon": partial(eager, module="tigon.tf"),
    "tf_eager": partial(eager, module="tensorflow"),
}
TARGETS = [Target(1)]
