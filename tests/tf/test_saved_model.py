"""SavedModels that TensorFlow wrote give its outputs and gradients."""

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
