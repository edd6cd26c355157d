"""`tf.data`, against TensorFlow's."""

import functools
import types

import numpy as np
import pytest
import tensorflow

import tigon.tf

both = pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
ROWS = np.arange(14.0).reshape(7, 2)


def ragged():
    for count in range(1, 6):
        yield np.arange(count), count / 2


def late_binding(tf, Dataset):
    data = Dataset.range(3)
    for step in (10, 100):
        data = data.map(lambda x: x + step)  # noqa: B023
    return data


def windows(tf, Dataset):
    return Dataset.range(9).window(3, 2, 2).flat_map(lambda window: window.batch(3))


def generated(tf, Dataset):
    specs = tf.TensorSpec([None], tf.int32), tf.TensorSpec([])
    return Dataset.from_generator(ragged, output_signature=specs)


PIPELINES = {
    "slices": lambda tf, D: D.from_tensor_slices((ROWS, {"a": [1, 2, 3, 4, 5, 6, 7]})).batch(3),
    "whole batches": lambda tf, D: D.from_tensor_slices(ROWS).repeat(2).skip(1).batch(4, True),
    "endless": lambda tf, D: D.from_tensor_slices(ROWS).repeat().shard(3, 1).take(9).prefetch(1),
    "nothing repeated": lambda tf, D: D.range(0).repeat(),
    "map": lambda tf, D: D.from_tensor_slices((ROWS, ROWS)).batch(2).map(lambda x, y: [x + y, 1]),
    "filter": lambda tf, D: D.range(2, 20, 3).filter(lambda x: x % 2 == 0).cache().repeat(2),
    "zip": lambda tf, D: D.zip((D.range(5).enumerate(3), D.from_tensors([1.5]).repeat())).batch(2),
    "concatenate": lambda tf, D: D.range(3).concatenate(D.range(9).take_while(lambda x: x < 2)),
    "unbatch": lambda tf, D: D.from_tensor_slices((ROWS, ROWS)).batch(3).unbatch(),
    "interleave": lambda tf, D: D.range(1, 6).interleave(
        lambda x: D.from_tensors(x).repeat(x), 2, 2
    ),
    "padded": lambda tf, D: generated(tf, D).padded_batch(2),
    "padded to": lambda tf, D: generated(tf, D).padded_batch(2, ([6], []), (-1, 0.0)),
    "typed": lambda tf, D: D.from_generator(range, tf.float32, [], args=[4]).batch(3),
    "scan": lambda tf, D: D.counter(3, 2).take(4).scan(np.int64(1), lambda s, x: (s * x, (s, x))),
    "buckets": lambda tf, D: generated(tf, D).bucket_by_sequence_length(
        lambda x, _: tf.size(x), [2, 3], [2, 2, 2]
    ),
    "late binding": late_binding,
    "windows": windows,
}


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(name):
    ours, theirs = (PIPELINES[name](tf, tf.data.Dataset) for tf in (tigon.tf, tensorflow))
    for _ in range(2):
        found, expected = (list(data.as_numpy_iterator()) for data in (ours, theirs))
        tensorflow.nest.map_structure(
            lambda x, y: np.testing.assert_array_equal(x, y, strict=True), found, expected
        )
    assert int(ours.cardinality()) == int(theirs.cardinality())
    specs = tigon.tf.nest.flatten(ours.element_spec), tensorflow.nest.flatten(theirs.element_spec)
    for spec, wanted in zip(*specs, strict=True):
        assert (spec.dtype.name, list(spec.shape)) == (wanted.dtype.name, wanted.shape.as_list())


@both
def test_sample_from_datasets(tf):
    parts = [tf.data.Dataset.from_tensors(n).repeat(400) for n in (0, 1)]
    sample = functools.partial(tf.data.Dataset.sample_from_datasets, parts, [0.8, 0.2], 1)
    whole, short = (list(sample(stops).as_numpy_iterator()) for stops in (False, True))
    assert (len(whole), sum(whole), short.count(0)) == (800, 400, 400)
    assert 70 < sum(short) < 130


@both
def test_a_checkpoint_keeps_an_iterators_place(tf, tmp_path):
    first, second = (iter(tf.data.Dataset.range(9).batch(2)) for _ in range(2))
    next(first)
    path = tf.train.Checkpoint(rows=first).save(tmp_path / "place")
    next(first)
    for rows in (first, second):
        tf.train.Checkpoint(rows=rows).restore(path)
        assert [int(next(rows)[0]) for _ in range(2)] == [2, 4]


SHUFFLED = {
    "plain": lambda tf, rows: rows.shuffle(20),
    "seeded": lambda tf, rows: rows.shuffle(20, seed=3),
    "once": lambda tf, rows: rows.shuffle(20, reshuffle_each_iteration=False).repeat(2),
    "repeated": lambda tf, rows: rows.take(4).concatenate(rows).shuffle(5, 3).prefetch(2).repeat(2),
    "zipped": lambda tf, rows: tf.data.Dataset.zip(rows.shuffle(9), rows.shuffle(7)).map(tf.add),
    "inside": lambda tf, rows: rows.take(1).flat_map(
        lambda _: tf.data.Dataset.range(20).shuffle(20)
    ),
}


# TensorFlow refuses to save a shuffle inside a `flat_map`.
@pytest.mark.parametrize(
    ("tf", "name"),
    [(tigon.tf, name) for name in SHUFFLED] + [(tensorflow, name) for name in list(SHUFFLED)[:-1]],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_a_restored_iterator_goes_on_in_its_shuffled_order(tf, name, tmp_path):
    tf.random.set_seed(None)
    data, other = (SHUFFLED[name](tf, tf.data.Dataset.range(20)) for _ in range(2))
    list(data)
    rows = iter(data)
    for _ in range(6):
        next(rows)
    path = tf.train.Checkpoint(rows=rows).save(tmp_path / "place")
    rest = list(map(int, rows))
    for restored in (rows, iter(other)):
        tf.train.Checkpoint(rows=restored).restore(path).assert_consumed()
        assert list(map(int, restored))[:14] == rest[:14]
    if name == "seeded":
        assert list(map(int, other)) == list(map(int, data))


@both
def test_shuffle(tf):
    def passes(*args, **options):
        data = tf.data.Dataset.range(60).shuffle(*args, **options)
        return [[int(x) for x in data] for _ in range(2)]

    first, second = passes(5)
    assert first != second and sorted(first) == sorted(second) == list(range(60))
    assert all(value < place + 5 for place, value in enumerate(first))
    first, second = passes(60, reshuffle_each_iteration=False)
    assert first == second != sorted(first)
    seeded = []
    for _ in range(2):
        tf.random.set_seed(3)
        seeded.append(passes(60))
    assert seeded[0] == seeded[1]


@both
def test_a_staged_function_sees_new_elements_in_each_call(tf):
    total = tf.function(lambda data: data.reduce(np.int64(0), lambda total, x: total * 10 + x))
    following = tf.function(lambda iterator: next(iterator))
    assert [int(total(tf.data.Dataset.range(1, n))) for n in (3, 4)] == [12, 123]
    iterator = iter(tf.data.Dataset.range(2))
    assert [int(following(iterator)) for _ in range(2)] == [0, 1]
    with pytest.raises(tf.errors.OutOfRangeError):
        iterator.get_next()


@both
def test_bad_input(tf):
    Dataset = tf.data.Dataset
    with pytest.raises(ValueError):
        Dataset.from_tensor_slices((ROWS, [1, 2]))
    with pytest.raises(TypeError, match="infinite"):
        len(Dataset.range(2).repeat())
    for failing in (
        lambda: Dataset.range(2).batch(0),
        lambda: list(generated(tf, Dataset).batch(2)),
        lambda: list(Dataset.from_generator(ragged, (tf.int32, tf.float32), ([1], []))),
        lambda: Dataset.range(2).get_single_element(),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError):
            failing()


@both
def test_a_map_sees_attributes_and_items_as_they_were(tf):
    settings, table = types.SimpleNamespace(scale=1), {"shifts": [0]}

    class Scaler:
        def __init__(self):
            self.factor = 1

        def apply(self, x):
            return x * self.factor

    def helper(x):
        return x + table["shifts"][0]

    scaler, weight = Scaler(), tf.Variable(np.int64(1))
    data = tf.data.Dataset.range(3).map(lambda x: helper(x) * settings.scale * weight)
    data = data.map(scaler.apply).filter(lambda x: x >= settings.scale - 1)
    settings.scale, table["shifts"][0], scaler.factor = 10, 5, 7
    weight.assign(2)
    assert list(data.as_numpy_iterator()) == [0, 2, 4]


@both
def test_a_call_into_python_sees_and_changes_the_live_objects(tf):
    settings, seen = types.SimpleNamespace(scale=1), []

    def load(x):
        seen.append(int(x))
        return x * settings.scale

    data = tf.data.Dataset.range(3).map(lambda x: tf.py_function(load, [x], tf.int64))
    settings.scale = 10
    assert list(data.as_numpy_iterator()) == [0, 10, 20] and seen == [0, 1, 2]


@pytest.mark.filterwarnings("error")
def test_a_map_gives_the_eager_answer_however_it_is_run():
    tf, calls = tigon.tf, []

    def noisy(x):
        calls.append(1)
        return tf.reduce_sum(x) + tf.random.uniform([]) if x[0] > 2 else x[0]

    def on_the_host(x):
        return x.numpy().sum() + np.random.default_rng(0).random()

    large = [np.full(2**19, n, np.float32) for n in range(7)]
    ragged = [np.ones([2] * (n + 1), np.float32) for n in range(10)]
    spec = tf.TensorSpec(None)
    for function, rows in ((noisy, large), (on_the_host, large), (tf.reduce_sum, ragged)):
        data = tf.data.Dataset.from_generator(rows.__iter__, output_signature=spec)
        tf.random.set_seed(0)
        expected = [float(function(x)) for x in data]
        tf.random.set_seed(0)
        np.testing.assert_allclose([float(y) for y in data.map(function)], expected, 1e-6)
    assert len(calls) == 2 * len(large)
