"""A table's gradient has a row for each lookup, as on TensorFlow, however the code is staged."""

import numpy as np
import pytest
import tensorflow
from tf.samples import A, B, assert_same

import tigon.tf

TOKENS = np.int32([[0, 2], [2, 2], [1, 2]])


def plain(tf, table, ids):
    return tf.sin(tf.nn.embedding_lookup(table, ids) * [[1.0], [2.0]])


def twice(tf, table, ids):
    return plain(tf, table, ids) * tf.gather(table, ids[0, 1])


def tied(tf, table, ids):
    return plain(tf, table, ids) * table[0]


def staged(tf, table, ids):
    return tf.function(lambda ids: twice(tf, table, ids))(ids)


def unused(tf, table, ids):
    tf.square(table)
    return plain(tf, table, ids)


def looped(tf, table, ids):
    def trip(n, state):
        return n + 1, tf.tanh(state * 2 + tf.gather(table, ids[n]))

    return tf.while_loop(lambda n, _: n < ids[0, 1] + 1, trip, (0, tf.ones([2, 4])))[1]


def branched(tf, table, ids):
    return tf.cond(ids[0, 1] > 0, lambda: plain(tf, table, ids), lambda: twice(tf, table, ids))


def unrolled(tf, table, ids):
    state = tf.ones([2, 4])
    for n in range(90):
        state = tf.sin(state + 0.01 * tf.gather(table, tf.gather(ids, n % 3)))
    return state


def staged_loop(tf, table, ids):
    """TensorFlow's own graph of this loop would give a dense gradient, unlike its eager code."""
    return (tf.function(looped) if tf is tigon.tf else looped)(tf, table, ids)


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize(
    "model", [plain, twice, tied, staged, unused, looped, branched, unrolled, staged_loop]
)
def test_clipping_sees_each_lookup(model, is_staged):
    def outcome(tf, is_staged):
        table = tf.Variable(B)

        def gradient(ids):
            with tf.GradientTape(persistent=True) as tape:
                y = model(tf, table, ids)
            return tape.gradient(y, table), tape.gradient(y, [table])

        def clipped(first, second):
            return [
                first,
                -first,
                tf.clip_by_value(tf.identity(first), -0.1, 0.1),
                tf.clip_by_norm(tf.cast(first, tf.float64), 0.1),
                tf.clip_by_global_norm([tf.scalar_mul(3, first), None], 0.1)[0][0],
                tf.linalg.global_norm(second),
            ]

        stage = tf.function if is_staged else lambda f: f
        results = stage(clipped)(*stage(gradient)(tf.constant(TOKENS)))
        kinds = [isinstance(x, tf.IndexedSlices) for x in results]
        return kinds, list(map(tf.convert_to_tensor, results))

    ours, theirs = outcome(tigon.tf, is_staged), outcome(tensorflow, False)
    assert ours[0] == theirs[0]
    assert_same(ours[1], theirs[1])


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_values_indices_and_scatters(tf):
    table = tf.Variable(A)
    with tf.GradientTape() as tape:
        y = tf.gather(table, [2, 0, 2]) * B
    slices = tape.gradient(y, table)
    assert_same([slices.values, slices.dense_shape], [B, np.int32([3, 4])])
    assert (slices.indices.numpy().tolist(), slices.shape, slices.dtype) == (
        [2, 0, 2],
        (3, 4),
        y.dtype,
    )
    table.scatter_sub(slices)
    table.scatter_add(tf.IndexedSlices(tf.constant(B[:1]), tf.constant([2])))
    table.scatter_update(tf.IndexedSlices(tf.constant(B[:1]), tf.constant([1])))
    assert_same(table, np.stack([A[0] - B[1], B[0], A[2] - B[2]]))


@pytest.mark.parametrize("stage", [lambda f: f, tigon.tf.function])
def test_slices_stand_for_the_dense_gradient(stage):
    tf, table = tigon.tf, tigon.tf.Variable(A)

    def slices_of(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.gather(x, [2, 0, 2]) * B
        return tape.gradient(y, x)

    @tf.custom_gradient
    def passing(x):
        return x, lambda _: slices_of(x)

    def uses(g):
        with tf.GradientTape() as tape:
            y = passing(table)
        return [
            *(g * 2, 2 * g, A + g, table - g, g[2], abs(g), g.sum(), tf.square(g)),
            *(tf.add_n([g, g]), tf.stack([g, g]), tf.reduce_sum(g), tf.zeros_like(g)),
            tape.gradient(y, table) if isinstance(g, tf.IndexedSlices) else g,
        ]

    dense = np.stack([B[1], 0 * B[1], B[0] + B[2]])
    assert_same(stage(lambda: uses(slices_of(table)))(), uses(tf.constant(dense)))
    np.testing.assert_allclose(stage(slices_of)(table), dense)
    assert_same(table.assign(slices_of(table)), dense)
