"""Small programs give the same results on `tigon.tf` and on TensorFlow."""

import numpy as np
import pytest
import tensorflow
from tf.samples import FILTERS, IMAGES, SQUARE, WAVES, A, B, assert_same

import tigon.tf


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

    reductions = [getattr(tf.math, f"unsorted_segment_{name}") for name in ("max", "min", "prod")]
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


def test_what_would_differ_in_silence_raises():
    tf = tigon.tf
    with pytest.raises(ValueError, match="one shape"):
        tf.TensorArray(tf.float32, 2).write(0, A[0]).write(1, A[0, :1])

    def dropping_a_write(_):
        (array := tf.TensorArray(tf.float32, 2)).write(0, 1.0)
        return array.stack()

    with pytest.raises(RuntimeError, match="keep the result"):
        list(tf.data.Dataset.range(1).filter(dropping_a_write))
    with pytest.raises(ValueError, match="each channel"):
        tf.nn.bias_add(A, A[0, :1])
    with pytest.raises(ValueError, match="output_shape"):
        tf.nn.conv2d_transpose(IMAGES, FILTERS[..., :3], [1, 7, 6, 3], 1)
    with pytest.raises(ValueError, match="needs a rank"):
        tf.function(tf.sin).get_concrete_function(x=tf.TensorSpec(None))
    with pytest.raises(NotImplementedError, match="one replica"):
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with pytest.raises(AttributeError, match=r"tf\.compat\.v1\.Session"):
        tf.compat.v1.Session()


def test_a_float_argument_is_cast_to_its_spec():
    f = tigon.tf.function(lambda x: x, [tigon.tf.TensorSpec([None])], jit_compile=True)
    assert f(tigon.tf.constant(np.ones(2))).dtype == np.float32
    with pytest.raises(TypeError, match="expected float32"):
        f(tigon.tf.constant([1, 2]))


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_a_concrete_function_of_any_rank(tf):
    class Scaler(tf.Module):
        @tf.function
        def __call__(self, x):
            return 2 * x

    concrete = Scaler().__call__.get_concrete_function(tf.TensorSpec(None))
    assert [concrete(tf.ones(shape)).numpy().sum() for shape in ([], [3], [2, 2])] == [2, 6, 8]


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_text_and_bytes(tf):
    assert tf.compat.as_bytes("é") == tf.compat.as_bytes(b"\xc3\xa9") == b"\xc3\xa9"
    assert tf.compat.as_str(b"\xc3\xa9") == tf.compat.as_text("é") == "é"
    with pytest.raises(TypeError):
        tf.compat.as_bytes(3)


def complex_gradients(tf):
    @tf.custom_gradient
    def rotated(z):
        return z * 1j, lambda upstream: upstream * (2 + 1j)

    z = tf.constant([1 + 2j, 3 - 1j])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(z)
        loss, custom = tf.abs(z) ** 2, tf.abs(rotated(z * z))
    return tape.gradient(loss, z), tape.gradient(custom, z), tape.jacobian(loss, z)


def targets_that_are_sources_and_integers(tf):
    x, count = tf.Variable(2.0), tf.constant(3)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([count])
        y = tf.constant(2.0) * tf.cast(count, tf.float32)
    assert tape.gradient(y, count) is None
    return tape.gradient(x, x), tape.gradient(y, count, unconnected_gradients="zero")


@pytest.mark.parametrize("run", [complex_gradients, targets_that_are_sources_and_integers])
def test_tapes(run):
    expected = run(tensorflow)
    assert_same(run(tigon.tf), expected)
    assert_same(tigon.function(run, backend="numpy")(tigon.tf), expected)


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_nothing_is_truncated_or_divided_by_zero_in_silence(tf):
    for values in ([tf.constant(1), 0.5], [0.5, tf.constant(1)]):
        with pytest.raises(TypeError):
            tf.convert_to_tensor(values)
    for divide in (tf.math.floordiv, tf.math.floormod):
        for run in (divide, tf.function(divide)):
            with pytest.raises(tf.errors.InvalidArgumentError):
                run(tf.constant([1]), tf.constant([0]))
