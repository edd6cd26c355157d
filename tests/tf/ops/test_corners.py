"""Each op and its gradient give TensorFlow's at ties, zeros and NaNs, and in each dtype.

Where TensorFlow refuses a call there is nothing to compare. Nor is there for the gradient of a
result that is not finite.
"""

import re
from functools import partial
from operator import methodcaller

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


def as_complex(dtype):
    return lambda x, rng: (x + 1j * rng.normal(size=x.shape)).astype(dtype)


NOT_FINITE = ("NaNs", "infinities")
TIES = ("ties", "positive ties", "zeros")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int8", "int16", "int32", "int64")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")

# Each takes an operand of floats.
VARIANTS = {
    "plain": lambda x, rng: x,
    "ties": lambda x, rng: rng.choice([-2, -1, 0, 1, 2], x.shape).astype(x.dtype),
    "positive ties": lambda x, rng: rng.choice([0, 0.5, 1], x.shape).astype(x.dtype),
    "zeros": lambda x, rng: np.zeros_like(x),
    "NaNs": sprinkled(np.nan, 0),
    "infinities": sprinkled(np.inf, -np.inf, 0),
    "float64": lambda x, rng: x.astype(np.float64),
    "bool": lambda x, rng: rng.random(x.shape) < 0.5,
    **{name: as_complex(name) for name in COMPLEX},
    **{name: as_integers(name) for name in INTEGERS},
}

# Where TensorFlow has no one answer, as `test_undetermined.py` shows.
NO_DERIVATIVE = {
    "nn.max_pool nn.max_pool1d nn.max_pool2d": ["NaNs"],
    # It depends on which vectors are chosen for a singular value of zero.
    "linalg.svd": ["positive ties"],
}
# Which results are NaN or infinite depends on the order of the arithmetic. The rest are compared.
SPREADING = {
    "image.adjust_hue image.random_hue nn.conv_transpose nn.conv3d_transpose": NOT_FINITE,
    "linalg.triangular_solve": ["infinities"],
}
UNDEFINED = {
    # A NaN has no place in an order.
    "nn.top_k searchsorted nn.max_pool3d image.rgb_to_hsv": ["NaNs"],
    "image.adjust_saturation image.random_saturation": NOT_FINITE,
    # A float that is out of range, or NaN, becomes an integer.
    "image.convert_image_dtype": ["ties", "infinities"],
    "image.adjust_gamma": SIGNED,
    # Its squares are subnormal, which are flushed to zero only under `tigon run`.
    "image.ssim": ["int64", "uint64"],
}
# The same results are not finite, but rounding decides whether infinities cancel in them.
NAN_OR_INFINITE = {"signal.stft": ["infinities"]}
# These compute in floats, so an integer may be rounded the other way.
THROUGH_FLOATS = {
    "image.adjust_gamma image.adjust_hue image.adjust_saturation": INTEGERS,
    "image.random_hue image.random_saturation": INTEGERS,
}
FAILED_FACTORS = "Singular matrix|not positive definite|did not converge"


def is_listed(table, name, label):
    name = name.replace("stateless_", "")
    return any(name in names.split() and label in labels for names, labels in table.items())


def is_of(dtype, value):
    return isinstance(value, np.ndarray) and value.dtype == dtype


def varied(value, dtype, change):
    if isinstance(value, list | tuple):
        return type(value)(varied(item, dtype, change) for item in value)
    return change(value) if is_of(dtype, value) else value


def variants(args):
    """The floats among the arguments are varied. If there are none, the integers' dtype is."""
    has_floats = any(is_of(np.float32, x) for x in tigon.tf.nest.flatten(args))
    for label, change in VARIANTS.items() if has_floats else ():
        yield label, varied(args, np.float32, partial(change, rng=np.random.default_rng(0)))
    if not has_floats:
        has_integers = any(is_of(np.int32, x) for x in args)
        for label in INTEGERS if has_integers else ["int32"]:
            yield label, varied(args, np.int32, methodcaller("astype", label))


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


def compare(name, label, args):
    try:
        expected, their_gradients = outcome(tensorflow, name, args)
    except Exception:
        return
    values, our_gradients = outcome(tigon.tf, name, args)
    for ours, theirs in zip(values, expected, strict=True):
        if is_listed(SPREADING, name, label):
            ours = np.where(np.isfinite(ours) & np.isfinite(theirs), ours, theirs)
        if is_listed(NAN_OR_INFINITE, name, label):
            ours = np.where(np.isfinite(ours) | np.isfinite(theirs), ours, theirs)
        limits = (1e-6, 1) if is_listed(THROUGH_FLOATS, name, label) else (0, 0)
        limits = (1e-4, 1e-4) if theirs.dtype.kind in "fc" else limits
        np.testing.assert_allclose(ours, theirs, *limits, err_msg="value", strict=True)
    if is_listed(NO_DERIVATIVE, name, label):
        return
    try:
        expected = their_gradients()
    except Exception:
        return
    for ours, theirs in zip(our_gradients(), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-3, 1e-3, err_msg="gradient", strict=True)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_op_at_corners(call):
    name, problems = call[0], []
    for label, args in variants(call[1:]):
        try:
            if not is_listed(UNDEFINED, name, label):
                compare(name, label, args)
        except Exception as error:
            # A singular matrix raises here, and gives NaNs in TensorFlow.
            if not (label in (*TIES, *NOT_FINITE) and re.search(FAILED_FACTORS, str(error))):
                problems.append(f"{label}: {error!r}")
    assert not problems, "\n".join(problems)
