"""An eager separable convolution and its gradients: the same TensorFlow code on both libraries.

Images are 32 x 56 x 56 x 64 (NHWC). A 3 x 3 depthwise convolution with "SAME" padding is followed
by a pointwise one to 128 channels. The result is the gradient of half the mean square of the
output, for the two kernels and the images.
"""

import importlib
import itertools
from functools import partial

import numpy as np

from benchmarks.workloads import Target

TOL = (2e-3, 1e-7)
SIDE = 56


def inputs():
    rng = np.random.default_rng(0)
    shapes = (3, 3, 64, 1), (1, 1, 64, 128), (32, SIDE, SIDE, 64)
    return [
        rng.random(shape, np.float32) / scale
        for shape, scale in zip(shapes, (9, 64, 1), strict=True)
    ]


def reference(data):
    depthwise, pointwise, x = data[0][..., 0], data[1][0, 0], data[2]
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    taps = itertools.product(range(3), repeat=2)
    windows = {(i, j): np.s_[:, i : i + SIDE, j : j + SIDE] for i, j in taps}
    spread = sum(padded[window] * depthwise[tap] for tap, window in windows.items())
    y = spread @ pointwise
    dy = y / y.size
    d_spread, d_depthwise, dx = dy @ pointwise.T, np.zeros_like(depthwise), np.zeros_like(padded)
    for tap, window in windows.items():
        d_depthwise[tap] = (padded[window] * d_spread).sum((0, 1, 2), np.float64)
        dx[window] += d_spread * depthwise[tap]
    d_pointwise = np.tensordot(spread, dy, [(0, 1, 2)] * 2)
    return d_depthwise[..., None], d_pointwise[None, None], dx[:, 1:-1, 1:-1]


def eager(data, module):
    tf = importlib.import_module(module)
    depthwise, pointwise, x = sources = [tf.Variable(array) for array in data]

    def call():
        with tf.GradientTape() as tape:
            y = tf.nn.separable_conv2d(x, depthwise, pointwise, [1, 1, 1, 1], "SAME")
            loss = tf.reduce_mean(tf.square(y)) / 2
        return tuple(gradient.numpy() for gradient in tape.gradient(loss, sources))

    return call


PEERS = {
    "tigon": partial(eager, module="tigon.tf"),
    "tf_eager": partial(eager, module="tensorflow"),
}
TARGETS = [Target(1)]
