"""Tests that need Keras on Tigon, and so a process of their own: `test_keras.py` starts it."""

import gc
import inspect
import pkgutil
import re
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
from tf.version_1_state import keras_objects, numbered
from tigon.tf.keras import layers, ops

import tigon as tg
import tigon.tf as tf
from keras_tigon.src import patches
from tigon.tf import keras

rng = np.random.default_rng(0)
X = rng.normal(size=(8, 3)).astype(np.float32)
Y = rng.normal(size=(8, 1)).astype(np.float32)
SERIES = rng.normal(size=(4, 5, 3)).astype(np.float32)
TOKENS = np.array([[3, 1, 4, 0, 0], [2, 0, 5, 1, 0]], np.int32)
SCALE = 1.0

pytestmark = pytest.mark.filterwarnings("error::tigon.RetracingWarning")


def assert_close(ours, expected):
    for pair in zip(keras.tree.flatten(ours), keras.tree.flatten(expected), strict=True):
        np.testing.assert_allclose(*map(np.asarray, pair), 2e-4, 1e-5)


def staged_as_eager(program):
    """`program(stage)` yields results. They must not depend on whether `stage` stages."""

    def test():
        functions, runs = [], []

        def stage(f):
            functions.append(tg.function(f, backend="numpy"))
            return functions[-1]

        for decorator in (lambda f: f, stage):
            keras.utils.set_random_seed(1)
            runs.append([keras.tree.map_structure(np.array, y) for y in program(decorator)])
        assert_close(*runs)
        assert all(f.trace_count for f in functions)

    return test


def trainer(model, optimizer):
    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True) - y)) + sum(model.losses)
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    return step


@staged_as_eager
def test_changing_layers_and_optimizers(stage):
    dense, dropout = layers.Dense(4, activity_regularizer="l2"), layers.Dropout(0.2)
    model = keras.Sequential([dense, layers.BatchNormalization(), dropout, layers.Dense(1)])
    optimizer = keras.optimizers.Adam(0.1)
    step = stage(trainer(model, optimizer))
    changes = [
        (optimizer, "learning_rate", 0.01),
        (dropout, "rate", 0.5),
        (dense, "trainable", False),
        (optimizer, "beta_1", 0.1),
        (dense, "activation", keras.activations.tanh),
        (dense, "trainable", True),
        (optimizer, "learning_rate", keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)),
    ]
    yield step(X, Y)
    for change in changes:
        setattr(*change)
        yield step(X, Y), step(X, Y), model.weights, model.losses


@staged_as_eager
def test_one_variable_is_frozen_and_a_layer_is_added(stage):
    model = keras.Sequential([keras.Input((3,)), layers.Dense(3)])
    step, infer = stage(trainer(model, keras.optimizers.SGD(0.1))), stage(lambda x: model(x))
    yield step(X, Y), step(X, Y), infer(X)
    model.weights[0].trainable = False
    yield step(X, Y), model.weights
    model.add(layers.ReLU())
    yield infer(X), infer(X)


@staged_as_eager
def test_a_step_freezes_and_thaws_a_layer(stage):
    first = layers.Dense(2)
    model = keras.Sequential([first, layers.Dense(1)])
    train = trainer(model, keras.optimizers.SGD(0.1))

    @stage
    def step(frozen):
        first.trainable = not frozen
        return train(X, Y)

    for frozen in (False, True, True, False, True, False):
        yield step(frozen), model.weights, first.trainable


@staged_as_eager
def test_the_users_callbacks_are_converted_and_guarded(stage):
    global SCALE
    SCALE, limits = 1.0, [0.5]

    class Gate(keras.Layer):
        def __init__(self):
            super().__init__()
            self.calls, self.last = 0, None

        def call(self, x):
            self.calls += 1
            self.last = x * SCALE if ops.sum(x) > 0 else -x
            return self.last

    class Rate(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return limits[0] / 10 if step < 4 else SCALE / 100

    gate = Gate()
    model = keras.Sequential([layers.Dense(1, lambda x: x * limits[0]), gate])
    step = stage(trainer(model, keras.optimizers.SGD(Rate())))
    for number in range(9):
        SCALE, limits[0] = 1.0 + (number > 5), 0.5 - (number > 6)
        yield step(X * (-1) ** number, Y), gate.calls, gate.last, model.weights


@staged_as_eager
def test_training_is_handed_down_through_a_staged_call(stage):
    inner, after = layers.Dropout(0.5), layers.Dropout(0.5)
    through, insisting = stage(lambda x: inner(x)), stage(lambda x: inner(x, training=True))

    class Outer(keras.Layer):
        def call(self, x):
            return through(x), after(insisting(x))

    outer = Outer()
    for training in (True, False, False, True, None, None):
        yield outer(X, training=training)


@staged_as_eager
def test_seeds(stage):
    generator, cell = (
        keras.random.SeedGenerator(3),
        layers.GRU(2, dropout=0.3, recurrent_dropout=0.3),
    )

    @stage
    def draw():
        own = keras.random.normal([2], seed=generator), keras.random.uniform([2], seed=5)
        return own, keras.random.normal([2]), tf.random.normal([2]), cell(SERIES, training=True)

    yield draw(), draw(), draw()
    keras.utils.set_random_seed(2)
    yield draw(), draw()


@staged_as_eager
def test_layers_that_a_call_makes_are_new_in_each(stage):
    convolve = stage(lambda x: layers.Dropout(0.5)(layers.Conv1D(2, 3)(x), training=True))
    for count in (1, 2, 3, 4, 4):
        yield convolve(SERIES[:count])


@staged_as_eager
def test_a_layer_that_is_made_late_and_kept(stage):
    class Late(keras.Layer):
        def call(self, x):
            return x

    holder, made = tf.Module(), Late()

    @stage
    def f(x):
        if not hasattr(holder, "layer"):
            holder.layer = layers.Dense(2)
        return made(holder.layer(x))

    yield f(X), f(X), f(X), holder.layer.weights


@staged_as_eager
def test_masks_are_not_lost_at_the_edges(stage):
    embed, recur = layers.Embedding(6, 3, mask_zero=True), layers.GRU(2)
    mix, pool = layers.Dense(3, "tanh"), layers.GlobalAveragePooling1D()

    @stage
    def first(tokens, apply):
        return embed(tokens) if apply else pool(embed(tokens))

    @stage
    def second(x):
        return recur(x)

    @stage
    def whole(tokens, flip):
        x = embed(tokens)
        for _ in range(40):
            x = mix(x)
        if flip is not None and flip > 0:
            x = mix(x)
        return pool(x)

    pool(mix(embed(TOKENS)))
    for _ in range(2):
        yield second(first(TOKENS, True)), second(first(TOKENS, True) * 1), first(TOKENS, False)
    yield whole(TOKENS, None), whole(TOKENS, tf.constant(1))


@staged_as_eager
def test_metrics_and_conditional_updates(stage):
    mean, recurrent = keras.metrics.Mean(), layers.LSTM(1, stateful=True)
    optimizer = keras.optimizers.Adam(0.1, gradient_accumulation_steps=2, use_ema=True)
    train = trainer(recurrent, optimizer)

    @stage
    def step(x):
        assert ops.max(x) < 99
        if ops.mean(x) > 0:
            mean(train(x, Y[:4]))
        return mean.result()

    for shift in (1, 1, -1, 1, 1):
        yield step(SERIES + shift), recurrent.weights, recurrent.states


@staged_as_eager
def test_sizes_that_keep_changing(stage):
    embed, attend = layers.Embedding(6, 3, mask_zero=True), layers.MultiHeadAttention(1, 2)
    loss, tokens = keras.losses.MeanSquaredError(), np.tile(TOKENS, (3, 1))

    @stage
    def f(tokens):
        y = ops.sum(attend(x := embed(tokens), x, use_causal_mask=True), -1)
        attend.last = y
        return loss(y, y * 2)

    # Keras drops a last axis only if it sees that its size is 1.
    squeezing = stage(lambda x: keras.losses.MSE(x[:, 0], x * 2)[0])
    for rows, columns in ((2, 2), (2, 3), (3, 4), (4, 5), (5, 3), (6, 2), (3, 1), (4, 4)):
        block = (X @ X.T)[: columns if columns > 1 else rows, :columns]
        yield f(tokens[:rows, :columns]), squeezing(block)
    assert getattr(f, "trace_count", 4) == 4


@staged_as_eager
def test_each_outputs_loss_is_weighed_by_the_batch(stage):
    inputs = keras.Input([3])
    model = keras.Model(inputs, [layers.Dense(1)(inputs) for _ in range(2)])
    model.compile(loss=["mse", "mae"])
    step = stage(lambda x, y: list(model.test_step((x, (y, y))).values()))
    for rows in (8, 2, 3, 7, 4):
        yield step(X[:rows], Y[:rows])


@pytest.mark.parametrize("module", ["helpers", "tigon.staging.helpers", "keras.src.layers.helpers"])
def test_what_is_guarded_and_seen_does_not_depend_on_the_readers_module(module):
    namespace = {"__name__": module}
    exec("def read(self, x): return x * 0 + self.layer.rate * x.shape[0]", namespace)
    dropout = layers.Dropout(0.5)
    reader = type("Reader", (), {"__mul__": namespace["read"], "layer": dropout})()
    f = tg.function(lambda x: reader * x, input_signature=[tg.TensorSpec([None, 3], tg.float32)])
    for dropout.rate in (0.5, 0.25):
        assert_close(f(X), reader * X)


@staged_as_eager
def test_a_callback_never_sees_none_for_a_size(stage):
    class Fitting(keras.Layer):
        def call(self, x):
            return ops.sum(x) * x.shape[0]

    def weighed(x):
        return ops.mean(x) + (x.shape[0] == 4)

    apply = eval("lambda x, f: f(x)", {"__name__": "keras.src.layers.fork"})
    fitting, piped = Fitting(), layers.Lambda(apply, arguments={"f": weighed})
    converted, unconverted = stage(lambda x: fitting(x)), stage(lambda x: piped(x))
    for rows in (2, 3, 5, 4, 6):
        yield converted(X[:rows]), unconverted(X[:rows])
    assert getattr(converted, "trace_count", 3) == 3


@pytest.mark.parametrize("seed", [None, 1])
def test_weights_that_are_drawn_while_a_model_is_built_are_not_drawn_again(seed):
    class Drawn(layers.Layer):
        def build(self, shape):
            self.w = tf.Variable(tf.random.normal([3, 3], seed=seed))

        def call(self, x):
            return x @ self.w

    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = Drawn(), Drawn()

        def call(self, x):
            return self.second(self.first(x))

    models = Pair(), Pair()
    for model in models:
        model(X)
    assert len({float(layer.w[0, 0]) for model in models for layer in model.layers}) == 4


def test_inherited_methods_that_are_called_by_name_keep_their_trace():
    dense, mean = type("Own", (layers.Dense,), {})(1), type("Own", (keras.metrics.Mean,), {})()
    dense(X)

    @tg.function(backend="numpy", input_signature=[tg.TensorSpec([None, 3], tg.float32)])
    def step(x):
        mean.update_state(dense.__call__(x) + layers.Dense.__call__(dense, x))
        return mean.result()

    for _ in range(3):
        assert_close(step(X), 2 * ops.mean(dense(X)))
    assert step.trace_count == 1


@pytest.mark.parametrize(("owner", "name"), patches.applied)
def test_the_target_of_each_patch_exists(owner, name):
    assert getattr(pkgutil.resolve_name(owner), name) is patches.applied[owner, name]
    source = inspect.getsource(pkgutil.resolve_name(owner.partition(":")[0]))
    assert re.search(rf"\b{name}\b", source)


def test_a_keras_that_lacks_a_target_is_refused():
    with pytest.raises(ImportError, match=r"no `keras\.src\.activations\.gone`"):
        patches._patch("keras.src.activations", "gone", lambda original: original)


def test_a_step_is_traced_once_and_names_what_changes():
    model = keras.Sequential([layers.Dense(1)])
    optimizer = keras.optimizers.SGD(0.1)
    step = tg.function(trainer(model, optimizer), backend="numpy")
    for rate in (0.1, 0.2, 0.3, 0.4):
        optimizer.learning_rate = rate
        step(X, Y)
    assert step.trace_count == 1
    optimizer.momentum = 0
    step(X, Y)
    assert "because of `SGD.momentum` changed" in step.explain()
    assert "__getattribute__" not in vars(keras.Layer)


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([None, 4, 4, 2])]])
def test_a_convolution_made_in_the_function(signature):
    @tf.function(input_signature=signature)
    def convolve(x):
        return tf.keras.layers.Conv2D(5, 3)(x)

    for n in (1, 2, 3, 7):
        assert convolve(tf.constant(np.ones((n, 4, 4, 2)))).shape == (n, 2, 2, 5)
    assert convolve.trace_count == (1 if signature else 3)


def test_a_staged_call_method_does_not_keep_its_model_alive():
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = layers.Dense(1)

        @tf.function
        def call(self, x, training=False):
            return self.dense(x) + training

    model = Model()
    assert_close(model(X, training=True), model(X) + 1)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_fit_is_staged_and_equals_eager_fit():
    class Custom(keras.Sequential):
        def train_step(self, data):
            logs = super().train_step(data)
            return {"loss": logs["loss"], "sign": 1.0 if ops.mean(data[1]) > 0 else -1.0}

    def fitted(run_eagerly):
        keras.utils.set_random_seed(0)
        model = Custom([layers.Dense(4, "relu"), layers.Dropout(0.1), layers.Dense(1)])
        model.compile(
            "adam", "mse", metrics=["mae"], run_eagerly=run_eagerly, steps_per_execution=2
        )
        schedule = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch))
        history = model.fit(X, Y, 2, 3, verbose=0, validation_split=0.25, callbacks=[schedule])
        return model, [history.history, model.predict(X, 2, verbose=0), model.weights]

    model, results = fitted(False)
    assert_close(results, fitted(True)[1])
    for function in (model.train_function, model.test_function, model.predict_function):
        assert function.staged.trace_count == 1


def test_checkpoints_restore_what_is_built_later(tmp_path):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [keras.Sequential([layers.Dense(2), layers.Dropout(0.5)])]
            self.head = layers.Dense(1)

        def call(self, x, training=False):
            return self.head(self.blocks[0](x))

    def start():
        net, optimizer = Net(), keras.optimizers.Adam(0.1)
        step = tg.function(trainer(net, optimizer), backend="numpy")
        return tf.train.Checkpoint(net=net, optimizer=optimizer), step

    checkpoint, step = start()
    step(X, Y), step(X, Y)
    path = checkpoint.save(tmp_path / "net")
    expected = [step(X, Y) for _ in range(3)]
    checkpoint, step = start()
    status = checkpoint.restore(path)
    with warnings.catch_warnings(action="error"):
        assert_close([step(X, Y) for _ in range(3)], expected)
    status.assert_consumed()


def test_checkpoints_match_weights_by_name_and_leave_none_out(tmp_path):
    class Block(keras.Layer):
        def __init__(self, is_frozen):
            super().__init__()
            self.a = self.add_weight(shape=(), trainable=not is_frozen)
            self.b, self._step = self.add_weight(shape=()), tf.Variable(0.0)
            self.table = {"list": [tf.Variable(0.0)]}
            unnamed = [self.add_weight(shape=(), trainable=on) for on in (not is_frozen, True)]
            self.all = lambda: [self.a, self.b, self._step, self.table["list"][0], *unnamed]

    old, new, b = Block(is_frozen=False), Block(is_frozen=True), tf.Variable(0.0)
    for number, variable in enumerate(old.all()):
        variable.assign(number)
    path = tf.train.Checkpoint(block=old).save(tmp_path / "c")
    tf.train.Checkpoint(block=new).restore(path).assert_consumed()
    tf.train.Checkpoint(block=tf.train.Checkpoint(b=b)).restore(path)
    assert [float(variable) for variable in (*new.all(), b)] == [0, 1, 2, 3, 4, 5, 1]


def test_a_saved_model_serves_by_default(tmp_path):
    model = keras.Sequential([keras.Input([3], name="rows"), layers.Dense(2), layers.Dropout(0.5)])
    tf.saved_model.save(model, tmp_path)
    loaded = tg.load(tmp_path, backend="numpy")
    assert_close(loaded.signatures["serving_default"](rows=X)["output_0"], model(X))
    assert_close(loaded.trainable_variables, model.trainable_variables)


def test_plain_variables_train_with_their_constraint():
    clipped, free = tf.Variable(1.0, constraint=lambda v: tf.maximum(v, 0.5)), tg.Variable(1.0)
    tf.optimizers.SGD(1.0).apply_gradients([(tf.constant(2.0), clipped), (tf.constant(2.0), free)])
    assert (float(clipped), float(free)) == (0.5, -1)


def test_what_is_missing_is_named():
    with pytest.raises(TypeError, match="float16"):
        layers.Dense(1, dtype="float16")(X)
    with pytest.raises(NotImplementedError, match="lu_factor"):
        ops.lu_factor(np.eye(2))
    with pytest.raises(ImportError, match="TensorFlow"):
        layers.HashedCrossing(3)
    model = keras.Sequential([layers.Lambda(lambda x: x.numpy())])
    model.compile(loss="mse")
    model(X)
    with pytest.raises(tg.StagingError, match=r"Lambda\(lambda x: x.numpy"):
        model.predict(X, verbose=0)
    with pytest.raises(tg.StagingError, match=r"\| +tg.function\(lambda x: ops.convert_to_numpy"):
        tg.function(lambda x: ops.convert_to_numpy(x))(X)
    with pytest.raises(ValueError, match="number of steps"):
        model.fit(tf.data.Dataset.from_tensors((X, X)).repeat())


def test_a_checkpoint_that_release_1_wrote_opens_whole():
    objects = keras_objects()
    path = Path(__file__).parents[1] / "tf" / "version_1" / "keras"
    tf.train.Checkpoint(**objects).restore(path).assert_consumed()
    assert all(np.all(variable.numpy() == number) for variable, number in numbered(objects))


def _straight(z, n):
    return ops.softmax(z)


def _both_sides(z, n):
    return ops.softmax(z) if n > 1 else ops.softmax(2 * z)


def _one_side(z, n):
    return ops.softmax(z) if n > 1 else tf.nn.softmax(z)


def _looped(z, n):
    p = tf.nn.softmax(z)
    for _ in range(n - 1):
        p = ops.softmax(z + p)
    return p


def _listed(z, n):
    found = []
    for _ in range(n):
        found.append(ops.softmax(z))
    return found[-1]


def _passed_on(z, n):
    return tg.function(lambda p: p, backend="numpy")(ops.softmax(z))


def _loss(probabilities):
    return ops.sum(keras.losses.sparse_categorical_crossentropy(np.array([1]), probabilities))


def _numpy_staged(f):
    return tg.function(f, backend="numpy")


@pytest.mark.parametrize(
    "forward", [_straight, _both_sides, _one_side, _looped, _listed, _passed_on]
)
@pytest.mark.filterwarnings("error::tigon.RetracingWarning")  # It must stay compiled.
def test_logits_cross_the_edges_of_staged_code(forward):
    z, staged, loss = tg.asarray([[12.0, -12.0]], "float32"), *map(_numpy_staged, (forward, _loss))
    whole = _numpy_staged(lambda z, n: _loss(forward(z, n)))
    ways = (lambda z, n: _loss(staged(z, n)), lambda z, n: loss(forward(z, n)), whole)
    for n in map(tg.asarray, (1, 2, 1, 2)):
        value, slope = tg.value_and_grad(lambda z, n: _loss(forward(z, n)))(z, n)
        for way in ways:
            np.testing.assert_allclose(way(z, n), value, 1e-5)
            np.testing.assert_allclose(tg.grad(way)(z, n), slope, 1e-5, 1e-6)
    assert abs(_loss(staged(z, tg.asarray(2))) - 24.5) < 0.51  # Clipping would give 16.
    assert (staged.trace_count, whole.trace_count) == (1, 1)


def test_logits_of_an_outer_tensor_are_read_for_each_call():
    held = {}
    loss = _numpy_staged(lambda: _loss(held["p"]))
    for size in (10.0, 20.0):
        held["p"] = ops.softmax(tg.asarray([[size, -size]], "float32"))
        np.testing.assert_allclose(loss(), 2 * size, 1e-5)
    held["p"] = held["p"] * 1
    np.testing.assert_allclose(loss(), -np.log(1e-7), 1e-5)


@pytest.mark.parametrize("forward", [_straight, _one_side])
def test_a_saved_function_gives_the_probabilities_alone(forward, tmp_path):
    z, n = tg.asarray([[1.0, -1.0]], "float32"), tg.asarray(2)
    tg.save(_numpy_staged(forward).get_concrete_function(z, n), tmp_path / "f")
    np.testing.assert_allclose(tg.load(tmp_path / "f")(z, n), forward(z, n), 1e-6)
