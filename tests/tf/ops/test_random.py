"""Random ops have TensorFlow's distributions."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow
from tf.samples import PICTURES

import tigon.tf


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


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_more_random_numbers(tf):
    tf.random.set_seed(1)
    generator, pixels = tf.random.Generator.from_seed(1), np.arange(4.0).reshape(2, 2, 1)
    means = [
        tf.random.gamma([4000], [6.0], 2.0),
        tf.random.poisson([4000], 3.0),
        tf.random.stateless_normal([4000], tf.random.split([1, 2], 3)[2], 3),
        tf.random.stateless_normal([4000], [1, 2], 3),
        tf.random.stateless_uniform([4000], [1, 2], 2, 4),
        tf.random.stateless_truncated_normal([4000], [1, 2], 3),
        tf.random.stateless_categorical([[-99, -99, 0, -99, 0.0]], 4000, [1, 2]),
        generator.normal([4000], 3),
        generator.split(2)[1].uniform([4000], 2, 4),
        tf.random_normal_initializer(3)([4000]),
        tf.random_uniform_initializer(2, 4)([4000]),
        tf.image.random_flip_left_right(np.tile(pixels * 6, (4000, 1, 1, 1)))[:, 0, 0] / 1,
        tf.image.random_flip_up_down(np.tile(pixels * 3, (4000, 1, 1, 1)))[:, 0, 0],
    ]
    np.testing.assert_allclose([np.mean(x) for x in means], 3, atol=0.2)
    assert not np.array_equal(generator.normal([3]), generator.normal([3]))
    assert np.array_equal(*[tf.random.stateless_normal([3], [4, 5]) for _ in range(2)])
    assert {int(tf.image.random_crop(pixels, [1, 1, 1])[0, 0, 0]) for _ in range(60)} == {
        0,
        1,
        2,
        3,
    }
    assert np.ptp(tf.nn.dropout(tf.ones([50, 3]), 0.5, [50, 1]), 1).max() == 0
    shifted = [tf.image.random_brightness(pixels, 0.5)[0, 0, 0].numpy() for _ in range(60)]
    assert -0.5 <= min(shifted) < -0.3 < 0.3 < max(shifted) <= 0.5
    for name in ("contrast", "saturation"):
        drawn = getattr(tf.image, f"random_{name}")(PICTURES, 0.5, 0.5001)
        np.testing.assert_allclose(
            drawn, getattr(tf.image, f"adjust_{name}")(PICTURES, 0.5), atol=1e-3
        )
    np.testing.assert_allclose(tf.image.random_hue(PICTURES, 1e-5), PICTURES, atol=1e-3)


@pytest.mark.parametrize("unique", [True, False])
def test_candidates_come_as_often_as_tensorflows(unique):
    def means(tf):
        tf.random.set_seed(0)
        sample = tf.random.log_uniform_candidate_sampler
        draws = [sample([[0, 5]], 2, 4, unique, 6) for _ in range(400)]
        counts = [np.bincount(draw.sampled_candidates, minlength=6) for draw in draws]
        assert (np.max(counts) == 1) == unique
        return [*np.mean(counts, 0), *np.mean([draw.true_expected_count[0] for draw in draws], 0)]

    np.testing.assert_allclose(means(tigon.tf), means(tensorflow), 0.1, 0.08)


def test_only_an_op_with_a_seed_repeats_from_run_to_run():
    code = """import tigon.tf as tf
draw = lambda *_: tf.random.normal([3], seed=2)
print(tf.function(draw)(), *tf.data.Dataset.range(2).map(draw))
for s in 1, 1, None: print(tf.random.normal([3], seed=s))"""
    runs = [subprocess.check_output([sys.executable, "-c", code]).splitlines() for _ in range(2)]
    assert runs[0][:3] == runs[1][:3] and len({*runs[0], *runs[1]}) == 5


both = pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])


def distinct(tensors):
    return len({x.numpy().tobytes() for x in tensors})


@both
@pytest.mark.parametrize("is_stageable", [True, False])
def test_an_image_stays_with_its_mask(tf, is_stageable):
    def augment(x):
        x = tf.image.random_flip_left_right(x, seed=7)
        return tf.image.random_crop(x + 0 * tf.random.normal([]), [2, 2, 1], seed=7)

    def paired(image, mask):
        if not is_stageable:
            tf.py_function(lambda: 0, [], tf.int32)
        return augment(image), augment(mask)

    x = tf.reshape(tf.range(16.0), [4, 4, 1])
    pairs = list(tf.data.Dataset.from_tensors((x, x)).repeat(60).map(paired))
    assert all(distinct(pair) == 1 for pair in pairs)
    assert distinct(image for image, _ in pairs) > 6  # The row and the column are independent.


@both
def test_seeded_ops_draw_alike_in_a_call_and_anew_in_the_next(tf):
    def draw(*_):
        return tf.random.uniform([8], seed=3)

    inner = tf.function(draw)
    pair = tf.function(lambda: (draw(), draw(), tf.random.uniform([8], seed=4)))
    calls = [pair() for _ in range(3)]
    assert [distinct(call) for call in calls] == [2] * 3 and distinct(c[0] for c in calls) == 3
    assert distinct([draw(), draw()]) == distinct([inner(), inner()]) == 2
    assert distinct(tf.random_normal_initializer(seed=1)([3]) for _ in range(2)) == 1


@both
@pytest.mark.parametrize("trips", [2, 5])
def test_a_seeded_op_draws_anew_on_each_trip_of_a_loop(tf, trips):
    def draw(*_):
        return tf.random.uniform([8], seed=3)

    def in_python(numbers):
        rows = tf.TensorArray(tf.float32, trips)
        for n in numbers:
            rows = rows.write(tf.cast(n, tf.int32), draw())
        return rows.stack()

    def explicit():
        start = 0, tf.TensorArray(tf.float32, trips)
        body = lambda n, rows: (n + 1, rows.write(n, draw()))  # noqa: E731
        return tf.while_loop(lambda n, _: n < trips, body, start)[1].stack()

    data = tf.data.Dataset.range(trips)
    for numbers in (tf.range(trips), data):
        assert distinct(tf.function(in_python)(numbers)) == trips
    for loop in (explicit, lambda: tf.map_fn(draw, tf.zeros([trips]))):
        assert distinct(tf.function(loop)()) == trips


@both
@pytest.mark.parametrize("is_stageable", [True, False])
@pytest.mark.parametrize("in_dataset", [True, False])
def test_seeded_ops_in_a_while_draw_in_step_and_anew(tf, is_stageable, in_dataset):
    def draw():
        return tf.random.uniform([], seed=3)

    def loop(trips):
        if not is_stageable:
            tf.py_function(lambda: 0, [], tf.int32)
        n, pairs = tf.constant(0), tf.zeros([4, 2])
        while n < trips:
            pairs = tf.concat([pairs[1:], [[draw(), draw()]]], 0)
            # This adds 1, but only after the draws: TensorFlow's trips would otherwise race.
            n += tf.cast(tf.reduce_max(pairs) < 1, tf.int32)
        return pairs

    mapped = tf.data.Dataset.from_tensors(4).repeat(3).map(loop)
    calls = list(mapped) if in_dataset else [tf.function(loop)(tf.constant(4))]
    for pairs in calls:
        assert distinct(pairs[:, 0]) == 4 and distinct([pairs[:, 0], pairs[:, 1]]) == 1


@both
@pytest.mark.parametrize("is_first", [True, False])
def test_a_seeded_op_in_a_branch_draws_as_those_around_it(tf, is_first):
    def draw():
        return tf.random.uniform([8], seed=3)

    @tf.function
    def draws(flag):
        before = [] if is_first else [draw()]
        image = draw() if flag else tf.zeros([8])
        mask = tf.cond(flag, draw, lambda: tf.zeros([8]))
        return [*before, image, mask, draw()]

    calls = [draws(tf.constant(flag)) for flag in (True, True, False, False)]
    assert [distinct(call) for call in calls[:2]] == [1, 1]
    assert distinct(call[-1] for call in calls) == 4


@both
def test_seeded_ops_draw_apart_where_tensorflow_is_eager(tf):
    def pair():
        return [tf.random.uniform([8], seed=3) for _ in range(2)]

    assert distinct(tf.function(lambda: tf.py_function(pair, [], [tf.float32] * 2))()) == 2
    tf.config.run_functions_eagerly(True)
    try:
        assert distinct(tf.function(pair)()) == 2
    finally:
        tf.config.run_functions_eagerly(False)


@both
def test_a_seeded_op_does_not_depend_on_other_draws(tf):
    def draw(*_):
        return tf.random.uniform([8], seed=3)

    def draws(disturb):
        tf.random.set_seed(None)
        found = []
        for make in (lambda: draw, lambda: tf.function(draw), lambda: tf.function(lambda: draw())):
            f = make()
            for _ in range(2):
                disturb()
                found.append(f())
        return found

    quiet = draws(lambda: None)
    noisy = draws(lambda: (tf.random.uniform([]), tf.random.uniform([], seed=4)))
    np.testing.assert_equal([x.numpy() for x in quiet], [x.numpy() for x in noisy])
    assert distinct(quiet[:2]) == distinct(quiet[2:]) == 2


@both
def test_eager_shuffles_of_two_dtypes_stay_in_step(tf):
    tf.random.set_seed(None)
    x, y = (tf.random.shuffle(tf.range(30, dtype=t), seed=1) for t in (tf.float32, tf.int64))
    assert x.numpy().tolist() == y.numpy().tolist() != list(range(30))


@both
def test_the_global_seed_changes_what_a_seeded_op_draws(tf):
    def draws(seed):
        tf.random.set_seed(seed)
        order = next(iter(tf.data.Dataset.range(30).shuffle(30, seed=3).batch(30)))
        return order, tf.function(lambda: tf.random.uniform([8], seed=3))()

    for results in zip(draws(1), draws(2), draws(1), strict=True):
        assert distinct(results) == 2 and distinct(results[::2]) == 1


@both
@pytest.mark.parametrize("threads", [None, 2])
def test_seeded_maps_of_two_datasets_stay_in_step(tf, threads):
    def noisy(data):
        return data.map(lambda _: tf.random.uniform([2], seed=3), threads)

    rows = tf.data.Dataset.range(300)
    if tf is tensorflow:
        threads = None  # Its threads race for the numbers.
    data = tf.data.Dataset.zip(noisy(rows), noisy(rows.filter(lambda n: n >= 0))).repeat(2)
    first, second = list(data), list(data)
    assert all(distinct([*one, *other]) == 1 for one, other in zip(first, second, strict=True))
    assert distinct(x for x, _ in first) == 600
    assert distinct(rows.take(3).flat_map(lambda _: noisy(rows.take(2)))) == 6
    some = rows.take(40).filter(lambda _: tf.random.uniform([], seed=3) < 0.5).batch(40)
    assert distinct([*some, *some]) == 1


@both
def test_a_seeded_op_draws_for_each_row_of_a_vectorized_map(tf):
    def draws():
        return tf.vectorized_map(lambda x: x + tf.random.uniform([2], seed=1), tf.zeros([3]))

    staged = tf.function(draws)
    assert distinct(draws()) == 3 and distinct([*staged(), *staged()]) == 6


@both
@pytest.mark.parametrize("seed", [None, 4])
def test_an_eager_vectorized_map_starts_its_draws_again(tf, seed):
    def draws(op_seed):
        tf.random.uniform([])
        return tf.vectorized_map(lambda x: x + tf.random.uniform([2], seed=op_seed), tf.zeros([3]))

    tf.random.set_seed(seed)
    assert distinct([draws(1), draws(1)]) == 1 and distinct([*draws(1), *draws(2)]) == 6
    assert distinct([*draws(None), *draws(None)]) == (6 if seed is None else 3)


@both
@pytest.mark.parametrize("place", ["top", "branch", "function", "nested", "python"])
def test_seeded_vectorized_maps_in_a_function_stay_in_step(tf, place):
    def draw(x):
        return x + tf.random.uniform([2], seed=1)

    inner = tf.function(draw)
    row = {
        "branch": lambda x: tf.cond(x < 1, lambda: draw(x), lambda: tf.zeros([2])),
        "function": inner,
        "nested": lambda x: tf.vectorized_map(draw, tf.stack([x, x])),
    }.get(place, draw)

    def pair(x, flag):
        if place == "python":
            tf.py_function(lambda: 0, [], tf.int32)
        first = tf.cond(flag, lambda: tf.vectorized_map(row, x), lambda: tf.vectorized_map(row, x))
        return first, tf.vectorized_map(row, x)

    tf.random.set_seed(None)
    inner(tf.constant(0.0))
    calls = [f(tf.zeros([3]), tf.constant(True)) for f in [tf.function(pair)] * 2]
    assert [distinct(call) for call in calls] == [1, 1]
    assert distinct(x for call in calls for x in call[0]) == 6
    again = tf.function(lambda x, flag: pair(x, flag))(tf.zeros([3]), tf.constant(True))
    assert distinct([*again, *calls[0]]) == 1


def test_a_seeded_op_in_a_loop_of_a_vectorized_map_draws_for_each_row_and_trip():
    tf = tigon.tf

    def walk(trips):
        rows = tf.zeros([3, 2])
        for _ in tf.range(trips):
            rows = tf.concat([rows[1:], [tf.random.uniform([2], seed=1)]], 0)
        return rows

    def draws():
        return tf.reshape(tf.vectorized_map(walk, tf.constant([3, 4])), [6, 2])

    staged = tf.function(draws)
    assert distinct([*draws(), *draws()]) == 6 and distinct([*staged(), *staged()]) == 12


def test_a_seeded_vectorized_map_draws_for_each_member_of_a_batch_and_element_of_a_dataset():
    tf = tigon.tf

    def draws(x):
        return tf.vectorized_map(lambda x: x + tf.random.uniform([2], seed=1), x)

    zeros = tf.zeros([80, 3])
    data = tf.data.Dataset.from_tensor_slices(zeros).map(draws)
    assert distinct(tf.function(tigon.batch(draws))(zeros)) == distinct([*data, *data]) == 80
    any_length = tf.function(draws, [tf.TensorSpec([None])])
    assert distinct([*any_length(zeros[0]), *any_length(zeros[:, 0])]) == 83


STAGES = {
    "map": lambda data, draw: data.map(draw),
    "map of a stream": lambda data, draw: data.filter(lambda n: n >= 0).map(draw),
    "filter": lambda data, draw: data.filter(lambda n: draw(n)[0] < 0.5),
    "scan": lambda data, draw: data.scan(0, lambda state, n: (state, draw(n))),
    "flat_map": lambda data, draw: data.take(3).flat_map(lambda _: data.take(2).map(draw)),
    "group_by_window": lambda data, draw: data.group_by_window(
        lambda n: n % 2, lambda _, window: window.map(draw), 40
    ),
}


@both
@pytest.mark.parametrize("stage", STAGES)
def test_after_set_seed_each_iterator_draws_alike(tf, stage):
    def made():
        return STAGES[stage](tf.data.Dataset.range(80), lambda _: tf.random.uniform([2])).batch(99)

    tf.random.set_seed(None)
    unseeded = made()
    tf.random.set_seed(3)
    data = made()
    first = [*data, *data, *made()]
    assert distinct(first) == 1 and distinct(first[0]) == len(first[0])
    assert distinct(data.repeat(2)) == distinct([*unseeded, *unseeded]) == 2
    tf.random.set_seed(4)  # Too late for those that have been made.
    assert distinct([*first, *data]) == 1 and distinct([*first, *made()]) == 2


@both
def test_after_set_seed_only_py_function_goes_on_drawing(tf):
    def draw(_):
        return tf.py_function(lambda: tf.random.uniform([2]), [], tf.float32)

    tf.random.set_seed(3)
    rows = tf.data.Dataset.range(3)
    data = rows.map(draw)
    assert distinct([*data, *data]) == 6
    orders = rows.flat_map(lambda _: tf.data.Dataset.range(30).shuffle(30).batch(30))
    assert distinct([*orders, *orders]) == 1


def test_after_set_seed_threads_and_batches_draw_as_a_plain_map():
    tf = tigon.tf
    tf.random.set_seed(3)
    sources = tf.data.Dataset.range(300), tf.data.Dataset.range(300).filter(lambda n: n >= 0)
    maps = [x.map(lambda _: tf.random.uniform([2]), n) for x in sources for n in (None, 2)]
    assert distinct(batch for data in maps * 2 for batch in data.batch(300).prefetch(1)) == 1
