"""Each library loads the other's SavedModels, and they give the same outputs and gradients."""

import collections
import random
import shutil

import numpy as np
import pytest
import tensorflow
from mutating import damaged_bytes, trials

import tigon as tg
import tigon.tf as tf
from tigon.formats import FormatError

pytestmark = pytest.mark.filterwarnings("ignore:Layer .* mask")
rng = np.random.default_rng(0)
Pair = collections.namedtuple("Pair", "low high")


class Scaler(tensorflow.Module):
    def __init__(self):
        self.weight, self.calls = tensorflow.Variable(2.0), tensorflow.Variable(0, trainable=False)
        self.table, self.axis = tensorflow.constant([1.0, 2.0]), tensorflow.constant(0)
        self.parts = [None, {"same": self.weight}, (self.calls,)]
        self.inner = tensorflow.Module()
        self.inner.outer = self

    @tensorflow.function
    def __call__(self, x, doubled=False, *, shifts=None):
        self.calls.assign_add(1)
        y = x * self.weight * self.table * (2 if doubled else 1)
        for shift in (shifts or {}).values():
            y += shift
        return {"y": y, "range": Pair(tensorflow.reduce_min(y, self.axis), None)}

    @tensorflow.function(input_signature=[tensorflow.TensorSpec(None)])
    def total(self, x):
        return tensorflow.reduce_sum(x * self.weight, 0)

    @tensorflow.function(input_signature=[])
    def noise(self):
        return tensorflow.random.uniform([])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model, x, path = Scaler(), tensorflow.ones([2]), tmp_path_factory.mktemp("model")
    model(x), model(x, True), model(x, shifts={"b": x, "a": x[0]})
    tensorflow.saved_model.save(model, str(path), {"serving_default": model.total})
    return path


@pytest.mark.parametrize("tf", [tf, tensorflow], ids=["tigon", "tensorflow"])
def test_attributes_functions_and_signatures(tf, folder):
    model, x = tf.saved_model.load(str(folder)), tf.constant([1.0, 3.0])
    assert model.parts[1]["same"] is model.weight and model.inner.outer is model
    assert (model.weight.trainable, model.parts[2][0].trainable) == (True, False)
    assert model(x)["y"].numpy().tolist() == [2, 12] and model(x)["range"].high is None
    assert float(model([1.0, 3.0], doubled=True)["range"].low) == 4
    assert model(x, shifts={"a": x[1], "b": x})["y"].numpy().tolist() == [6, 18]
    assert int(model.calls) == 3 + 4
    serve = model.signatures[tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY]
    assert float(serve(x=x)["output_0"]) == float(serve(x)["output_0"]) == 8
    assert list(serve.structured_outputs) == ["output_0"] and len(serve.trainable_variables) == 1
    assert model.total(tf.ones([3, 2])).numpy().tolist() == [6, 6]
    for arguments in ([tf.ones([3])], [x, "yes"]):
        with pytest.raises(ValueError):
            model(*arguments)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = model.total(x) ** 2
        model.weight.assign_sub(tape.gradient(loss, model.weight) / 64)

    step(), step()
    assert float(model.weight) == 0.5


def test_a_loaded_model_can_be_checkpointed_and_tigon_loads_it_too(folder, tmp_path):
    model, weight = tf.saved_model.load(folder), tf.Variable(0.0)
    tf.train.Checkpoint(weight=weight).restore(tf.train.Checkpoint(model).write(tmp_path / "c"))
    assert float(weight) == 2
    assert float(tg.load(folder, backend="numpy").total([1.0, 3.0])) == 8
    with pytest.raises(FormatError, match="RandomUniform"):
        model.noise()
    with pytest.raises(FileNotFoundError, match="not a SavedModel"):
        tf.saved_model.load(tmp_path)


def counter(tf):
    class Counter(tf.Module):
        def __init__(self):
            self.weight, self.calls = tf.Variable([1.0, 2.0]), tf.Variable(0, trainable=False)
            self.parts = [{"same": self.weight}]

        @tf.function
        def __call__(self, x, doubled=False, *, shifts=None):
            self.calls.assign_add(1)
            y = tf.sin(x * self.weight) * (2 if doubled else 1)
            for shift in (shifts or {}).values():
                y += shift
            return {"y": y, "range": Pair(tf.reduce_min(y), None), "one": 1.0}

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="rows")])
        def halved(self, x):
            x = x * self.weight
            while tf.reduce_max(x) > 1:
                x = x / 2
            return x

    model, x = Counter(), tf.ones([2])
    model(x), model(x, doubled=True), model(x, shifts={"b": x, "a": x[0]})
    return model


@pytest.mark.parametrize("reader", [tf, tensorflow], ids=["tigon", "tensorflow"])
def test_what_tigon_saves_is_what_tensorflow_would_have(reader, tmp_path):
    def results(writer, tf):
        writer.saved_model.save(counter(writer), path := str(tmp_path / writer.__name__))
        model, x = tf.saved_model.load(path), tf.constant([1.0, 3.0])
        assert model.parts[0]["same"] is model.weight and not model.calls.trainable
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = model(x, True)["range"].low + tf.reduce_sum(model.halved(x[None]) ** 2)
        found = [tape.gradient(loss, [model.weight, x]), model(x, shifts={"a": x[1], "b": x})]
        found.append(model.signatures["serving_default"](rows=tf.ones([3, 2]))["output_0"])
        assert found[1]["range"].high is None
        return [y.numpy() for y in tf.nest.flatten([found, model.calls]) if y is not None]

    for pair in zip(results(tf, reader), results(tensorflow, tensorflow), strict=True):
        np.testing.assert_allclose(*pair, 1e-5, strict=True)


@pytest.mark.parametrize("reader", [tf, tensorflow], ids=["tigon", "tensorflow"])
def test_a_saved_function_keeps_its_gradient_or_refuses_it(reader, tmp_path):
    @tf.custom_gradient
    def rounded(x):
        return tf.cast(tf.cast(x, tf.int32), x.dtype), lambda upstream: 5 * upstream

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = rounded(x) + x * tf.stop_gradient(x)
        return tape.gradient(y, x)

    def updating(x):
        module.total.assign_add(x)
        return module.total * x

    module, specs = tf.Module(), [tf.TensorSpec([])]
    module.total = tf.Variable(1.0)
    module.stopped = tf.function(lambda x: x * tf.stop_gradient(x), specs)
    module.updating, module.custom = tf.function(updating, specs), tf.function(rounded, specs)
    module.slope = tf.function(slope, specs)
    tf.saved_model.save(module, tmp_path)
    loaded, x = reader.saved_model.load(str(tmp_path)), reader.Variable(3.0)

    def gradients(function, *sources):
        with reader.GradientTape() as tape:
            y = function(reader.identity(x))
        return list(map(float, tape.gradient(y, sources)))

    assert gradients(loaded.stopped, x) == [3] and float(loaded.custom(2.0)) == 2
    assert float(loaded.slope(2.0)) == 7
    assert gradients(loaded.updating, x, loaded.total) == [4, 3]
    with pytest.raises(Exception, match=r"PreventGradient|explicitly disabled"):
        gradients(loaded.custom, x)


def test_signatures_random_numbers_and_refusals(tmp_path):
    module = tf.Module()
    module.noisy = tf.function(lambda x: [x + tf.random.uniform([]), x])
    tf.saved_model.save(module, tmp_path, {"a": module.noisy.get_concrete_function(tf.zeros([]))})
    serve = tensorflow.saved_model.load(str(tmp_path)).signatures["a"]
    first, second = (serve(x=tensorflow.constant(5.0)) for _ in range(2))
    assert 5 <= first["output_0"] < 6 and first["output_0"] != second["output_0"]
    with pytest.raises(ValueError, match="must be a concrete function"):
        tf.saved_model.save(module, tmp_path / "not", module.noisy)
    with pytest.raises(ValueError, match="expected a module"):
        tf.saved_model.save(tf.Variable(1), tmp_path / "not")
    assert not (tmp_path / "not").exists()


def convolutional(keras, layers):
    inputs = keras.Input([8, 8, 2])
    x = layers.Conv2D(4, 3, 2)(layers.ZeroPadding2D()(inputs))
    block = layers.ReLU(6)(layers.BatchNormalization()(layers.DepthwiseConv2D(3, 1, "same")(x)))
    x = layers.Conv2DTranspose(3, 3, 2, "same")(layers.MaxPool2D()(x + block))
    x = layers.SeparableConv2D(2, 3, dilation_rate=2)(layers.UpSampling2D(2, None, "bilinear")(x))
    x = layers.GlobalAveragePooling2D()(layers.Dropout(0.5)(layers.UpSampling2D()(x)))
    return keras.Model(inputs, layers.Dense(3, "softmax")(x)), rng.normal(size=(2, 8, 8, 2))


def recurrent(keras, layers):
    embedding, lstm = layers.Embedding(9, 4), layers.LSTM(3, return_sequences=True)
    parts = [embedding, layers.Bidirectional(lstm), layers.GRU(2), layers.LayerNormalization()]
    model = keras.Sequential([keras.Input([None], dtype="int32"), *parts])
    return model, rng.integers(0, 9, (2, 5))


@pytest.mark.parametrize("build", [convolutional, recurrent])
def test_the_outputs_and_gradients_of_an_exported_keras_model(build, tmp_path):
    tensorflow.keras.utils.set_random_seed(0)
    model, x = build(tensorflow.keras, tensorflow.keras.layers)
    model.export(tmp_path, verbose=False)

    def run(tf, loaded):
        with tf.GradientTape() as tape:
            y = loaded.serve(tf.constant(x.astype(model.inputs[0].dtype)))
            loss = tf.reduce_sum(tf.sin(3 * y + 1))
        gradients = tape.gradient(loss, list(loaded.trainable_variables))
        return [tf.convert_to_tensor(x).numpy() for x in (y, *gradients)]

    expected = run(tensorflow, tensorflow.saved_model.load(str(tmp_path)))
    for pair in zip(run(tf, tg.load(tmp_path, backend="numpy")), expected, strict=True):
        np.testing.assert_allclose(*pair, 2e-3, 1e-4, strict=True)


def test_damage_is_refused_by_name(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    files, counts = (
        [tmp_path / "saved_model.pb", *tmp_path.glob("variables/*")],
        collections.Counter(),
    )
    for seed in trials(300):
        file = sorted(files)[seed % len(files)]
        good = file.read_bytes()
        file.write_bytes(damaged_bytes(good, random.Random(seed)))
        try:
            tg.load(tmp_path)
            counts["read"] += 1
        except FormatError as error:
            assert str(tmp_path) in str(error)
            counts["refused"] += 1
        file.write_bytes(good)
    assert counts["read"] > 5 and counts["refused"] > 100
    shutil.rmtree(tmp_path / "variables")
    with pytest.raises(FormatError, match="missing"):
        tg.load(tmp_path)
