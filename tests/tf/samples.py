"""Operands and comparisons that the tests against TensorFlow share."""

import numpy as np

rng = np.random.default_rng(0)
A = rng.uniform(0.1, 0.9, (3, 4)).astype(np.float32)
B = rng.normal(size=(3, 4)).astype(np.float32)
SQUARE = (A @ A.T + np.eye(3)).astype(np.float32)
CUBE = rng.normal(size=(2, 3, 4)).astype(np.float32)
IMAGES = rng.normal(size=(2, 7, 6, 3)).astype(np.float32)
FILTERS = rng.normal(size=(3, 2, 3, 4)).astype(np.float32)
INTS = np.array([[7, -8, 3], [0, 5, -1]], np.int32)
PAIRS = [[0, 1], [2, 3], [0, 1]]
IDS = np.array([0, 2, 2], np.int32)
WAVES = (A + 1j * B).astype(np.complex64)
PICTURES = rng.uniform(size=(2, 7, 6, 3)).astype(np.float32)
BYTES = (PICTURES * 256).astype(np.uint8)
SERIES, VOLUMES = IMAGES[0], IMAGES[None]
CANDIDATES = np.int64([1, 0]), A[:2, :2], A[2, :2]


def find(tf, name):
    for part in name.split("."):
        tf = getattr(tf, part)
    return tf


def assert_same(ours, theirs):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(ours.numpy(), np.asarray(theirs), 2e-5, 2e-6, strict=True)
