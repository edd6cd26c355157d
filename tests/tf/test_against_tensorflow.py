"""The same code runs on `tigon.tf` and on TensorFlow, and gives the same dtypes and values."""

import functools
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow

import tigon.tf
from tigon.core.tensor import ArrayMethods
from tigon.graph.builder import Symbol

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
SEGMENTS = ("sum", "mean", "max", "min", "prod")
METHODS = ("bilinear", "nearest", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic")

UNARY = """abs acos asin asinh atan atanh ceil cos cosh digamma erf erfc exp expm1 floor is_finite
is_inf is_nan lgamma log log1p log_sigmoid negative reciprocal round rsqrt sigmoid sign sin sinh
softplus sqrt square tan tanh softmax log_softmax l2_normalize argmax argmin cumsum cumprod
count_nonzero erfinv rint softsign reciprocal_no_nan lbeta zero_fraction"""
BINARY = """add atan2 divide truediv divide_no_nan equal floordiv floormod mod greater greater_equal
less less_equal maximum minimum multiply not_equal pow squared_difference subtract
multiply_no_nan xdivy"""
REDUCTIONS = "euclidean_norm logsumexp max mean min prod std sum variance"
IMAGE_OPS = """flip_left_right flip_up_down transpose rgb_to_grayscale rgb_to_hsv hsv_to_rgb
per_image_standardization image_gradients total_variation sobel_edges"""
ADJUSTMENTS = "brightness contrast gamma hue saturation"

# Each entry is a name and the arguments of one call.
CALLS = [
    *[(f"math.{name}", A) for name in UNARY.split()],
    *[(f"math.{name}", A, other) for name in BINARY.split() for other in (B, 2)],
    *[
        (f"math.reduce_{name}", CUBE, *more)
        for name in REDUCTIONS.split()
        for more in ([], [[0, 2], True])
    ],
    *[(f"math.{name}", INTS, 3) for name in ("add", "divide", "floordiv", "mod", "maximum")],
    *[(f"math.reduce_{name}", INTS, 1) for name in ("sum", "mean", "prod")],
    *[(f"math.logical_{name}", A > 0.5, B > 0) for name in ("and", "or", "xor")],
    *[(f"math.{name}", B > 0) for name in ("logical_not", "reduce_any", "reduce_all")],
    ("math.acosh", A + 1),
    ("squeeze", A[None], []),
    ("sqrt", A, "root"),
    ("add", A, B, "total"),
    ("broadcast_dynamic_shape", [2, 1, 3], [4, 1]),
    *[(f"tensor_scatter_nd_{kind}", B, PAIRS, A[:, 0]) for kind in ("max", "min")],
    ("nn.scale_regularization_loss", A),
    *[
        (f"nn.{name}_loss", A, B[:, 0], np.int64([[0, 1], [2, 2]]), B[:2], 2, 3, 2, CANDIDATES)
        for name in ("nce", "sampled_softmax")
    ],
    ("math.xlogy", B, A),
    ("math.add_n", [A, B, A]),
    ("math.cumsum", INTS, 1, True, True),
    ("math.argmax", CUBE, -1, np.int32),
    *[("constant", value) for value in (1, 1.5, True, [[1, 2]], [1, 2.5], [], 2**40, np.ones(2))],
    ("constant", 7, np.float64, [2, 2]),
    ("constant", [1, 2, 3, 4], None, [2, 2]),
    ("convert_to_tensor", [1, 2], None, np.float32),
    ("cast", [1], float),
    ("constant", 1, float),
    ("stack", [1, 2.5]),
    ("cast", [1.7, -1.7], np.int32),
    *[(name, CUBE) for name in ("identity", "stop_gradient", "shape", "size", "rank", "transpose")],
    *[(name, INTS) for name in ("zeros_like", "ones_like", "sort", "argsort", "unstack")],
    *[(name, [2, 3]) for name in ("zeros", "ones")],
    ("fill", [2], 3),
    ("eye", 2, 3, [2]),
    *[("range", *bounds) for bounds in ([4], [1, 9, 3], [0, 1, 0.25], [5, 0, -2], [3.0])],
    ("linspace", 0.0, 1.0, 5),
    ("one_hot", [0, 2, -1], 3),
    ("one_hot", [[0, 1]], 3, 5, -1, 0),
    ("reshape", CUBE, [-1, 2]),
    ("transpose", CUBE, [1, 2, 0]),
    ("expand_dims", A, -1),
    ("squeeze", CUBE[:1, :, :1]),
    ("broadcast_to", [1, 2], [3, 2]),
    ("concat", [A, B], 1),
    ("stack", [[1, 2], [3, 4]], 1),
    ("split", CUBE, 2, -1),
    ("split", CUBE, [1, -1], 1),
    ("slice", CUBE, [0, 1, 1], [1, -1, 2]),
    ("tile", INTS, [2, 1]),
    ("repeat", INTS, [1, 2], 0),
    ("reverse", CUBE, [0, 2]),
    ("roll", A, 1, 1),
    *[("pad", A, [[1, 0], [2, 1]], mode) for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")],
    ("gather", CUBE, [[1, 0]], None, 2),
    ("gather", CUBE, [[1, 0], [2, 2]], None, None, 1),
    ("gather", CUBE, [[1, 0], [2, 3]], None, 2, 1),
    ("gather_nd", A, PAIRS),
    ("tensor_scatter_nd_update", A, PAIRS[:2], [5, 6]),
    ("tensor_scatter_nd_add", A, PAIRS, [5, 6, 7]),
    ("scatter_nd", PAIRS, [1.0, 2.0, 3.0], [3, 4]),
    ("where", B > 0, A, 0),
    ("where", B > 0),
    ("boolean_mask", A, [True, False, True]),
    ("clip_by_value", B, -0.5, 0.5),
    ("sort", B, 0, "DESCENDING"),
    ("meshgrid", [1, 2], [3, 4, 5]),
    ("linalg.matmul", A, B, False, True),
    ("linalg.matvec", CUBE, B[0]),
    ("linalg.tensordot", CUBE, A, [[1, 2], [0, 1]]),
    ("linalg.einsum", "ijk,jk->ji", CUBE, A),
    *[("linalg.norm", CUBE, *more) for more in ([], [1, -1], [np.inf, (1, 2), True], [2, (1, 2)])],
    *[
        (f"linalg.{name}", SQUARE)
        for name in ("det", "inv", "cholesky", "trace", "diag_part", "diag")
    ],
    ("linalg.matrix_transpose", CUBE),
    ("linalg.band_part", A, 1, 0),
    ("linalg.solve", SQUARE, A),
    ("linalg.svd", A, False, False),
    *[
        (f"nn.{name}", B * 5)
        for name in ("relu", "relu6", "elu", "silu", "swish", "gelu", "leaky_relu", "l2_loss")
    ],
    ("nn.bias_add", A, B[0]),
    ("nn.embedding_lookup", A, [[2, 0]]),
    ("nn.moments", CUBE, [0, 1]),
    ("nn.batch_normalization", B, A[0], A[1], None, A[2], 1e-3),
    ("nn.softmax_cross_entropy_with_logits", A / A.sum(1, keepdims=True), B),
    ("nn.sparse_softmax_cross_entropy_with_logits", [3, 0, 1], B),
    ("nn.sigmoid_cross_entropy_with_logits", A, B),
    *[
        ("nn.conv2d", IMAGES, FILTERS, stride, pad)
        for stride in (1, [1, 2, 2, 1])
        for pad in ("SAME", "VALID")
    ],
    *[
        (f"nn.{kind}_pool{form}", IMAGES, 3, 2, "SAME")
        for kind in ("max", "avg")
        for form in ("", "2d")
    ],
    *[(f"nn.{kind}_pool1d", SERIES, 2, 2, "VALID") for kind in ("max", "avg")],
    *[(f"nn.{kind}_pool3d", VOLUMES, 2, 2, "SAME") for kind in ("max", "avg")],
    ("nn.conv1d", SERIES, FILTERS[0], 2, "SAME"),
    ("nn.conv2d", IMAGES, FILTERS, 1, [[0, 0], [1, 2], [0, 1], [0, 0]]),
    ("nn.conv3d", VOLUMES, FILTERS[None], [1, 1, 2, 1, 1], "VALID"),
    ("nn.convolution", IMAGES, FILTERS, None, "SAME", None, 2),
    ("nn.atrous_conv2d", IMAGES, FILTERS, 2, "VALID"),
    ("nn.depthwise_conv2d", IMAGES, FILTERS, [1, 2, 2, 1], "SAME"),
    ("nn.separable_conv2d", IMAGES, FILTERS[..., :1], FILTERS[:1, :1], [1] * 4, "VALID"),
    *[
        ("nn.conv2d_transpose", IMAGES, FILTERS[..., :3], [2, *size, 3], 2, padding)
        for size, padding in (([14, 12], "SAME"), ([13, 11], "SAME"), ([16, 12], "VALID"))
    ],
    ("nn.conv_transpose", IMAGES, FILTERS[..., :3], [2, 9, 7, 3], 1, "VALID"),
    ("nn.conv1d_transpose", SERIES, FILTERS[0, ..., :3], [7, 18, 3], 3),
    ("nn.conv3d_transpose", VOLUMES, FILTERS[None, ..., :3], [1, 2, 7, 6, 3], 1),
    ("nn.space_to_depth", IMAGES[:, :6], 2),
    ("nn.depth_to_space", FILTERS, 2),
    ("nn.selu", B),
    ("nn.bias_add", CUBE, A[:, 0], "NCW"),
    ("nn.embedding_lookup", B, [[2, 0]], 1.0),
    ("nn.weighted_cross_entropy_with_logits", A, B, 3.0),
    ("nn.compute_average_loss", A, B[:, 0], 8),
    ("nn.local_response_normalization", IMAGES, 1, 2.0, 0.5, 0.75),
    ("nn.top_k", np.round(B), 3),
    ("nn.in_top_k", IDS, B, 2),
    *[(f"math.segment_{name}", B, IDS) for name in SEGMENTS],
    *[(f"math.unsorted_segment_{name}", B, [2, -1, 2], 4) for name in (*SEGMENTS, "sqrt_n")],
    *[(f"math.{name}", WAVES) for name in ("real", "imag", "angle", "conj", "abs")],
    ("math.xlog1py", B, A),
    ("math.scalar_mul", 2.0, A),
    ("math.polyval", [1.0, 2.0, 3.0], A),
    ("math.bincount", IDS, None, 5),
    ("math.bincount", IDS, A[:, 0], None, 2),
    ("math.confusion_matrix", IDS, [1, 2, 2]),
    ("complex", A, B),
    *[(name, [4, 1, 4, 2]) for name in ("unique", "unique_with_counts")],
    *[("searchsorted", np.sort(x), x[..., :2], "right") for x in (A, A[0])],
    ("dynamic_partition", A, [1, 0, 1], 3),
    *[("saturate_cast", x * 50, np.uint8) for x in (INTS, B * 9)],
    ("ensure_shape", A, [None, 4]),
    ("sequence_mask", IDS),
    ("reverse_sequence", CUBE, [2, 3], 2),
    ("transpose", WAVES, None, True),
    ("gather_nd", CUBE, [[[1, 0]], [[2, 3]]], 1),
    ("tensor_scatter_nd_sub", A, PAIRS, [5, 6, 7]),
    *[("clip_by_norm", B, 1.0, *more) for more in ([], [[1]])],
    ("clip_by_global_norm", [A, B], 1.0),
    ("map_fn", lambda x: x * x, A),
    *[(name, lambda total, x: total * 2 + x, B.T) for name in ("scan", "foldl", "foldr")],
    ("scan", lambda total, x: total * 2 + x, B.T, A[:, 0], 10, True, False, True, True),
    ("linalg.global_norm", [A, B]),
    ("linalg.matmul", WAVES, WAVES, False, False, True),
    ("linalg.cross", A[:, :3], B[:, :3]),
    ("linalg.normalize", B, 1, 0),
    ("linalg.adjoint", WAVES),
    ("linalg.set_diag", A, B[:, 0]),
    *[(f"linalg.{name}", SQUARE) for name in ("slogdet", "logdet", "eigvalsh", "matrix_rank")],
    ("linalg.pinv", SQUARE[:2]),
    ("linalg.triangular_solve", SQUARE, A, False, True),
    ("linalg.cholesky_solve", SQUARE, A),
    *[("linalg.lstsq", SQUARE[:, :2], B, *more) for more in ([], [0.5])],
    *[(f"bitwise.bitwise_{name}", INTS, 6) for name in ("and", "or", "xor")],
    *[(f"bitwise.{side}_shift", INTS, 2) for side in ("left", "right")],
    ("bitwise.invert", INTS),
    *[(f"signal.{name}", WAVES) for name in ("fft", "ifft", "fft2d", "ifft2d", "irfft", "irfft2d")],
    *[(f"signal.{name}", A) for name in ("rfft", "rfft2d", "fftshift", "ifftshift")],
    *[(f"signal.{name}_window", n) for name in ("hann", "hamming") for n in (4, 5)],
    *[("signal.frame", CUBE, 2, 2, pad, 0, 1) for pad in (False, True)],
    ("signal.overlap_and_add", CUBE, 3),
    ("signal.stft", A.ravel(), 6, 2),
    *[
        ("image.resize", PICTURES, [3, 11], method, False, antialias)
        for method in METHODS
        for antialias in (False, True)
    ],
    ("image.resize", PICTURES, [4, 11], "bicubic", False, True),
    ("image.resize", PICTURES, [14, 3], "bicubic"),
    ("image.resize", BYTES[0], [4, 4], "bilinear", True),
    ("image.resize_with_pad", PICTURES, 5, 9),
    ("image.resize_with_crop_or_pad", PICTURES, 4, 9),
    ("image.pad_to_bounding_box", PICTURES[0], 1, 2, 9, 9),
    ("image.crop_to_bounding_box", PICTURES, 1, 2, 3, 3),
    ("image.central_crop", PICTURES, 0.5),
    ("image.rot90", PICTURES, 3),
    ("image.grayscale_to_rgb", BYTES[..., :1]),
    *[("image.convert_image_dtype", BYTES, dtype) for dtype in (np.float32, np.int16, np.int8)],
    ("image.convert_image_dtype", PICTURES, np.uint8),
    *[(f"image.{name}", PICTURES) for name in IMAGE_OPS.split()],
    *[(f"image.adjust_{name}", PICTURES, 0.3) for name in ADJUSTMENTS.split()],
    ("image.adjust_brightness", BYTES, 0.3),
    ("image.psnr", BYTES, BYTES[::-1], 255),
    ("image.ssim", PICTURES, PICTURES**2, 1.0, 3),
    ("image.extract_patches", IMAGES, [1, 2, 3, 1], [1, 2, 1, 1], [1, 2, 1, 1], "SAME"),
    ("debugging.check_numerics", A, "fine"),
    ("debugging.assert_all_finite", A, "fine"),
]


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


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_op(call):
    name, *args = call

    def run(tf):
        tensors = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        return find(tf, name)(*tensors)

    expected = run(tensorflow)
    assert_same(run(tigon.tf), expected)
    assert_same(tigon.function(run, backend="numpy")(tigon.tf), expected)


def test_no_op_reads_what_tigon_run_and_keras_patch(monkeypatch):
    """Under those patches `shape` has another class, or None for a size, and `numpy` copies."""

    def patched(x):
        raise AssertionError("read `_shape` or `_numpy` instead")

    def run(name, *args):
        tensors = [tigon.tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        floats = [x for x in tensors if tigon.tf.is_tensor(x) and x.dtype.kind == "f"]
        with tigon.GradientTape() as tape:
            tape.watch(floats)
            y = tigon.tf.nest.flatten(find(tigon.tf, name)(*tensors))[0]
        return y, floats and y.dtype.kind == "f" and tape.gradient(y, floats)

    for kind in (ArrayMethods, tigon.Tensor, Symbol):
        monkeypatch.setattr(kind, "shape", property(patched))
        monkeypatch.setattr(kind, "numpy", patched)
    for call in CALLS:
        run(*call)
        tigon.function(functools.partial(run, *call), backend="numpy")()


def public_functions(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_functions(value, f"{name}.")
        elif inspect.isfunction(value):
            yield prefix + name, value


@pytest.mark.parametrize(("name", "ours"), dict(public_functions(tigon.tf)).items())
def test_parameters_are_tensorflows(name, ours):
    """Ours may be fewer, but each has TensorFlow's name and position."""
    theirs = list(inspect.signature(find(tensorflow, name)).parameters.values())
    for position, parameter in enumerate(inspect.signature(ours).parameters.values()):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != "name":
            assert parameter.name == theirs[position].name


def program(f):
    PROGRAMS.append(f)
    return f


PROGRAMS = []


@program
def python_numbers_and_tensors(tf):
    f = tf.function(lambda x, y: tf.add(x + y, x))
    return f(1, 2), f(tf.constant([1, 2]), tf.constant([2, 3])), tf.function(lambda: 1.5)()


@program
def explicit_control_flow(tf):
    @tf.function
    def f(n):
        def step(i, x):
            return i + 1, tf.cond(i % 2 == 0, lambda: x * 2, lambda: x - 1)

        bounded = tf.while_loop(lambda i, x: i < n, step, (0, 1.0), maximum_iterations=3)
        return tf.while_loop(lambda i, x: i < n, step, (0, 1.0)), bounded

    return f(tf.constant(5)), f.python_function(tf.constant(2))


@program
def tensor_arrays(tf):
    @tf.function
    def f(x, n):
        fixed, growing = tf.TensorArray(tf.float32, 4), tf.TensorArray(tf.int32, 0, True)
        for i in tf.range(4):
            fixed = fixed.write(i, x * tf.cast(i, tf.float32))
        for i in tf.range(n):
            growing = growing.write(growing.size(), i * i)
        return fixed.stack(), growing.stack(), growing.size()

    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = f(x, tf.constant(5))
    rows = tf.TensorArray(tf.float32, 3, clear_after_read=False).unstack(A)
    return results, tape.gradient(results[0], x), rows.read(1), rows.concat()


@program
def a_module_that_trains(tf):
    class Dense(tf.Module):
        def __init__(self, size):
            super().__init__()
            self.size, self.w = size, None

        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.ones([x.shape[-1], self.size]) * 0.1, name="w")
                self.b = tf.Variable(tf.zeros(self.size))
            return tf.tanh(x @ self.w + self.b)

    class Model(tf.Module):
        def __init__(self):
            super().__init__()
            self.layers, self.steps = [Dense(3), Dense(1)], tf.Variable(0, trainable=False)

        @tf.function(input_signature=[tf.TensorSpec([None, 4])])
        def train(self, x):
            with tf.GradientTape() as tape, tf.name_scope("loss"):
                loss = tf.reduce_mean(tf.square(self.layers[1](self.layers[0](x)) - 1))
            weights = self.trainable_variables
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
                weight.assign_sub(0.5 * gradient)
            self.steps.assign_add(1)
            return loss

    model = Model()
    losses = [model.train(A[: 1 + step % 3]) for step in range(5)]
    assert (model.name, len(model.submodules)) == ("model", 2)
    return losses, model.variables


@program
def shapes_known_at_run_time(tf):
    @tf.function(input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec(None)])
    def f(x, scale):
        rows = tf.shape(x)[0]
        flat = tf.reshape(x, tf.concat([[1], [-1]], 0))
        return tf.reshape(x, [rows, -1, 1]) * scale, tf.zeros(tf.shape(x)), tf.range(rows), flat

    return f(A, 2.0), f(B[:1], [3.0])


@program
def vectorized_map(tf):
    return tf.vectorized_map(lambda pair: tf.tensordot(pair[0], pair[1], 0), (A, B))


@program
def factorisations(tf):
    s, u, v = tf.linalg.svd(A)
    q, r = tf.linalg.qr(SQUARE)
    values, vectors = tf.linalg.eigh(SQUARE)
    return s, tf.matmul(u * s, v, transpose_b=True), q @ r, values, tf.abs(vectors)


@program
def gradients_at_ties(tf):
    x = tf.constant([0.0, 1.0, 6.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.maximum(x, 1.0) + 10 * tf.clip_by_value(x, 0, 1) + 100 * tf.nn.relu6(x)
    return tape.gradient(y, x)


@program
def gradients_of_segments(tf):
    x, ids = tf.constant([3.0, 1, 3, 2, 3, 5, 0.5, 4, 2]), [1, 0, 1, 1, 1, -1, 3, 3, 1]

    def gradient(reduce):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = reduce(x, ids, 5)
        return y, tf.convert_to_tensor(tape.gradient(y, x))

    reductions = [getattr(tf.math, f"unsorted_segment_{name}") for name in SEGMENTS[2:]]
    return [gradient(f) for f in reductions], tf.function(gradient)(reductions[0])


@program
def hints_and_changed_gradients(tf):
    x, strategy = tf.Variable([0.4, 1.7]), tf.distribute.get_strategy()
    tf.compat.v1.logging.set_verbosity(tf.compat.v1.logging.WARN)
    with strategy.scope(), tf.GradientTape(persistent=True) as tape:
        y = tf.recompute_grad(tf.square)(tf.grad_pass_through(tf.round)(x + 0))
    x.assign_add([1, 1], name="add")
    return (
        tape.jacobian(y, x, experimental_use_pfor=False),
        strategy.reduce("mean", strategy.run(lambda z: x * z, (2.0,)), 0),
        tf.TensorArray(tf.float32, 3).scatter([2, 0, 1], A).stack(),
    )


@program
def choices(tf):
    def choose(n):
        pairs = [(n > 2, lambda: n * 10), (n > 0, lambda: n * 100)]
        return tf.case(pairs, lambda: -n), tf.switch_case(n, [lambda: n + 5, lambda: n + 7])

    return [f(tf.constant(n)) for f in (choose, tf.function(choose)) for n in (-1, 0, 1, 3)]


@program
def keyword_arguments(tf):
    return [
        tf.linalg.diag(A, k=-1),
        tf.linalg.diag_part(A, k=1),
        tf.linalg.matrix_transpose(WAVES, conjugate=True),
        tf.linspace([0.0, 1.0], [1.0, 3.0], 3, axis=1),
        tf.map_fn(
            lambda x: [tf.size(x[0]), x[1] * 2], (A, B), fn_output_signature=[tf.int32, tf.float32]
        ),
        tf.constant_initializer(2)([2], tf.float32),
        [make()([2]) for make in (tf.zeros_initializer, tf.ones_initializer)],
    ]


@program
def calls_into_python(tf):
    @tf.function
    def f(x):
        median = tf.numpy_function(np.median, [x], tf.float32)
        return tf.py_function(
            lambda x, y: (x.numpy() + y, int(y)), [x, median], [tf.float32, tf.int32]
        )

    return f(A * 9), f(B)


@program
def shapes_and_nests(tf):
    shape, nest = tf.TensorShape([None, 3, 2]), {"b": (1, [2]), "a": 3}
    facts = [
        shape[1:].concatenate([4]).as_list() == [3, 2, 4] and shape[1:] == [3, 2],
        (shape.rank, shape.num_elements(), shape[1:].num_elements()) == (3, None, 6),
        shape.is_compatible_with([5, 3, None]) and not shape.is_compatible_with([5, 3]),
        tf.TensorShape(None).rank is None and str(shape) == "(None, 3, 2)",
        tf.nest.flatten(nest) == [3, 1, 2],
        tf.nest.map_structure(lambda x, y: x + y, nest, nest) == {"b": (2, [4]), "a": 6},
        tf.as_dtype("int64") == tf.int64 and not tf.config.list_physical_devices("GPU"),
    ]
    assert all(facts)
    return tf.constant(facts)


@pytest.mark.parametrize("run", PROGRAMS)
def test_program(run):
    assert_same(run(tigon.tf), run(tensorflow))


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_errors_and_random_numbers(tf):
    for failing in (lambda: tf.gather([1, 2], -1), lambda: tf.add([1, 2], [1, 2, 3])):
        with pytest.raises(tf.errors.InvalidArgumentError):
            failing()
    with pytest.raises(TypeError):
        tf.constant(1.5, tf.int32)
    with pytest.raises(TypeError):
        tf.function(lambda: 0, no_such_option=True)

    def draws():
        tf.random.set_seed(5)
        return [
            tf.random.uniform([4000], 2, 4, seed=1).numpy(),
            tf.random.normal([4000], 3, 0.5).numpy(),
            tf.random.truncated_normal([4000], 3, 0.5).numpy(),
            tf.random.uniform([4000], 1, 6, tf.int32).numpy(),
            tf.random.categorical(tf.math.log([[0.0, 0.0, 0.5, 0.0, 0.5]]), 4000).numpy(),
            tf.nn.dropout(tf.fill([40000], 3.0), 0.25).numpy(),
            tf.random.shuffle(tf.range(7)).numpy(),
        ]

    first = draws()
    assert [x.dtype.name for x in first] == [*["float32"] * 3, "int32", "int64", "float32", "int32"]
    np.testing.assert_allclose([x.mean() for x in first], 3, atol=0.1)
    np.testing.assert_allclose([x.std() for x in first[:3]], [0.577, 0.5, 0.44], atol=0.03)
    np.testing.assert_equal(first, draws())


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_more_random_numbers(tf):
    tf.random.set_seed(1)
    generator, pixels = tf.random.Generator.from_seed(1), np.arange(4.0).reshape(2, 2, 1)
    means = [
        tf.random.gamma([4000], [6.0], 2.0),
        tf.random.poisson([4000], 3.0),
        tf.random.stateless_normal([4000], tf.random.split([1, 2], 3)[2], 3),
        tf.random.stateless_normal([4000], [1, 2], 3),
        tf.random.stateless_uniform([4000], [1, 2], 2, 4),
        tf.random.stateless_truncated_normal([4000], [1, 2], 3),
        tf.random.stateless_categorical([[-99, -99, 0, -99, 0.0]], 4000, [1, 2]),
        generator.normal([4000], 3),
        generator.split(2)[1].uniform([4000], 2, 4),
        tf.random_normal_initializer(3)([4000]),
        tf.random_uniform_initializer(2, 4)([4000]),
        tf.image.random_flip_left_right(np.tile(pixels * 6, (4000, 1, 1, 1)))[:, 0, 0] / 1,
        tf.image.random_flip_up_down(np.tile(pixels * 3, (4000, 1, 1, 1)))[:, 0, 0],
    ]
    np.testing.assert_allclose([np.mean(x) for x in means], 3, atol=0.2)
    assert not np.array_equal(generator.normal([3]), generator.normal([3]))
    assert np.array_equal(*[tf.random.stateless_normal([3], [4, 5]) for _ in range(2)])
    assert {int(tf.image.random_crop(pixels, [1, 1, 1])[0, 0, 0]) for _ in range(60)} == {
        0,
        1,
        2,
        3,
    }
    assert np.ptp(tf.nn.dropout(tf.ones([50, 3]), 0.5, [50, 1]), 1).max() == 0
    shifted = [tf.image.random_brightness(pixels, 0.5)[0, 0, 0].numpy() for _ in range(60)]
    assert -0.5 <= min(shifted) < -0.3 < 0.3 < max(shifted) <= 0.5
    for name in ("contrast", "saturation"):
        drawn = getattr(tf.image, f"random_{name}")(PICTURES, 0.5, 0.5001)
        np.testing.assert_allclose(
            drawn, getattr(tf.image, f"adjust_{name}")(PICTURES, 0.5), atol=1e-3
        )
    np.testing.assert_allclose(tf.image.random_hue(PICTURES, 1e-5), PICTURES, atol=1e-3)


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_assertions(tf):
    holding = {"equal": (1, 1), "less": (1, 2), "less_equal": (1, 2), "near": (1.0, 1.0)}
    holding |= {"greater": (1, 0), "greater_equal": (1, 0), "positive": (1,), "negative": (-1,)}
    holding |= {"non_negative": (1,), "non_positive": (-1,)}
    for name, (x, *more) in holding.items():
        check = getattr(tf.debugging, f"assert_{name}")
        check(x, *more)
        with pytest.raises(tf.errors.InvalidArgumentError, match="my text"):
            check(x * (3 if name.startswith("less") else -3), *more, message="my text")
    with pytest.raises(tf.errors.InvalidArgumentError, match="my text"):
        tf.function(lambda x: [tf.Assert(x > 0, ["my text"]), x][1])(tf.constant(0))
    with pytest.raises(ValueError):
        tf.debugging.assert_rank(tf.ones([2]), 2)


@pytest.mark.parametrize("unique", [True, False])
def test_candidates_come_as_often_as_tensorflows(unique):
    def means(tf):
        tf.random.set_seed(0)
        sample = tf.random.log_uniform_candidate_sampler
        draws = [sample([[0, 5]], 2, 4, unique, 6) for _ in range(400)]
        counts = [np.bincount(draw.sampled_candidates, minlength=6) for draw in draws]
        assert (np.max(counts) == 1) == unique
        return [*np.mean(counts, 0), *np.mean([draw.true_expected_count[0] for draw in draws], 0)]

    np.testing.assert_allclose(means(tigon.tf), means(tensorflow), 0.1, 0.08)


def test_what_would_differ_in_silence_raises():
    tf = tigon.tf
    with pytest.raises(ValueError, match="one shape"):
        tf.TensorArray(tf.float32, 2).write(0, A[0]).write(1, A[0, :1])
    (array := tf.TensorArray(tf.float32, 2)).write(0, 1.0)
    with pytest.raises(RuntimeError, match="keep the result"):
        array.stack()
    with pytest.raises(ValueError, match="each channel"):
        tf.nn.bias_add(A, A[0, :1])
    with pytest.raises(ValueError, match="output_shape"):
        tf.nn.conv2d_transpose(IMAGES, FILTERS[..., :3], [1, 7, 6, 3], 1)
    with pytest.raises(ValueError, match="needs a rank"):
        tf.function(tf.sin).get_concrete_function(tf.TensorSpec(None))
    with pytest.raises(NotImplementedError, match="one replica"):
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with pytest.raises(AttributeError, match=r"tf\.compat\.v1\.Session"):
        tf.compat.v1.Session()


def test_the_manual_lists_every_name():
    manual = Path(__file__).parents[2].joinpath("docs", "tensorflow.md").read_text()
    rows = dict(re.findall(r"^\| `(tf[\w.]*)` \| (.*?) \|", manual, re.MULTILINE))
    modules = {f"tf.{name}": getattr(tigon.tf, name) for name in tigon.tf.__all__}
    modules = {name: value for name, value in modules.items() if inspect.ismodule(value)}
    for name, module in {"tf": tigon.tf, **modules}.items():
        expected = {member for member in module.__all__ if f"{name}.{member}" not in modules}
        assert set(re.findall(r"`(\w+)`", rows[name])) == expected, name


def test_what_is_missing_is_named():
    with pytest.raises(AttributeError, match=r"does not have `tf\.strings`"):
        tigon.tf.strings  # noqa: B018
    with pytest.raises(TypeError, match="binary_output"):
        tigon.tf.math.bincount([1], binary_output=True)
    with pytest.raises(ValueError, match="spatial axes alone"):
        tigon.tf.nn.conv2d(IMAGES, FILTERS, 1, [[1, 0], [0, 0], [0, 0], [0, 0]])


def test_a_float_argument_is_cast_to_its_spec():
    f = tigon.tf.function(lambda x: x, [tigon.tf.TensorSpec([None])], jit_compile=True)
    assert f(tigon.tf.constant(np.ones(2))).dtype == np.float32
    with pytest.raises(TypeError, match="expected float32"):
        f(tigon.tf.constant([1, 2]))
