"""A TensorFlow program that pickles what Keras computes. The tests run it on both back ends."""

import importlib
import os
import pickle
import sys
import traceback
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers, losses, ops

ON_TIGON = keras.backend.backend() == "tigon"
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


A = rng.uniform(0.1, 0.9, (3, 4)).astype(np.float32)
B, CUBE, VECTOR, IMAGES = normal(3, 4), normal(2, 3, 4), normal(6), normal(2, 7, 6, 3)
SQUARE, PICTURES = A @ A.T + np.eye(3, dtype=np.float32), abs(IMAGES) / 4
SERIES, HEADS, SIGNAL = normal(2, 5, 3), normal(2, 5, 4, 3), normal(2, 40)
INTS, IDS = np.array([[7, -8, 3], [12, 5, -1]], np.int32), np.array([0, 2, 2], np.int32)
TOKENS = np.array([[3, 1, 4, 0, 0], [2, 0, 5, 1, 0]], np.int32)
CORNERS = np.array([[[0, 0], [0, 5], [5, 0], [5, 5]]] * 2, np.float32)
SHEAR = np.array([[0.9, 0.2, 0.3, -0.1, 1.1, -1.2, 0, 0]] * 2, np.float32)

OPTIMIZERS = "Adadelta Adafactor Adagrad Adam Adamax Ftrl Lamb Lion Nadam RMSprop"
UNARY = """abs absolute arccos arcsin arcsinh arctan arctanh ceil conj copy cos cosh exp expm1 floor
imag isfinite isinf isnan isneginf isposinf isreal log log10 log1p log2 logical_not negative real
reciprocal sign signbit sin sinc sinh sqrt square tan tanh trunc round nan_to_num i0 ravel
transpose flip cumsum cumprod sort argsort diff diag diagonal trace tril triu zeros_like ones_like
rot90 count_nonzero nonzero median average trapezoid erf erfc erfinv rsqrt logsumexp exp2 cbrt"""
ACTIVATIONS = """relu relu6 sigmoid log_sigmoid hard_sigmoid sparse_sigmoid silu hard_silu selu
hard_tanh tanh_shrink softplus sparse_plus softsign leaky_relu elu celu gelu glu soft_shrink
hard_shrink softmax log_softmax sparsemax squareplus"""
BINARY = """add arctan2 copysign divide divide_no_nan equal floor_divide greater greater_equal
heaviside hypot less less_equal logaddexp logaddexp2 maximum minimum mod multiply not_equal power
subtract logical_and logical_or logical_xor isclose append inner vdot outer kron cdist"""
REDUCTIONS = "all any max min mean std var sum prod ptp median"

# Each entry is a name under `keras.ops`, and the arguments of one call.
CALLS = [
    *[(name, A) for name in UNARY.split()],
    *[(name, B * 3) for name in ACTIVATIONS.split()],
    *[(name, A, B) for name in BINARY.split()],
    *[(name, CUBE, *more) for name in REDUCTIONS.split() for more in ([], [(0, 2), True])],
    *[(name, INTS, 1) for name in ("sum", "mean", "prod", "cumsum", "argmax", "argmin", "var")],
    *[(name, INTS, 3) for name in ("add", "divide", "mod", "floor_divide", "power", "maximum")],
    *[(name, INTS, INTS[0]) for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "lcm")],
    *[(name, [A, B]) for name in ("concatenate", "stack", "hstack", "vstack", "column_stack")],
    *[(name, SQUARE) for name in ("det", "inv", "cholesky", "logdet", "slogdet", "linalg.pinv")],
    *[("add", INTS, other) for other in (1.5, A[:2, :3], np.int64(2))],
    *[("quantile", CUBE, [0.3, 0.5], 1, how) for how in ("linear", "lower", "nearest", "midpoint")],
    *[
        ("norm", CUBE, *more)
        for more in ([None, (0, 2)], [1, 1], ["nuc", (1, 2), True], [np.inf, -1])
    ],
    *[(f"segment_{name}", A, IDS, 4) for name in ("sum", "max", "min", "prod")],
    *[("scatter_update", A, [[0, 1], [0, 1]], [3.0, 0.5], how) for how in ("add", "max", "mul")],
    *[("pad", A, [(1, 0), (2, 1)], mode) for mode in ("constant", "reflect", "symmetric")],
    *[("arange", *bounds) for bounds in ([4], [1, 9, 3], [0, 1, 0.25])],
    *[(name, (2, 3)) for name in ("zeros", "ones")],
    *[(name, 5) for name in ("eye", "identity", "tri", "bartlett")],
    *[(name, (A, B)) for name in ("fft", "fft2", "ifft2", "irfft")],
    ("sum", A > 0.5),
    ("multiply", A.astype(np.float64), 0.1),
    ("left_shift", INTS, 2),
    ("ldexp", A[:2, :3], INTS),
    ("max", A, 1, True, 0.8),
    ("round", B * 100, -1),
    ("round", B, 2),
    ("clip", B, -0.5, 0.5),
    ("where", B > 0, A, 0),
    ("select", [B > 1, B > 0], [A, B], 7.0),
    ("full", (2,), 3.0),
    ("linspace", 0, 1, 5),
    ("logspace", 0, 1, 5),
    ("vander", VECTOR, 3),
    ("meshgrid", VECTOR, A[0]),
    ("reshape", CUBE, (-1, 2)),
    ("swapaxes", CUBE, 0, 2),
    ("moveaxis", CUBE, 0, -1),
    ("roll", A, 1, 1),
    ("tile", A, (2, 1)),
    ("repeat", A, 2, 1),
    ("split", CUBE, [1, 3], -1),
    ("unstack", CUBE, None, 1),
    ("take", CUBE, [[-1, 0]], 2),
    ("take_along_axis", A, IDS[:, None], 1),
    ("diag", VECTOR, -1),
    ("digitize", VECTOR, np.float32([-1, 0, 1])),
    ("searchsorted", np.sort(VECTOR), A[0]),
    ("isin", INTS, IDS + 3),
    ("unravel_index", IDS + 5, (3, 4)),
    ("unique", IDS, True, False, True, True),
    ("bincount", TOKENS),
    ("bincount", IDS, A[:, 0], 5),
    ("average", A, 1, B[0] + 3),
    ("percentile", A, 30),
    ("matmul", CUBE, A.T),
    ("dot", CUBE, A.T),
    ("tensordot", CUBE, A, 2),
    ("einsum", "...j,kj->...k", CUBE, A),
    ("cross", A[:, :3], B[:, :3]),
    ("slice", CUBE, (0, 1, 1), (1, 2, 2)),
    ("slice_update", CUBE, (1, 0, 2), CUBE[:1, :2, :2]),
    ("scatter", [[0], [0], [2]], A, (4, 4)),
    ("top_k", B, 2),
    ("in_top_k", IDS, B, 2),
    ("rfft", SIGNAL, 16),
    ("extract_sequences", SIGNAL, 8, 3),
    ("stft", SIGNAL, 8, 4, 12),
    ("istft", (normal(2, 6, 5), normal(2, 6, 5)), 8, 2, 8),
    ("solve", SQUARE, A),
    ("solve_triangular", SQUARE, A[:, 0], True),
    ("lstsq", A.T, B.T),
    ("svd", A, False, False),
    ("one_hot", IDS, 4),
    ("multi_hot", TOKENS, 6),
    ("moments", CUBE, [0, 1]),
    ("threshold", B, 0.2, -1.0),
    ("psnr", A, B, 1.0),
    *[("binary_crossentropy", A, x, logits) for x, logits in ((B, True), (A[::-1], False))],
    *[("categorical_crossentropy", A, x, logits) for x, logits in ((B, True), (A[::-1], False))],
    *[("sparse_categorical_crossentropy", IDS, x, logits) for x, logits in ((B, True), (A, False))],
    ("dot_product_attention", HEADS, HEADS[::-1], HEADS * 2, None, None, None, True),
    ("ctc_loss", TOKENS[:, :3] % 3 + 1, normal(2, 7, 4), np.int32([3, 2]), np.int32([7, 5])),
    ("unfold", IMAGES, 2, 1, 1, 2),
    ("space_to_depth", IMAGES[:, :6], 2),
    ("depth_to_space", normal(1, 8, 2, 3), 2, "channels_first"),
    ("space_to_depth", normal(1, 3, 4, 2), 2, "channels_first"),
    *[(f"adaptive_{kind}_pool", IMAGES[:, :6], (3, 2)) for kind in ("max", "average")],
    *[(f"image.{name}", PICTURES) for name in ("rgb_to_grayscale", "rgb_to_hsv", "gaussian_blur")],
    ("image.hsv_to_rgb", PICTURES[0]),
    *[
        ("image.resize", IMAGES, (4, 9), "bilinear", True, *fit)
        for fit in ([], [True], [False, True])
    ],
    *[
        ("image.affine_transform", IMAGES, SHEAR, "bilinear", mode)
        for mode in ("constant", "nearest")
    ],
    ("image.affine_transform", IMAGES, SHEAR, "nearest", "reflect"),
    ("image.perspective_transform", IMAGES, CORNERS, CORNERS * 0.8 + 0.4),
    *[("image.map_coordinates", A, B[:2] * 3, 1, mode) for mode in ("mirror", "reflect", "wrap")],
    (
        "image.scale_and_translate",
        A,
        (5, 3),
        np.float32([1.5, 0.8]),
        np.float32([1, 0]),
        (0, 1),
        "cubic",
    ),
    ("scan", lambda total, x: (total + x, total * x), VECTOR[0], VECTOR, None, True),
    ("associative_scan", lambda x, y: x * y, A, True, 1),
    ("map", lambda x: x * x, A),
    ("vectorized_map", lambda x: x[0] * x[1], (A, B)),
    ("fori_loop", 0, 4, lambda n, x: x * 2 + ops.cast(n, "float32"), A),
    ("while_loop", lambda x: ops.sum(x) < 99, lambda x: x * 2, A),
    ("switch", 1, [ops.sin, ops.cos], A),
]


def masked(*stack):
    return keras.Sequential([layers.Embedding(6, 3, mask_zero=True), *stack])


LAYERS = {
    "dense": (lambda: layers.Dense(5, "tanh"), CUBE),
    "einsum dense": (lambda: layers.EinsumDense("abc,cd->abd", (3, 2), bias_axes="d"), CUBE),
    "conv 1": (lambda: layers.Conv1D(2, 2, padding="causal", dilation_rate=2), SERIES),
    "conv 2": (lambda: layers.Conv2D(4, 3, 2, "same", activation="relu"), IMAGES),
    "conv 3": (lambda: layers.Conv3D(2, 2), IMAGES[None]),
    "depthwise": (lambda: layers.DepthwiseConv2D(2, depth_multiplier=2), IMAGES),
    "separable": (lambda: layers.SeparableConv2D(2, 3, padding="same"), IMAGES),
    "transposed same": (lambda: layers.Conv2DTranspose(2, 5, 2, "same"), IMAGES),
    "transposed valid": (lambda: layers.Conv2DTranspose(2, (2, 3), (3, 2)), IMAGES),
    "transposed padded": (lambda: layers.Conv1DTranspose(2, 3, 2, "same", 0), SERIES),
    "max pool": (lambda: layers.MaxPooling2D(3, 2, "same"), IMAGES),
    "average pool": (lambda: layers.AveragePooling1D(2, padding="same"), SERIES),
    "global pool": (lambda: layers.GlobalMaxPooling2D(), IMAGES),
    "upsampling": (lambda: layers.UpSampling2D(2, interpolation="bilinear"), IMAGES),
    "batch norm": (lambda: layers.BatchNormalization(), IMAGES),
    "layer norm": (lambda: layers.LayerNormalization(), CUBE),
    "group norm": (lambda: layers.GroupNormalization(2), CUBE),
    "embedding": (lambda: layers.Embedding(6, 3), TOKENS),
    "lstm": (lambda: layers.LSTM(4, return_sequences=True, return_state=True), SERIES),
    "lstm backwards": (lambda: layers.LSTM(2, go_backwards=True, stateful=True), SERIES),
    "lstm masked": (
        lambda: masked(layers.LSTM(2, return_sequences=True), layers.Flatten()),
        TOKENS,
    ),
    "gru": (lambda: layers.GRU(4, return_sequences=True), SERIES),
    "gru reset before": (lambda: layers.GRU(2, reset_after=False), SERIES),
    "gru both ways masked": (lambda: masked(layers.Bidirectional(layers.GRU(2))), TOKENS),
    "simple rnn": (lambda: layers.SimpleRNN(2, unroll=True), SERIES),
    "time distributed": (lambda: layers.TimeDistributed(layers.Dense(2)), SERIES),
    "attention": (lambda: layers.Attention(use_scale=True), [SERIES, SERIES[::-1]]),
    "multi-head": (lambda: layers.MultiHeadAttention(2, 3), SERIES, SERIES[:, :4]),
}

NATIVE = layers.Conv2DTranspose, layers.MaxPooling2D, layers.BatchNormalization, layers.Embedding


def plain(value):
    return [np.asarray(ops.convert_to_numpy(leaf)) for leaf in keras.tree.flatten(value)]


def also_staged(f, is_native=False):
    """What `f` gives; on Tigon, only if it gives that staged too."""
    eager = plain(f())
    if ON_TIGON:
        backend = "native" if is_native or os.environ.get("TIGON_EXHAUSTIVE") else "numpy"
        staged = importlib.import_module("tigon").function(f, backend=backend)
        for pair in zip(plain(staged()), eager, strict=True):
            np.testing.assert_allclose(*pair, 1e-4, 1e-5, strict=True)
        assert staged.trace_count == 1
    return eager


def op_result(name, *args):
    function = ops
    for part in name.split("."):
        function = getattr(function, part)
    args = keras.tree.map_structure(
        lambda x: tf.constant(x) if isinstance(x, np.ndarray) else x, args
    )
    if name == "image.scale_and_translate":  # Its scale and translation must be known.
        return plain(function(*args))
    return also_staged(lambda: function(*args))


def with_known_weights(layer):
    generator = np.random.default_rng(1)
    layer.set_weights(
        [
            generator.uniform(0.1, 0.7, w.shape) * (-1) ** n if w.trainable else w.numpy()
            for n, w in enumerate(layer.weights)
        ]
    )
    return layer


def layer_result(make, *inputs):
    """Its outputs in training, the gradients of weights and inputs, and its state afterwards."""
    layer, inputs = make(), keras.tree.map_structure(tf.constant, inputs)
    layer(*inputs)
    start = with_known_weights(layer).get_weights()
    floats = [x for x in keras.tree.flatten(inputs) if x.dtype == tf.float32]

    def run():
        for weight, value in zip(layer.weights, start, strict=True):
            weight.assign(value)
        getattr(layer, "reset_state", lambda: None)()
        with tf.GradientTape() as tape:
            tape.watch(floats)
            outputs = keras.tree.flatten(layer(*inputs, training=True))
            loss = sum(tf.reduce_sum(tf.sin(y)) for y in outputs)
        gradients = tape.gradient(loss, [*layer.trainable_weights, *floats])
        return outputs, list(map(tf.convert_to_tensor, gradients)), [w + 0 for w in layer.weights]

    return also_staged(run, isinstance(layer, NATIVE))


def classifier():
    inputs = keras.Input((None, 3))
    hidden = layers.Conv1D(4, 2, kernel_regularizer="l2", activity_regularizer="l1")(inputs)
    hidden = layers.GlobalAveragePooling1D()(layers.BatchNormalization()(ops.tanh(hidden)))
    softmax = tf.nn.softmax if ON_TIGON else "softmax"  # TensorFlow's own cannot be loaded.
    return with_known_weights(keras.Model(inputs, layers.Dense(3, softmax)(hidden)))


X, Y = normal(24, 5, 3), np.arange(24) % 3


def fit_result():
    model = classifier()
    rate = keras.optimizers.schedules.CosineDecay(0.05, 10)
    model.compile(
        keras.optimizers.AdamW(rate, clipnorm=1),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(8)
    options = {"validation_data": (X[:8], Y[:8]), "class_weight": {0: 2.0, 1: 1.0, 2: 0.5}}
    history = model.fit(data, epochs=2, verbose=0, shuffle=False, **options).history
    model.save(f"{sys.argv[1]}.keras")
    tf.train.Checkpoint(model=model, optimizer=model.optimizer).write(sys.argv[1])
    results = history, model.evaluate(X, Y, 8, verbose=0), model.predict(X, 8, verbose=0)
    return [np.float32(x) for x in keras.tree.flatten(results)] + plain(model.weights)


def loaded_result():
    """TensorFlow loads what Tigon has saved, and the reverse. Each goes on training."""
    model = keras.models.load_model(f"{sys.argv[2]}.keras")
    model.run_eagerly = True
    logs = [np.float32(model.train_on_batch(X, Y)) for _ in range(2)]
    return logs + plain([model.weights, model.optimizer.variables[1:]])


def restored_result():
    """Each restores the other's checkpoint, and builds its optimiser only afterwards."""
    model = classifier()
    optimizer = keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(0.05, 10))
    tf.train.Checkpoint(model=model, optimizer=optimizer).read(sys.argv[2]).expect_partial()
    optimizer.build(model.trainable_weights)
    return [np.float32(int(optimizer.iterations)), *plain([model.weights, optimizer.variables[1:]])]


def exported_result(name):
    """Each back end exports a model, and loads the other's."""
    if name == "convolution":
        parts, x = [layers.Conv2D(2, 3, 2, "same"), layers.BatchNormalization()], PICTURES
        parts += [layers.DepthwiseConv2D(2, activation="relu"), layers.MaxPool2D(padding="same")]
    else:
        parts, x = [layers.LSTM(2, dropout=0.5)], PICTURES[:, :, 0]
    model = keras.Sequential([keras.Input(x.shape[1:]), *parts, layers.Flatten(), layers.Dense(2)])
    with_known_weights(model).export(f"{sys.argv[1]}-{name}", verbose=False)

    def run():
        loaded = tf.saved_model.load(f"{sys.argv[2]}-{name}")
        with tf.GradientTape() as tape:
            y = loaded.serve(tf.constant(x, tf.float32))
        gradients = tape.gradient(y, list(loaded.trainable_variables))
        return plain(
            [y, gradients, loaded.signatures["serving_default"](tf.constant(x, tf.float32))]
        )

    return run


def saturated_result(activation, loss, targets):
    """Probabilities that round to 0 and 1 still give a loss and a gradient."""
    layer = layers.Dense(3, activation)
    layer.build((None, 4))
    with_known_weights(layer)

    def run():
        with tf.GradientTape() as tape:
            value = loss(targets, layer(B * 500))
        return value, tape.gradient(value, layer.weights), layer.kernel.shape == [4, 3]

    return also_staged(run)


def deleted_mask_result():
    embedding = with_known_weights(keras.Sequential([keras.Input([5]), *masked().layers]))

    def run():
        mask = (y := embedding(TOKENS))._keras_mask
        del y._keras_mask
        return mask, layers.GlobalAveragePooling1D()(y)

    return also_staged(run)


def datasets_result():
    folder = Path(f"{sys.argv[1]}-images")
    for number, picture in enumerate([*PICTURES, *PICTURES[:, ::-1]]):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        keras.utils.save_img(folder / "ab"[number % 2] / f"{number}.png", picture)
    options = {"image_size": (4, 5), "batch_size": 3, "shuffle": False, "verbose": False}
    found = [
        keras.utils.image_dataset_from_directory(folder, label_mode=mode, **options, **fit)
        for mode, fit in [
            ("int", {}),
            ("categorical", {"pad_to_aspect_ratio": True}),
            (None, {"crop_to_aspect_ratio": True}),
        ]
    ]
    found += keras.utils.split_dataset(tf.data.Dataset.from_tensor_slices((X, Y)).batch(5), 0.75)
    return plain([list(dataset) for dataset in found])


def optimizer_result(name):
    weight = keras.Variable(B)
    optimizer = keras.optimizers.get(
        {"class_name": name, "config": {"gradient_accumulation_steps": 2}}
    )
    for _ in range(4):
        optimizer.apply([tf.sin(weight) + A], [weight])
    return plain(weight)


def embedding_result(name, options):
    """A row that is looked up twice has its two gradients squared and clipped apart."""
    model = keras.Sequential([keras.Input([5], dtype="int32"), layers.Embedding(6, 3)])
    with_known_weights(model)
    model.compile(getattr(keras.optimizers, name)(0.1, **options), "mse")
    for _ in range(2):
        with tf.GradientTape() as tape:
            loss = tf.square(model(TOKENS) - SERIES)
        model.optimizer.apply(tape.gradient(loss, model.weights), model.weights)
    if options:
        model.train_on_batch(TOKENS, SERIES)
    return plain(model.weights)


def tensors_result():
    """Shuffling changes nothing in one batch. The loop over time has an open length."""
    model = with_known_weights(keras.Sequential([keras.Input([None, 3]), layers.GRU(1)]))
    model.compile("sgd", "mse")
    model.fit(tf.constant(SERIES), tf.constant(VECTOR[:2]), verbose=0)
    return plain(tf.function(model, [tf.TensorSpec([None, None, 3])])(SERIES))


def metric_result(name):
    metric = getattr(keras.metrics, name)()
    metric.update_state(A > 0.5, A[::-1])
    return plain(metric.result())


def dropout_result():
    """The draws differ between back ends, so only their statistics are compared."""
    kept = plain(layers.Dropout(0.25, seed=1)(tf.ones([400, 400]), training=True))[0]
    rows = plain(layers.SpatialDropout1D(0.5, seed=1)(tf.ones([300, 2, 300]), training=True))[0]
    draws = [
        getattr(keras.random, name)([90000], seed=2)
        for name in ("normal", "uniform", "truncated_normal")
    ]
    figures = [kept.mean(), kept.max(), (kept == 0).mean(), rows.mean(), np.ptp(rows, 1).max()]
    return [np.round([*figures, *[np.std(x) for x in plain(draws)]], 1).astype(np.float32) + 0]


def attempt(f, *args):
    try:
        return f(*args)
    except Exception:
        return traceback.format_exc()


def main():
    warnings.simplefilter("ignore")
    cases = {f"{call[0]} #{n}": (op_result, *call) for n, call in enumerate(CALLS)}
    cases |= {name: (layer_result, *case) for name, case in LAYERS.items()}
    cases |= {
        name: (optimizer_result, name) for name in ("SGD", "RMSprop", "Adagrad", "Nadam", "Lion")
    }
    cases |= {
        name: (metric_result, name) for name in ("AUC", "Precision", "Recall", "MeanSquaredError")
    }
    cases |= {
        "softmax": (saturated_result, "softmax", losses.SparseCategoricalCrossentropy(), IDS),
        "one-hot": (
            saturated_result,
            "softmax",
            losses.CategoricalCrossentropy(),
            np.eye(3),
        ),
        "sigmoid": (saturated_result, "sigmoid", losses.BinaryCrossentropy(), A[:, 1:]),
        "deleted mask": (deleted_mask_result,),
        "datasets": (datasets_result,),
    }
    for name in OPTIMIZERS.split():
        cases[f"embedding {name}"] = embedding_result, name, {}
    for option in ("clipnorm", "clipvalue", "global_clipnorm"):
        cases[f"embedding {option}"] = embedding_result, "Adagrad", {option: 0.3}
    cases["embedding centred"] = embedding_result, "RMSprop", {"momentum": 0.5, "centered": True}
    cases["fit on tensors"] = (tensors_result,)
    cases |= {"dropout": (dropout_result,), "fit": (fit_result,)}
    results = {name: attempt(*case) for name, case in cases.items()}
    exported = {name: exported_result(name) for name in ("convolution", "recurrence")}
    print("saved", flush=True)
    sys.stdin.readline()  # Until the other back end has saved its model.
    results |= {f"exported {name}": attempt(run) for name, run in exported.items()}
    results["restored"] = attempt(restored_result)
    results |= {"loaded": attempt(loaded_result), "back end": keras.backend.backend()}
    with open(sys.argv[1], "wb") as file:
        pickle.dump(results, file)


main()
