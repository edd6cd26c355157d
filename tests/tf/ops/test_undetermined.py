"""Where the manual says that TensorFlow has no one answer, two of its own kernels disagree."""

import numpy as np
import pytest
import tensorflow as tf
from tf.samples import CUBE, FILTERS, IMAGES, SQUARE

NAN = np.nan
PIXELS = [[[NAN, 0.2, 0.5], [0.2, NAN, 0.5], [0.2, 0.5, NAN], [0.2, -np.inf, 0.5]]]
HOLED_FILTERS = np.where(FILTERS[0, 0, 0, 0] == FILTERS, NAN, FILTERS)[..., :3]


def pooling_gradient(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.max_pool2d(x[None, None, :, None], [1, 3], 1, "VALID")
    return tape.gradient(y, x)


CASES = {
    "cast": (lambda x: tf.cast(x, tf.uint8), [300, 3e9, np.inf, -3e9, NAN]),
    "top_k": (lambda x: tf.nn.top_k(x, 3).indices, [3, NAN, 0, 5, NAN, 1]),
    "searchsorted": (lambda x: tf.searchsorted(x, [0.5, 5.0], "right"), [NAN, NAN, 0, 1, 2]),
    "max_pool": (pooling_gradient, [NAN, 1, 2]),
    "max_pool3d": (
        lambda x: tf.nn.max_pool3d(x[None, None, ..., None], [1, 1, 3], 1, "VALID"),
        [[NAN, 1, 2], [2, 1, NAN]],
    ),
    "rgb_to_hsv": (tf.image.rgb_to_hsv, PIXELS),
    "adjust_hue": (lambda x: tf.image.adjust_hue(x, 0.3), PIXELS),
    "adjust_saturation": (lambda x: tf.image.adjust_saturation(x, 0.3), PIXELS),
    "conv_transpose": (
        lambda k: tf.nn.conv_transpose(IMAGES, k, [2, 9, 7, 3], 1, "VALID"),
        HOLED_FILTERS,
    ),
    "triangular_solve": (lambda b: tf.linalg.triangular_solve(SQUARE, b), [[1], [2], [np.inf]]),
    "eigh": (lambda x: tf.linalg.eigh(x)[1], CUBE.mT @ CUBE + np.diag([1, 2, 3, 4])),
    "svd": (lambda x: tf.linalg.svd(x)[1], CUBE),
}


ADJUSTMENTS = {
    name: lambda x, name=name: getattr(tf.image, f"adjust_{name}")(x, 0.3)
    for name in ("brightness", "contrast", "gamma", "hue", "saturation")
} | {"grayscale": tf.image.rgb_to_grayscale}


@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_an_integer_pixel_that_is_computed_in_floats_goes_either_way(name):
    x = np.random.default_rng(0).integers(2**16, size=(400, 500, 3), dtype=np.uint16)
    compiled = tf.function(ADJUSTMENTS[name], jit_compile=True, autograph=False)
    assert abs(ADJUSTMENTS[name](x).numpy().astype(int) - compiled(x).numpy()).max() == 1


def test_infinities_cancel_in_one_fourier_transform_and_not_in_its_equal():
    x = np.float32([1, np.inf, *[1] * 10])
    of_real, of_complex = tf.signal.rfft(x), tf.signal.fft(np.complex64(x))[:7]
    assert not np.array_equal(np.isnan(of_real), np.isnan(of_complex))


@pytest.mark.parametrize("name", CASES)
def test_tensorflow_disagrees_with_itself(name):
    op, x = CASES[name]
    x = tf.constant(np.float32(x))
    compiled = tf.function(op, jit_compile=True, autograph=False)
    assert not np.allclose(op(x), compiled(x), atol=1e-3, equal_nan=True)
