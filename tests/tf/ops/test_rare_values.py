"""TensorFlow's answers at values that the table of corners does not reach."""

import numpy as np
import pytest
import tensorflow
from tf.calls import METHODS, run_op
from tf.ops.test_corners import outcome
from tf.samples import FILTERS, IMAGES, PICTURES, WAVES, A, B

import tigon.tf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HOLED = np.where(IMAGES > 2, np.nan, IMAGES)
REPEATING = np.diag(np.float32([2, 5, 2]))
HUGE = np.float32([1e30, 1e30])


def floats(*values):
    return np.array(values, np.float32)


CALLS = [
    *[(name, x) for name in ("norm", "math.reduce_euclidean_norm") for x in (HUGE, 1 / HUGE)],
    ("clip_by_norm", HUGE, 1.0),
    *[("saturate_cast", floats(5e9, -5e9, 7.5), dtype) for dtype in (np.int32, np.uint32)],
    ("image.convert_image_dtype", floats(-1, 1, 2), np.int32, True),
    ("image.hsv_to_rgb", floats([[1.3, 0.5, 0.5], [-0.3, 0.5, 0.5]])),
    ("image.resize", np.where(IMAGES > 2, np.inf, IMAGES), [7, 6]),
    *[("searchsorted", x, x * np.nan, side) for x in (A, A[0]) for side in ("left", "right")],
    ("nn.softmax_cross_entropy_with_logits", floats([0, 1]), floats([-np.inf, 1])),
    ("nn.compute_average_loss", np.int32([3, 5]), floats(0.5, 1.5)),
    ("nn.max_pool2d", np.full_like(IMAGES, -np.inf), 3, 2, "SAME"),
    ("nn.max_pool3d", np.full_like(IMAGES[None], -np.inf), 2, 2, "SAME"),
    ("math.xlog1py", floats(0, 0), floats(-1, 1)),
    ("math.cumprod", np.where(A > 0.7, 0, WAVES), 1, True, True),
    ("linalg.lstsq", np.where([1, 0, 1], B.T, 0), A.T),
    *[
        ("nn.conv2d_transpose", HOLED, FILTERS[:taps, ..., :3], [2, *size, 3], 2, padding)
        for taps in (2, 3)
        for size, padding in (([14, 12], "SAME"), ([13, 11], "SAME"), ([13 + taps, 13], "VALID"))
    ],
    ("nn.conv2d_transpose", HOLED, FILTERS[..., :3], [2, 7, 6, 3], 1, "SAME"),
    *[(name, REPEATING) for name in ("linalg.eigh", "linalg.svd")],
    *[
        ("linalg.svd", x)
        for x in (REPEATING[:2], REPEATING[:, 1:], REPEATING[:2] * floats(0, 1, 1))
    ],
    ("linalg.svd", np.complex64(REPEATING * 1j)),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_value_and_gradient(call):
    expected, their_gradients = outcome(tensorflow, call[0], call[1:])
    values, our_gradients = outcome(tigon.tf, call[0], call[1:])
    expected, values = expected + their_gradients(), values + our_gradients()
    for ours, theirs in zip(values, expected, strict=True):
        np.testing.assert_allclose(
            ours, theirs, 1e-4, 1e-4 * (theirs.dtype.kind in "fc"), strict=True
        )


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", [*METHODS, "bicubic"])
def test_what_is_not_finite_reaches_the_same_pixels_in_resizing(method, antialias, value):
    rng = np.random.default_rng(0)
    for _ in range(20):
        old, new = rng.integers(1, 24, (2, 2)).tolist()
        x = rng.choice(PICTURES.ravel(), (*old, 2))
        x[*rng.integers(old), 0] = value
        ours, theirs = (
            tf.image.resize(x, new, method, antialias=antialias) for tf in (tigon.tf, tensorflow)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=f"{old} to {new}")


@pytest.mark.parametrize(
    ("name", "x"), [("math.cumprod", WAVES), ("nn.silu", WAVES), ("linalg.eigh", REPEATING)]
)
def test_a_tape_outside_a_staged_function_gets_the_same_gradient(name, x):
    def gradient(tf, stage):
        source = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(source)
            y = tf.nest.flatten(stage(lambda x: run_op(tf, name, x))(source))[0] * x
        return tape.gradient(y, source)

    expected = gradient(tensorflow, lambda f: f)
    np.testing.assert_allclose(gradient(tigon.tf, tigon.tf.function), expected, 1e-4, 1e-5)


def test_the_hints_for_autograph_are_accepted():
    def doubled(tf):
        options = tf.autograph.experimental
        twice = options.do_not_convert(lambda x: tf.concat([x, x], 0))

        @tf.function(experimental_autograph_options=options.Feature.EQUALITY_OPERATORS)
        def f(x, count):
            for _ in tf.range(count):
                tf.autograph.experimental.set_loop_options(
                    parallel_iterations=1, shape_invariants=[(x, tf.TensorShape([None]))]
                )
                x = twice(x)
            return x

        return f(tf.constant([1, 2]), tf.constant(2)).numpy().tolist()

    assert doubled(tigon.tf) == doubled(tensorflow)
    with pytest.raises(TypeError, match="maximum_iterations"):
        tigon.tf.autograph.experimental.set_loop_options(maximum_iterations=3)
