"""At least one call of each op of `tigon.tf`."""

import numpy as np
from tf.samples import (
    BYTES,
    CANDIDATES,
    CUBE,
    FILTERS,
    IDS,
    IMAGES,
    INTS,
    PAIRS,
    PICTURES,
    SERIES,
    SQUARE,
    VOLUMES,
    WAVES,
    A,
    B,
    find,
)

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

COMPARISONS = "equal greater greater_equal less less_equal near"
SIGNS = "negative non_negative non_positive positive"

MIXED_LISTS = [
    [0.5, np.int64(1)],
    [np.int64(1), 0.5],
    [np.int8(1), 300],
    [np.int64(1), np.int64(2)],
    [np.int64(2**40), 1],
    [np.float64(1), np.float32(2)],
    [np.float32(1), np.float64(2)],
    [np.True_, False],
    [1j, np.float32(2)],
    [np.array([1, 2]), [0.5, 1]],
    [np.uint8([1, 2]), np.uint8([3, 4])],
]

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
    *[(f"bitwise.{side}_shift", INTS, n) for side in ("left", "right") for n in (2, INTS * 9)],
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
    ("image.resize", PICTURES, [5, 11], "bicubic"),
    *[(f"reduce_{name}", B[:0], 0) for name in ("max", "min", "logsumexp")],
    *[(f"reduce_{name}", INTS[:0], 0) for name in ("max", "mean")],
    ("reduce_mean", np.array([2**53 + 1] * 2)),
    ("range", 0.1, 0.4, 0.1),
    ("range", np.array(0.1, np.float32), np.array(0.4, np.float32), 0.1),
    ("math.floordiv", [1.0, -1.0], 0.1),
    ("nn.max_pool1d", SERIES.reshape(1, 42, 3), 12, 5, "SAME"),
    *[(name, value) for name in ("constant", "stack") for value in MIXED_LISTS],
    ("image.resize", BYTES[0], [4, 4], "bilinear", True),
    ("image.resize_with_pad", PICTURES, 5, 9),
    ("image.crop_and_resize", PICTURES, [[0.1, 0.2, 0.8, 1.3], [1, 1, 0, 0.3]], [1, 0], [3, 4]),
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
    *[(f"debugging.assert_{name}", A, B) for name in COMPARISONS.split()],
    *[(f"debugging.assert_{name}", A) for name in SIGNS.split()],
    *[("debugging.assert_rank", A, rank) for rank in (1, 2)],
    *[("debugging.Assert", holds, ["text"]) for holds in (True, False)],
    *[(name, SQUARE) for name in ("linalg.eigh", "linalg.qr")],
    ("linalg.svd", A),
    *[(name, B) for name in ("cond", "case", "switch_case", "while_loop", "function")],
    *[(name, B) for name in ("custom_gradient", "grad_pass_through", "recompute_grad")],
    *[(name, B) for name in ("py_function", "numpy_function")],
    ("vectorized_map", lambda x: x * x[0], B),
    ("map_fn", lambda x: x * x, B[:0, 0]),
    # Random ops, with parameters that leave no choice. `test_random.py` has their distributions.
    ("nn.dropout", B, 0.0),
    *[(f"random.{name}", [3, 4], B, 0.0) for name in ("normal", "truncated_normal")],
    *[(f"random.stateless_{x}", [3, 4], [1, 2], B, 0.0) for x in ("normal", "truncated_normal")],
    *[(f"random.{name}", B) for name in ("uniform", "stateless_uniform")],
    ("random.categorical", [[-99.0, 0.0]], 3),
    ("random.stateless_categorical", [[-99.0, 0.0]], 3, [1, 2]),
    ("random.poisson", [2], [0.0]),
    ("random.shuffle", B[:1]),
    ("image.random_crop", PICTURES, PICTURES.shape),
    ("image.random_flip_left_right", PICTURES[:, :, :1]),
    ("image.random_flip_up_down", PICTURES[:, :1]),
    ("image.random_brightness", PICTURES, 0.0),
    ("image.random_hue", PICTURES, 0.0),
    *[(f"image.random_{name}", PICTURES, 0.5, 0.5 + 1e-7) for name in ("contrast", "saturation")],
    ("image.stateless_random_crop", PICTURES, PICTURES.shape, [1, 2]),
    ("image.stateless_random_flip_left_right", PICTURES[:, :, :1], [1, 2]),
    ("image.stateless_random_flip_up_down", PICTURES[:, :1], [1, 2]),
    *[(f"image.stateless_random_{name}", PICTURES, 0.0, [1, 2]) for name in ("brightness", "hue")],
    *[
        (f"image.stateless_random_{name}", PICTURES, 0.5, 0.5 + 1e-7, [1, 2])
        for name in ("contrast", "saturation")
    ],
    ("debugging.check_numerics", A, "fine"),
    ("debugging.assert_all_finite", A, "fine"),
]


def has_raised(tf, check, *args):
    """An error that refuses the operands' dtype is passed on."""
    try:
        check(*args)
    except (tf.errors.InvalidArgumentError, ValueError) as error:
        if "attr" in str(error):
            raise
        return tf.constant(True)
    return tf.constant(False)


def factors_multiplied(tf, factorise, x):
    """The signs of the vectors are arbitrary, and cancel."""
    first, *rest = factorise(x)
    if first.ndim == x.ndim:
        return tf.matmul(first, rest[0])
    return tf.matmul(rest[0] * tf.cast(first, x.dtype), rest[-1], adjoint_b=True), first


def signed_branches(tf, x):
    return tf.reduce_sum(tf.sign(x)) > 0, lambda: x * x, lambda: x + x


def with_rule(x):
    return x * x, lambda upstream: upstream * x + upstream


# For an op that takes a function, or whose result is no tensor: how it is called on tensors.
DRIVERS = {
    **{name: has_raised for name, *_ in CALLS if name.lower().startswith("debugging.assert")},
    "debugging.assert_all_finite": lambda tf, op, *args: op(*args),
    **dict.fromkeys(("linalg.eigh", "linalg.qr"), factors_multiplied),
    "linalg.svd": lambda tf, op, x, *more: op(x, *more) if more else factors_multiplied(tf, op, x),
    "searchsorted": lambda tf, op, x, *more: op(tf.sort(x), *more),
    "cond": lambda tf, op, x: op(*signed_branches(tf, x)),
    "case": lambda tf, op, x: op([signed_branches(tf, x)[:2]], lambda: x),
    "switch_case": lambda tf, op, x: op(tf.rank(x), [lambda: x, lambda: x * x]),
    "while_loop": lambda tf, op, x: op(lambda n, y: n < 2, lambda n, y: (n + 1, y * x), (0, x))[1],
    "custom_gradient": lambda tf, op, x: op(with_rule)(x),
    **dict.fromkeys(
        ("function", "grad_pass_through", "recompute_grad"), lambda tf, op, x: op(tf.square)(x)
    ),
    **dict.fromkeys(
        ("py_function", "numpy_function"), lambda tf, op, x: op(lambda y: y * y, [x], x.dtype)
    ),
    "random.uniform": lambda tf, op, x: op([3, 4], x, x, x.dtype),
    "random.stateless_uniform": lambda tf, op, x: op([3, 4], [1, 2], x, x, x.dtype),
}


def run_op(tf, name, *args):
    op = find(tf, name)
    return DRIVERS[name](tf, op, *args) if name in DRIVERS else op(*args)
