"""Each op and its gradient give TensorFlow's at ties, zeros and NaNs, and in each dtype.

Where TensorFlow refuses a call there is nothing to compare. Nor is there where its gradient is not
finite, or is that of a result that is not.
"""

import numpy as np
import pytest
import tensorflow
from tf.calls import CALLS, run_op

import tigon.tf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sprinkled(*values):
    def change(x, rng):
        return np.where(rng.random(x.shape) < 0.4, rng.choice(values, x.shape), x).astype(x.dtype)

    return change


def as_integers(dtype):
    def change(x, rng):
        return rng.integers(max(np.iinfo(dtype).min, -100), 100, x.shape).astype(dtype)

    return change


# Each takes an operand of floats.
VARIANTS = {
    "plain": lambda x, rng: x,
    "ties": lambda x, rng: rng.choice([-2, -1, 0, 1, 2], x.shape).astype(x.dtype),
    "positive ties": lambda x, rng: rng.choice([0, 0.5, 1], x.shape).astype(x.dtype),
    "zeros": lambda x, rng: np.zeros_like(x),
    "NaNs": sprinkled(np.nan, 0),
    "infinities": sprinkled(np.inf, -np.inf, 0),
    "float64": lambda x, rng: x.astype(np.float64),
    "complex64": lambda x, rng: (x + 1j * rng.normal(size=x.shape)).astype(np.complex64),
    "bool": lambda x, rng: rng.random(x.shape) < 0.5,
    **{name: as_integers(name) for name in ("int8", "uint8", "int32", "uint32", "int64")},
}


NOT_FINITE = ("NaNs", "infinities")
NARROW = ("int8", "uint8", "uint32")
INTEGERS = (*NARROW, "int32", "int64")
TIES = ("ties", "positive ties", "zeros")

# Where TensorFlow's answer is not the op's, but an accident of how it computes it.
UNMATCHED = {
    # Its complex gradient leaves out a conjugate or a term, and so is no derivative.
    "math.cumprod math.segment_prod math.unsorted_segment_prod nn.silu nn.swish": ["complex64"],
    "math.multiply_no_nan math.xdivy math.xlogy math.xlog1py linalg.slogdet": ["complex64"],
    "math.squared_difference math.reduce_euclidean_norm": ["complex64"],
    # Its gradient is missing, or is none of the subgradients.
    "image.hsv_to_rgb": ["plain", "float64", *TIES],
    "random.shuffle": ["plain", "float64", "complex64", "NaNs", *TIES],
    "image.rgb_to_hsv nn.max_pool3d": TIES,
    # An intermediate overflows, or integer weights are cast in another order.
    "math.reduce_euclidean_norm linalg.norm linalg.normalize nn.moments": NARROW,
    "nn.compute_average_loss": ["complex64", *INTEGERS],
    # Which results a NaN or an infinity reaches depends on the order of the arithmetic.
    "signal.stft image.random_flip_left_right image.random_flip_up_down": ["infinities"],
    "nn.softmax_cross_entropy_with_logits nn.sigmoid_cross_entropy_with_logits": ["infinities"],
    "nn.conv_transpose nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose": NOT_FINITE,
    "image.resize image.rgb_to_hsv image.hsv_to_rgb image.adjust_saturation": NOT_FINITE,
    "nn.top_k tensor_scatter_nd_max tensor_scatter_nd_min": ["NaNs"],
    "nn.max_pool nn.max_pool1d nn.max_pool2d nn.max_pool3d": ["NaNs"],
    "linalg.norm linalg.matrix_rank": ["NaNs"],
    "linalg.svd": ["positive ties", *NOT_FINITE],
    # The operand is outside the domain: unsorted, singular, a count of 0, or no valid pixel.
    "searchsorted": ["NaNs"],
    "linalg.cholesky linalg.logdet linalg.triangular_solve": [*TIES, *NOT_FINITE],
    "linalg.slogdet linalg.qr": TIES,
    "linalg.cholesky_solve linalg.lstsq nn.nce_loss nn.sampled_softmax_loss": TIES,
    "linalg.logdet": ["complex64"],
    "image.convert_image_dtype image.adjust_hue image.random_hue": ["ties", *NOT_FINITE],
    "image.adjust_gamma image.adjust_hue image.adjust_saturation image.ssim": INTEGERS,
    "image.random_hue image.random_saturation": [*INTEGERS, *NOT_FINITE],
}


def is_varied(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float32


def varied(value, change, rng):
    if isinstance(value, list | tuple):
        return type(value)(varied(item, change, rng) for item in value)
    return change(value, rng) if is_varied(value) else value


def outcome(tf, name, args):
    """The results, and the gradient of a weighted sum of the first, as arrays."""

    def is_operand(x):
        return isinstance(x, np.ndarray) and (x.dtype.kind in "fc" or any(x is y for y in args))

    tensors = tf.nest.map_structure(lambda x: tf.constant(x) if is_operand(x) else x, args)
    leaves = tf.nest.flatten(tensors)
    sources = [x for x in leaves if tf.is_tensor(x) and x.numpy().dtype.kind in "fc"]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = tf.nest.flatten(run_op(tf, name, *tensors))
    values = [y.numpy() for y in results]

    def gradients():
        first = values[0]
        if not sources or first.dtype.kind not in "fc" or not np.isfinite(first).all():
            return []
        real, imaginary = np.random.default_rng(0).normal(size=(2, *np.shape(first)))
        weights = np.asarray(
            real + 1j * imaginary if first.dtype.kind == "c" else real, first.dtype
        )
        found = tape.gradient(results[0], sources, tf.constant(weights), "zero")
        return [tf.convert_to_tensor(gradient).numpy() for gradient in found]

    return values, gradients


def compare(name, args):
    try:
        expected, their_gradients = outcome(tensorflow, name, args)
    except Exception:
        return
    values, our_gradients = outcome(tigon.tf, name, args)
    for ours, theirs in zip(values, expected, strict=True):
        tolerance = 1e-4 if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg="value", strict=True)
    try:
        expected = their_gradients()
    except Exception:
        return
    for ours, theirs in zip(our_gradients(), expected, strict=True):
        ours = np.where(np.isfinite(theirs), ours, theirs)
        np.testing.assert_allclose(ours, theirs, 1e-3, 1e-3, err_msg="gradient", strict=True)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_op_at_corners(call):
    name, *args = call
    has_floats = any(map(is_varied, tigon.tf.nest.flatten(args)))
    problems = []
    for label, change in VARIANTS.items() if has_floats else [("plain", None)]:
        if any(name in names.split() and label in labels for names, labels in UNMATCHED.items()):
            continue
        try:
            compare(name, varied(args, change, np.random.default_rng(0)))
        except Exception as error:
            problems.append(f"{label}: {error!r}")
    assert not problems, "\n".join(problems)
