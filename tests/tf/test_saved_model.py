"""Each library loads the other's SavedModels, and they give the same outputs and gradients."""

import collections
import contextlib
import random
import shutil

import numpy as np
import pytest
import tensorflow
from export.damaging import ERRORS
from mutating import damage_message, damaged_bytes, trials

import tigon as tg
import tigon.tf as tf
from tigon.formats import FormatError
from tigon.formats.messages import SavedModel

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
        return tensorflow.random.poisson([], 1.0)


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
    with pytest.raises(FormatError, match="RandomPoisson"):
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
    module.batched = tf.function(lambda x: tf.vectorized_map(rounded, x[None])[0], specs)
    tf.saved_model.save(module, tmp_path)
    loaded, x = reader.saved_model.load(str(tmp_path)), reader.Variable(3.0)

    def gradients(function, *sources):
        with reader.GradientTape() as tape:
            y = function(reader.identity(x))
        return list(map(float, tape.gradient(y, sources)))

    assert gradients(loaded.stopped, x) == [3] and float(loaded.custom(2.0)) == 2
    assert float(loaded.slope(2.0)) == 7
    assert gradients(loaded.updating, x, loaded.total) == [4, 3]
    assert gradients(loaded.custom, x) == [5]
    with pytest.raises(Exception, match=r"PreventGradient|explicitly disabled"):
        gradients(loaded.batched, x)


@pytest.mark.parametrize("reader", [tf, tensorflow], ids=["tigon", "tensorflow"])
def test_a_saved_gradient_has_a_gradient_and_no_nan_from_an_unchosen_side(reader, tmp_path):
    def slope_of(f):
        return tf.function(tg.grad(lambda x: f(x).sum()), [tf.TensorSpec([2])])

    module = tf.Module()
    module.cosine, module.cube = slope_of(tf.sin), slope_of(lambda x: x * x * x + tf.exp(x))
    module.root = slope_of(lambda x: tf.where(x > 0, tf.sqrt(x), 0))
    tf.saved_model.save(module, tmp_path)
    loaded, x = reader.saved_model.load(str(tmp_path)), reader.Variable([0.0, 4.0])
    with reader.GradientTape() as tape:
        y = loaded.cosine(reader.identity(x)) + loaded.cube(reader.identity(x))
    np.testing.assert_allclose(tape.gradient(y, x), [1, 24 + np.exp(4) - np.sin(4)], 1e-6)
    assert loaded.root(reader.identity(x)).numpy().tolist() == [0, 0.25]


def with_custom_gradients(tf):
    module = tf.Module()
    module.weight = tf.Variable([1.0, 2.0])

    @tf.custom_gradient
    def softplus(x):
        power = tf.exp(x)
        return tf.math.log(1 + tf.minimum(power, 1e9)), lambda dy: dy * (1 - 1 / (1 + power))

    @tf.custom_gradient
    def weighed(x, count):
        def rule(dy, dz, variables):
            return (tf.clip_by_value(dy, -1, 1) * module.weight + dz, None), [dy * x * 7]

        return (x * module.weight, x * tf.cast(count, x.dtype)), rule

    def looped(x):
        for _ in tf.range(tf.size(x)):
            x = softplus(x) * 0.5
        return x

    specs = [tf.TensorSpec([2])]
    module.softplus = tf.function(lambda x: softplus(x * 50), specs)
    module.weighed = tf.function(lambda x: tf.add_n(list(weighed(x, tf.constant(3)))), specs)
    module.silu = tf.function(lambda x: tf.nn.silu(x) * module.weight, specs)
    module.looped = tf.function(looped, specs)
    return module


@pytest.mark.parametrize(("writer", "reader"), [(tf, tf), (tf, tensorflow), (tensorflow, tf)])
def test_custom_gradients_are_saved_and_loaded(writer, reader, tmp_path):
    def results(tf, module, name):
        x = tf.Variable([0.5, 2.0])
        with tf.GradientTape() as tape:
            y = getattr(module, name)(tf.identity(x)) * 3
        return [y, *tape.gradient(y, [x, module.weight], unconnected_gradients="zero")]

    options = writer.saved_model.SaveOptions(experimental_custom_gradients=True)
    writer.saved_model.save(with_custom_gradients(writer), str(tmp_path), options=options)
    loaded = reader.saved_model.load(str(tmp_path))
    for name in ("softplus", "weighed", "silu", "looped"):
        expected = results(tensorflow, with_custom_gradients(tensorflow), name)
        np.testing.assert_allclose(results(reader, loaded, name), expected, 1e-5, err_msg=name)


@pytest.mark.parametrize("reader", [tf, tensorflow], ids=["tigon", "tensorflow"])
def test_a_function_of_any_rank_that_prints(reader, tmp_path, capfd):
    def scaled(x):
        print("scaling", x[0].sum())
        return x[0] * module.weight

    module = tf.Module()
    module.weight = tf.Variable(2.0)
    module.scaled = tf.function(scaled, [tf.TensorSpec(None)])
    module.reset = tf.function(lambda: (module.weight.assign(0.0), None)[1], [])
    tf.saved_model.save(module, tmp_path)
    loaded = reader.saved_model.load(str(tmp_path))
    for rank in (1, 3):
        x = reader.ones([2] * rank)
        with reader.GradientTape() as tape:
            y = loaded.signatures["serving_default"](x=x)["output_0"]
        assert y.shape == x.shape[1:] and tape.gradient(y, loaded.weight) == 2 ** (rank - 1)
    with pytest.raises(Exception, match="these ranks"):
        loaded.scaled(reader.ones([]))
    assert reader is tensorflow or capfd.readouterr().out == "scaling 1.0\nscaling 4.0\n"


def test_a_server_runs_the_signatures_and_the_saver(tmp_path):
    model, v1 = counter(tf), tensorflow.compat.v1
    twice = tf.function(lambda x: {"twice": model(x, True)["y"]}, [tf.TensorSpec([2])])
    tf.saved_model.save(model, tmp_path, {"serving_default": model.halved, "other": twice})
    with v1.Session(graph=v1.Graph()) as session:
        meta = v1.saved_model.loader.load(session, ["serve"], str(tmp_path))
        first, second = meta.signature_def["serving_default"], meta.signature_def["other"]
        y = session.run(first.outputs["output_0"].name, {first.inputs["rows"].name: [[1, 3]]})
        z = session.run(second.outputs["twice"].name, {second.inputs["x"].name: [1, 1]})
        v1.train.Saver(saver_def=meta.saver_def).save(session, str(tmp_path / "again"))
    np.testing.assert_allclose([y[0], z], [[0.125, 0.75], 2 * np.sin([1, 2])], 1e-6)
    assert tf.train.load_variable(tmp_path / "again", "calls") == 4


@pytest.mark.parametrize("use_resource", [True, False])
def test_a_model_of_tensorflow_1(use_resource, tmp_path):
    v1, path = tensorflow.compat.v1, str(tmp_path / "model")
    with v1.Session(graph=v1.Graph()) as session:
        x = v1.placeholder("float32", [None, 2])
        weight = v1.Variable([2.0, 3.0], name="weight", use_resource=use_resource)
        session.run(weight.initializer)
        v1.saved_model.simple_save(session, path, {"x": x}, {"y": x * weight, "sum": x + weight})
    model = tf.saved_model.load(path, tags="serve")
    with tf.GradientTape() as tape:
        found = model.signatures["serving_default"](x=[[1.0, 5.0]])
    assert (found["y"].tolist(), found["sum"].tolist()) == ([[2, 15]], [[3, 8]])
    assert tape.gradient(found["y"], model.variables)[0].tolist() == [1, 5]
    with pytest.raises(FormatError, match="tags"):
        tf.saved_model.load(path, tags=["train"])
    shutil.rmtree(tmp_path / "model" / "variables")
    with pytest.raises(FormatError, match="missing: the value of the variable 'weight'"):
        tg.load(path)


def test_tigon_loads_an_exported_function(tmp_path):
    total = tg.Variable(1.0)
    add = tg.function(lambda x: total.assign_add(x) * 2)
    tg.export_saved_model(add.get_concrete_function(tg.TensorSpec([], tg.float64)), tmp_path)
    serve = tg.load(tmp_path).signatures["serving_default"]
    assert [float(serve(x=2.0)["output"]) for _ in range(2)] == [6, 10]


def sorts(x):
    ordered = tf.sort(x)
    return ordered, tf.argsort(x, 0), tf.nn.top_k(x, 2).values, tf.searchsorted(ordered[0], x[1])


def factorises(x):
    square = tf.matmul(x, x, transpose_b=True) + tf.eye(3)
    solved = tf.linalg.cholesky_solve(tf.linalg.cholesky(square), x)
    spectra = tf.linalg.eigvalsh(square), tf.linalg.svd(x, compute_uv=False)
    return solved, tf.linalg.det(x), *tf.linalg.slogdet(x), tf.linalg.pinv(x), *spectra


def replaces(x):
    replaced = tf.tensor_scatter_nd_update(x, [[0], [2], [0]], 2 * x)
    return replaced, x % 0.3, abs(tf.signal.rfft(x)), tf.math.erfinv(tf.stop_gradient(x) / 9)


@pytest.mark.parametrize("f", [sorts, factorises, replaces])
def test_tigon_loads_its_own_model(f, tmp_path):
    def results(function):
        with tf.GradientTape() as tape:
            tape.watch(x)
            found = function(x)
            total = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in found[:3] if y.dtype == tf.float32])
        return [*found, tape.gradient(total, x)]

    x, module = tf.constant(np.random.default_rng(1).normal(size=(3, 3)), tf.float32), tf.Module()
    module.f = tf.function(f, [tf.TensorSpec([3, 3])])
    tf.saved_model.save(module, tmp_path)
    for pair in zip(results(tf.saved_model.load(tmp_path).f), results(f), strict=True):
        np.testing.assert_allclose(*[y.numpy() for y in pair], 1e-3, 1e-4, strict=True)


def test_signatures_random_numbers_and_refusals(tmp_path):
    module = tf.Module()
    module.noisy = tf.function(lambda x: [x + tf.random.uniform([]), x])
    tf.saved_model.save(module, tmp_path, {"a": module.noisy.get_concrete_function(tf.zeros([]))})
    serve = tensorflow.saved_model.load(str(tmp_path)).signatures["a"]
    first, second = (serve(x=tensorflow.constant(5.0)) for _ in range(2))
    assert 5 <= first["output_0"] < 6 and first["output_0"] != second["output_0"]
    again = tf.saved_model.load(tmp_path).signatures["a"](x=5.0)["output_0"]
    assert again == first["output_0"].numpy()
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
    embedding, lstm = layers.Embedding(9, 4), layers.LSTM(3, dropout=0.5, return_sequences=True)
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


@pytest.mark.parametrize("has_objects", [True, False])
def test_damaged_gradients_and_signatures_are_refused(has_objects, tmp_path):
    if has_objects:
        module = with_custom_gradients(tensorflow)
        del module.softplus, module.silu, module.looped
        tensorflow.saved_model.save(module, str(tmp_path), module.weighed)
    else:
        total, spec = tg.Variable(np.float32([1, 2])), tg.TensorSpec([2], tg.float32)
        add = tg.function(lambda x: total.assign_add(x) * x)
        tg.export_saved_model(add.get_concrete_function(spec), tmp_path)
    good, counts = (file := tmp_path / "saved_model.pb").read_bytes(), collections.Counter()
    for seed in trials(60):
        model, draw = SavedModel.FromString(good), random.Random(seed)
        (meta,) = model.meta_graphs
        parts = [meta.signature_def["serving_default"], *meta.graph_def.node[:3]]
        if has_objects:
            traces, nodes = meta.object_graph_def.concrete_functions, meta.object_graph_def.nodes
            parts = [traces[name] for name in sorted(traces) if "grad" in name]
            parts += [node for node in nodes if node.HasField("captured_tensor")]
        damage_message(draw.choice(parts), draw)
        file.write_bytes(model.SerializeToString())
        try:
            signatures = tg.load(tmp_path, backend="numpy").signatures
        except FormatError as error:
            assert str(tmp_path) in str(error)
            continue
        with contextlib.suppress(*ERRORS):
            serve = signatures["serving_default"]
            tg.grad(lambda x, serve=serve: sum(serve(x=x).values(), x).sum())(tf.ones([2]))
            counts["ran"] += 1
    assert 10 < counts["ran"] < len(trials(60))
