"""The same code runs on `tigon.tf` and on TensorFlow, and gives the same dtypes and values."""

import inspect

import numpy as np
import pytest
import tensorflow

import tigon.tf

rng = np.random.default_rng(0)
A = rng.uniform(0.1, 0.9, (3, 4)).astype(np.float32)
B = rng.normal(size=(3, 4)).astype(np.float32)
SQUARE = (A @ A.T + np.eye(3)).astype(np.float32)
CUBE = rng.normal(size=(2, 3, 4)).astype(np.float32)
IMAGES = rng.normal(size=(2, 7, 6, 3)).astype(np.float32)
FILTERS = rng.normal(size=(3, 2, 3, 4)).astype(np.float32)
INTS = np.array([[7, -8, 3], [0, 5, -1]], np.int32)
PAIRS = [[0, 1], [2, 3], [0, 1]]

UNARY = """abs acos asin asinh atan atanh ceil cos cosh digamma erf erfc exp expm1 floor is_finite
is_inf is_nan lgamma log log1p log_sigmoid negative reciprocal round rsqrt sigmoid sign sin sinh
softplus sqrt square tan tanh softmax log_softmax l2_normalize argmax argmin cumsum cumprod
count_nonzero"""
BINARY = """add atan2 divide truediv divide_no_nan equal floordiv floormod mod greater greater_equal
less less_equal maximum minimum multiply not_equal pow squared_difference subtract"""
REDUCTIONS = "logsumexp max mean min prod std sum variance"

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
    ("math.xlogy", B, A),
    ("math.add_n", [A, B, A]),
    ("math.cumsum", INTS, 1, True, True),
    ("math.argmax", CUBE, -1, np.int32),
    *[("constant", value) for value in (1, 1.5, True, [[1, 2]], [1, 2.5], [], 2**40, np.ones(2))],
    ("constant", 7, np.float64, [2, 2]),
    ("constant", [1, 2, 3, 4], None, [2, 2]),
    ("convert_to_tensor", [1, 2], None, np.float32),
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


def test_a_float_argument_is_cast_to_its_spec():
    f = tigon.tf.function(lambda x: x, [tigon.tf.TensorSpec([None])], jit_compile=True)
    assert f(tigon.tf.constant(np.ones(2))).dtype == np.float32
    with pytest.raises(TypeError, match="expected float32"):
        f(tigon.tf.constant([1, 2]))
