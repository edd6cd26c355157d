"""Datasets of strings, ragged and sparse tensors; errors in a pipeline; and threads."""

import collections
import gc
import threading
import time

import numpy as np
import pytest
from tf.comparing import assert_alike, both, cases, plain

import tigon.tf
from tigon.tf._data import mapping

ours, Ours = tigon.tf, tigon.tf.data.Dataset
SECONDS = 60  # Only a test that fails waits so long.
PIPELINE = """(lambda D, W, R, N: ({}))(
    tf.data.Dataset,
    tf.data.Dataset.from_tensor_slices(["a b", "", "c d e", "a b"]),
    tf.ragged.constant([[3, 1], [], [4, 1, 5]]),
    tf.data.Dataset.from_tensor_slices(["1", "x", "3", "4", "", "6",
    "7"]).map(tf.strings.to_number),
)"""


@cases("""
W, W.batch(3), W.batch(2).unbatch(), W.unique(), W.filter(lambda s: s != ""), W.cache().repeat(2)
W.map(tf.strings.split), W.map(tf.strings.split).padded_batch(3), W.map(lambda s: (s + "!", "k"))
W.map(tf.strings.split).ragged_batch(3), W.map(tf.strings.split).padded_batch(2, [3], "-")
W.batch(2).map(tf.strings.split), W.batch(2).map(tf.strings.split).unbatch()
W.map(lambda s: {"n": tf.strings.length(s) * 2, "s": s}), W.enumerate().map(lambda n, s: n + 1)
W.flat_map(lambda s: D.from_tensor_slices(tf.strings.bytes_split(s))), W.reduce("", tf.add)
W.window(2).flat_map(lambda w: w.batch(2)), W.scan("", lambda t, s: (t + s, t)),
    W.batch(2).rebatch(3)
D.from_generator(lambda p: [p, "é"], tf.string, [], args=["a"]), D.range(3).map(tf.as_string)
D.from_generator(lambda: [R], output_signature=tf.RaggedTensorSpec([3, None], tf.int32))
D.from_tensors(R), D.from_tensor_slices(R),
    [x.to_list() for x in D.from_tensors(R).repeat(3).batch(2)]
D.from_tensor_slices(R).batch(2), D.from_tensor_slices(R).map(lambda row: row).batch(1).take(1)
D.from_tensors(R.to_sparse()), D.from_tensor_slices((R.to_sparse(), [1, 2, 3])).batch(2)
list(D.from_tensors((R, "a", ["b"])).as_numpy_iterator()), list(D.from_tensors(R).unbatch())
D.range(9).group_by_window(lambda n: n % 3, lambda _, w: w.batch(2), 2)
D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(4))
D.choose_from_datasets([D.range(2), D.range(5, 9)], D.range(2).repeat(4), False)
W.filter(lambda s: True).apply(tf.data.experimental.assert_cardinality(4))
tf.data.experimental.Counter(2, 3).take(2).with_options(tf.data.Options())
N.ignore_errors(), N.take(9).batch(2).ignore_errors(), N.take(3).ignore_errors(),
    N.repeat(2).ignore_errors()
D.zip(N, D.range(7)).ignore_errors(), N.prefetch(2).ignore_errors(),
    N.concatenate(N).ignore_errors()
N.map(tf.square, 2).ignore_errors(), N.shuffle(1).ignore_errors(), N.cache().ignore_errors()
D.range(2).flat_map(lambda _: N).ignore_errors(),
    D.range(3).interleave(lambda _: N, 2).ignore_errors()
D.range(300).map(lambda n: (n * n, {"odd": n % 2 == 1}, 0.5)).batch(128)
""")
def test_pipeline(code):
    assert_alike(PIPELINE.format(code))


def test_the_spec_after_decoding(tmp_path):
    ours.io.write_file(path := str(tmp_path / "image"), ours.io.encode_png(np.ones((4, 5, 3), "B")))

    def specs(tf):
        files = tf.data.Dataset.list_files(path).map(tf.io.read_file)
        decoded = files.map(lambda data: tf.io.decode_png(data, 3))
        resized = decoded.map(lambda x: tf.image.resize(x, [2, 2])).batch(2)
        return [data.element_spec for data in (files.map(tf.io.decode_jpeg), decoded, resized)]

    assert_alike(specs)


def test_a_function_that_fails_on_made_up_values_gets_real_ones():
    data = Ours.from_tensor_slices(["2", "3"])
    data = data.map(lambda s: ours.numpy_function(lambda s: np.ones([int(s), 4]), [s], "float64"))
    assert plain(data.element_spec) == ("TensorSpec", "float64", [None, 4])


@both
@pytest.mark.parametrize("known", [None, [0.9, 0.1]])
def test_rejection_resample(tf, known):
    data = tf.data.Dataset.range(10).repeat()
    data = data.rejection_resample(lambda n: tf.cast(n == 9, tf.int32), [0.5, 0.5], known, seed=1)
    classes, numbers = np.array(list(data.skip(50).take(400).as_numpy_iterator())).T
    assert (classes == (numbers == 9)).all() and 0.4 < classes.mean() < 0.6


def test_a_cache_on_disk(tmp_path):
    made = []
    data = Ours.from_generator(lambda: made.append(1) or [(1, "a"), (2, "b")], ("int32", "string"))
    data = data.cache(str(tmp_path / "cache"))
    assert plain(list(data)) == plain(list(data)) != [] and len(made) == 1
    assert [(a[1], b[0]) for a, b in Ours.zip(data, data.skip(1))] == [("a", 2)]


@both
def test_a_cache_on_disk_serves_later_datasets_once_it_is_whole(tf, tmp_path):
    def cached(*numbers):
        return tf.data.Dataset.range(*numbers).cache(str(tmp_path / "cache"))

    assert int(next(iter(cached(7, 9)))) == 7
    assert [list(map(int, data)) for data in (cached(3), cached(5, 8))] == [[0, 1, 2]] * 2


Pair = collections.namedtuple("Pair", "left right")


def varied_elements(tf):
    rows = tf.ragged.constant([[1, 2], [], [3]])
    nested = tf.ragged.constant([[["a"], []], [], [["", "b\0"]]])
    sparse = tf.SparseTensor([[0, 1], [2, 0]], [0.5, np.nan], [3, 2])
    named = {"b": Pair(np.eye(3, dtype=bool), ["x", "", "z"]), "a": np.zeros((3, 0), np.complex64)}
    return tf.data.Dataset.from_tensor_slices((rows, nested, sparse, named))


def test_a_cache_on_disk_holds_every_kind_of_element(tmp_path):
    expected = plain(list(varied_elements(ours).batch(2)))
    for count in (3, 0):
        data = varied_elements(ours).take(count).cache(str(tmp_path / "cache"))
        np.testing.assert_equal(plain(list(data.batch(2))), expected)


def test_a_damaged_cache_is_refused_by_name(tmp_path):
    data = Ours.range(2).cache(str(tmp_path / "cache"))
    list(data)
    good = (file := tmp_path / "cache.tigon-cache").read_bytes()
    flipped = [good[:n] + bytes([good[n] ^ 64]) + good[n + 1 :] for n in range(len(good))]
    for damaged in [*flipped, *[good[:n] for n in range(len(good))]]:
        file.write_bytes(damaged)
        with pytest.raises(ours.errors.DataLossError, match="tigon-cache is damaged"):
            list(data)


@both
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("source", ["numbers", "strings"])
def test_an_iterators_checkpoint_holds_its_cache(tf, tmp_path, source, is_full):
    def made():
        data = tf.data.Dataset.range(20).shuffle(20)
        if source == "strings":
            data = data.map(lambda n: {"n": Pair(n, tf.strings.as_string(n))})
        return data.cache()

    tf.random.set_seed(None)
    data = made()
    if is_full:
        list(data)
    iterator = iter(data)
    next(iterator)
    path = tf.train.Checkpoint(rows=iterator).save(str(tmp_path / "c"))
    rest, whole = plain(list(iterator)), plain(list(data))
    for other in (made(), data):
        tf.train.Checkpoint(rows=(iterator := iter(other))).restore(path).assert_consumed()
        assert plain(list(iterator)) == rest and plain(list(other)) == whole


def test_a_cache_that_a_checkpoint_cannot_give_back_assigns_nothing(tmp_path):
    def rows(function):
        list(data := Ours.range(3).map(function).cache())
        return iter(data)

    saved = ours.train.Checkpoint(rows=rows(lambda n: Pair(n, n)), x=ours.Variable(1))
    other = ours.train.Checkpoint(rows=rows(lambda n: n), x=ours.Variable(0))
    with pytest.raises(ours.errors.DataLossError, match=r"`rows/_caches/0` .* another dataset"):
        other.restore(saved.save(tmp_path / "c"))
    assert int(other.x) == 0 and list(map(int, other.rows)) == [0, 1, 2]


def load(path, label):
    image = ours.io.decode_png(ours.io.read_file(path), 3)
    name = ours.strings.split(path, "/")[-1]
    image = ours.image.random_flip_left_right(ours.image.resize(image, [4, 4]))
    return image / 255, name, label + ours.argmax(name == np.array(["0", "1", "2"]))


def under_a_condition(path, label):
    return ours.strings.length(ours.io.read_file(path)) if label % 2 == 0 else ours.constant(-1)


def with_a_computed_argument(path, label):
    return ours.strings.substr(path, -1 - label % 2, 1)


def catching(path, label):
    try:
        return ours.strings.to_number(ours.strings.split(path, "/")[-1], ours.int64) + label
    except ours.errors.InvalidArgumentError:
        return -label


def reading_the_value(path, label):
    return label + int(ours.strings.split(path, "/")[-1].numpy() == b"2") + len(path.numpy())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function", [load, under_a_condition, with_a_computed_argument, catching, reading_the_value]
)
def test_a_function_of_strings_gives_the_eager_answer(function, tmp_path, monkeypatch):
    monkeypatch.setattr(mapping, "_WORK_BEFORE_COMPILING", 2**14)
    paths = [str(tmp_path / name) for name in [*"0123456789", "x", "y"]]
    for n, path in enumerate(paths):
        pixels = np.random.default_rng(n).integers(256, size=(5 + n % 3, 6 + n % 4, 3), dtype="B")
        ours.io.write_file(path, ours.io.encode_png(pixels))
    elements = list(Ours.from_tensor_slices((paths, np.arange(12))))
    tigon.random.seed(0)  # Under TensorFlow's global seed, a map would have draws of its own.
    expected = [function(*element) for element in elements]
    tigon.random.seed(0)
    mapper = mapping.Mapper(function)
    pairs = zip(
        ours.nest.flatten(list(map(mapper, enumerate(elements)))),
        ours.nest.flatten(expected),
        strict=True,
    )
    for found, wanted in pairs:
        assert (
            found == wanted if found.dtype == ours.string else np.allclose(found, wanted, 0, 1e-5)
        )
    assert (mapper._staged is not None) == (function in (load, catching))


def test_a_map_over_many_rows_is_batched_only_where_nobody_can_tell(capsys):
    weight, seen = ours.Variable(np.int64(0)), []
    for number, found in enumerate(Ours.range(70).map(lambda n: n + weight)):
        assert found == 2 * number
        weight.assign_add(1)
    for number, _ in enumerate(Ours.range(70).map(lambda n: seen.append(n) or n)):
        assert len(seen) == number + 1
    np.random.seed(0)
    drawn = [float(x) for x in Ours.range(70).map(lambda n: n * 0 + np.random.randint(1000))]
    np.random.seed(0)
    assert drawn == [np.random.randint(1000) for _ in range(70)]
    late = Ours.range(70).map(lambda n: ours.random.uniform([]) if n > 40 else ours.constant(0.0))
    assert len({float(x) for x in late}) == 30
    assert [len(x) for x in Ours.range(70).map(ours.range)] == list(range(70))
    list(Ours.range(70).map(lambda n: ours.print("once") or n))
    assert capsys.readouterr().err.count("once") == 70
    good = []
    with pytest.raises(ours.errors.InvalidArgumentError):
        good.extend(Ours.range(70).map(lambda n: ours.gather(ours.range(50), n)))
    assert good == list(range(50))


def test_a_parallel_map_draws_for_each_row_of_a_batch(monkeypatch):
    def draws(_):
        return [ours.random.uniform([], seed=seed) for seed in (1, 1, None)]

    def noting(*args):
        batches.append(run_batch(*args))
        return batches[-1]

    batches, run_batch = [], mapping.Mapper._run_batch
    monkeypatch.setattr(mapping.Mapper, "_run_batch", noting)
    data = Ours.range(80).map(draws, 2)
    image, mask, other = np.array([*data.as_numpy_iterator(), *data.as_numpy_iterator()]).T
    assert (image == mask).all() and (image[:80] == image[80:]).all()
    assert len({*image, *other}) == 240
    assert batches and None not in batches


def test_prefetch_works_ahead_and_no_further():
    made, third = [], threading.Event()

    def numbers():
        for number in range(100):
            made.append(number)
            if number == 2:
                third.set()
            yield number

    before = set(threading.enumerate())
    iterator = iter(Ours.from_generator(numbers, ours.int32).prefetch(2))
    assert next(iterator) == 0 and third.wait(SECONDS)
    (worker,) = set(threading.enumerate()) - before
    del iterator
    gc.collect()
    worker.join(SECONDS)
    assert not worker.is_alive() and made == [0, 1, 2]


def test_a_slow_function_runs_in_several_threads_and_in_order():
    meeting = threading.Barrier(2, timeout=SECONDS)

    def slow(n):
        meeting.wait() if n else time.sleep(0.01)
        return n

    data = Ours.range(7).map(lambda n: ours.numpy_function(slow, [n], ours.int64), 2)
    assert list(data.as_numpy_iterator()) == list(range(7))


def test_threads_do_not_change_what_a_seed_gives():
    counter = ours.Variable(0)

    def noisy(x):
        return ours.reduce_sum(ours.random.normal([50_000])) + x

    def run():
        ours.random.set_seed(1)
        counter.assign(0)
        data = Ours.range(20).map(lambda _: ours.random.uniform([])).map(noisy, 3)
        data = data.map(lambda x: (noisy(x), ours.identity(counter.assign_add(1))), 3).prefetch(3)
        return [(*map(float, pair), float(ours.random.uniform([]))) for _ in "ab" for pair in data]

    first = np.array(run())
    np.testing.assert_allclose(run(), first, 1e-4)
    np.testing.assert_allclose(first[:20, 0], first[20:, 0], 1e-4)
    assert len(set(first[:20, 0])) == 20 and len(set(first[:, 2])) == 40
    assert first[:, 1].tolist() == list(range(1, 41))
