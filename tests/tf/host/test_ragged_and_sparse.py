"""Ragged and sparse tensors and lookup tables, against TensorFlow's."""

import numpy as np
import pytest
from tf.comparing import assert_alike, assert_both_raise, both, cases

import tigon.tf

VALUES = """(lambda R, D, U, T, S: ({}))(
    tf.ragged.constant([[3, 1, 4], [], [5, 9], [2]]),
    tf.ragged.constant([[[1.0], [2.0, 3.0]], [], [[], [4.0], [5.0, 6.0, 7.0]]]),
    tf.ragged.constant([[[1, 2], [3, 4]], [[5, 6]]], ragged_rank=1),
    tf.ragged.constant([["a", "b"], ["c"]]),
    tf.SparseTensor([[0, 1], [2, 0], [2, 3]], [1.0, -2.0, 3.0], [3, 4]),
)"""


@cases("""
R, D, U, T, tf.ragged.constant([[], []]), tf.ragged.constant([1, 2]),
    tf.ragged.constant([[1], [2.5]])
tf.ragged.constant([np.arange(2), np.arange(1)], tf.int32), tf.is_tensor(R), R.ragged_rank
tf.RaggedTensor.from_row_splits([1, 2, 3], [0, 0, 3]), tf.RaggedTensor.from_row_lengths(R, [3, 1])
tf.RaggedTensor.from_value_rowids([1, 2], [0, 2], 4), tf.RaggedTensor.from_tensor([[1, 2], [3, 4]])
tf.RaggedTensor.from_tensor(R.to_tensor(), padding=0), tf.RaggedTensor.from_sparse(R.to_sparse())
tf.RaggedTensor.from_tensor(T.to_tensor(), [1, 5]),
    tf.RaggedTensor.from_tensor(T.to_tensor(), padding="")
D.values, D.flat_values, D.row_splits, D.row_lengths(), D.row_lengths(2),
    D.value_rowids(), D.nrows()
D.bounding_shape(), U.bounding_shape(), R.bounding_shape(1), R.numpy(), U.numpy(), repr(T)
R.to_tensor(), D.to_tensor(-1.0), U.to_tensor(), T.to_tensor("-"), R.to_tensor(shape=[None, 2])
D.to_tensor(shape=[4, 1, 5]), U.to_tensor(shape=[1, 3, 2]), D.to_sparse(), U.to_sparse()
D.merge_dims(0, 1), D.merge_dims(1, 2), D.merge_dims(0, -1), U.merge_dims(1, 2), R.merge_dims(0, 1)
R[0], R[-1], R[1:], R[::2], R[2, 1], R[:, :2], R[:, -1:], R[:, ::-1], R[..., 1:], R[tf.constant(2)]
D[2], D[2, 2, 1:], D[:, 1:], D[:, :, :1], D[..., :2], U[:, :, 0], R[:, None], R[..., None], list(T)
R + 1, 2 * R, R * R, -R, R / 2, R > 2, R == 1, T + "!", T == "a",
    R + [[1], [2], [3], [4]], U * [1, 10]
tf.cast(R, tf.float32), tf.square(D), tf.maximum(R, 3), tf.where(R > 2, R, 0), tf.equal(T, "c")
tf.zeros_like(R), tf.identity(T), tf.size(D), tf.rank(D), tf.clip_by_value(R, 2, 4)
tf.reduce_sum(R), tf.reduce_sum(R, 0), tf.reduce_sum(R, 1), tf.reduce_sum(D, -1),
    tf.reduce_sum(U, 2)
tf.reduce_max(R, 1), tf.reduce_min(R, 0), tf.reduce_prod(R, 1), tf.reduce_sum(D, [1, 2])
tf.reduce_mean(R, 1), tf.reduce_mean(D), tf.reduce_sum(R, 1, keepdims=True), tf.reduce_sum(U, 1)
tf.reduce_any(R > 4, 1), tf.reduce_all(R > 1, 1), tf.reduce_all(R > 0)
tf.concat([R, R], 0), tf.concat([R, R[:, :1]], 1), tf.concat([[["<"], ["<"]], T], 1)
tf.concat([D, D], 2), tf.stack([R, R]), tf.stack([R, R], 1), tf.ragged.stack([[1, 2], [3]])
tf.gather(R, [2, 0]), tf.gather(R, 2), tf.gather(tf.range(10) * 2, R), tf.reverse(R, [1])
tf.expand_dims(R, 0), tf.expand_dims(R, 1), tf.expand_dims(R, -1), tf.squeeze(R[:, None], [1])
tf.ragged.map_flat_values(tf.add, R, R), tf.ragged.boolean_mask(R, R > 2),
    tf.ragged.range([2, 0, 3])
tf.ragged.boolean_mask([[1, 2], [3, 4]], [[True, False], [True, True]]), R.with_values(tf.range(6))
tf.map_fn(lambda row: row[:1], R), tf.map_fn(tf.size, R, fn_output_signature=tf.int32)
S, tf.sparse.to_dense(S), tf.sparse.to_dense(S, 7.0), tf.sparse.to_dense(T.to_sparse()),
    list(S.shape)
tf.sparse.from_dense([[0, 2], [3, 0]]), tf.sparse.from_dense(["", "a"]), S * 2.0, S / 2.0
tf.sparse.reorder(tf.SparseTensor([[1], [0]], ["a", "b"], [2])), tf.sparse.reshape(S, [-1, 6])
tf.sparse.expand_dims(S, 1), tf.sparse.map_values(tf.add, S, S), tf.cast(S, tf.int32), tf.abs(S)
tf.sparse.sparse_dense_matmul(S, tf.ones([4, 2])), tf.shape(S), tf.size(S), tf.rank(S)
tf.function(lambda x: x[:, :1] * 2)(R), tf.function(tf.sparse.to_dense)(S)
tf.function(lambda x: x.to_tensor(), [tf.RaggedTensorSpec([None, None], tf.int32)])(R)
""")
def test_value(code):
    assert_alike(VALUES.format(code))


@cases("""
tf.ragged.constant([[1], 2])
tf.RaggedTensor.from_row_splits([1, 2], [0, 1])
tf.RaggedTensor.from_value_rowids([1, 2], [1, 0])
R[4]
R[:, 0]
R + R[:, :1]
R + [1, 2]
tf.convert_to_tensor(S)
tf.SparseTensor([[0]], [1, 2], [3])
tf.sparse.to_dense(tf.SparseTensor([[3]], [1], [3]))
tf.sparse.to_dense(tf.SparseTensor([[1], [0]], [1, 2], [3]))
""")
def test_error(code):
    assert_both_raise(VALUES.format(code))


def test_a_gradient_passes_through_ragged_values():
    def gradient(tf):
        values = tf.constant([1.0, 2.0, 3.0])
        with tf.GradientTape() as tape:
            tape.watch(values)
            rows = tf.RaggedTensor.from_row_lengths(values, [2, 1])
            total = tf.reduce_sum(rows[:, :1].to_tensor() ** 2) + tf.reduce_mean(rows, 1)
        return tf.convert_to_tensor(tape.gradient(total, values))

    assert_alike(gradient)


def table(tf, keys, values, default):
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), default)


def test_static_tables(tmp_path):
    (path := tmp_path / "words").write_bytes(b"cat\t7\r\ndog\t9\n")

    def lookups(tf):
        words, numbers = (
            table(tf, ["a", "b"], [1, 2], -1),
            table(tf, [9, 3, 5], [0.5, 1.5, 2.5], 0.0),
        )
        ragged, index = tf.ragged.constant([["b"], ["z", "a"]]), tf.lookup.TextFileIndex

        def from_file(*columns):
            return tf.lookup.TextFileInitializer(str(path), *columns)

        lines = from_file(tf.int64, index.LINE_NUMBER, tf.string, index.WHOLE_LINE)
        hashing = tf.lookup.StaticVocabularyTable(from_file(tf.string, 0, tf.int64, 1), 50)
        return [
            *(words[tf.constant("b")], words.lookup(ragged), words.lookup(ragged.to_sparse())),
            *(numbers.lookup(tf.constant([[3, 4], [10, 9]])), words.size(), hashing.size()),
            tf.function(lambda x: numbers.lookup(x + 1))(tf.range(10)),
            tf.lookup.StaticHashTable(lines, "?").lookup(tf.constant([1, 2], tf.int64)),
            hashing.lookup(tf.constant(["dog", "eel"])),
        ]

    assert_alike(lookups)


@pytest.mark.filterwarnings("error")
def test_a_table_of_numbers_is_compiled_and_guarded():
    tf, held = tigon.tf, {}
    staged = tf.function(lambda x: held["table"].lookup(x))
    for value in (1, 2):
        held["table"] = table(tf, [7], [value], 0)
        assert [staged(tf.constant([7, 8])).tolist() for _ in range(20)] == [[value, 0]] * 20


@both
@pytest.mark.filterwarnings("ignore:.*plain Python")
def test_a_mutable_table(tf):
    counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)

    @tf.function
    def count(words):
        counts.insert(words, counts.lookup(words) + 1)
        return counts.size()

    assert [int(count(tf.constant(words))) for words in (["a"], ["a", "b"], ["c"])] == [1, 2, 3]
    counts.remove(tf.constant(["b", "z"]))
    assert dict(zip(*[x.numpy() for x in counts.export()], strict=True)) == {b"a": 2, b"c": 1}


@both
def test_bad_tables(tf, tmp_path):
    with pytest.raises(tf.errors.FailedPreconditionError):
        table(tf, ["a", "a"], [1, 2], 0)
    with pytest.raises(TypeError):
        table(tf, np.array([1]), [1], 0).lookup(tf.constant([1], tf.int32))
    (path := tmp_path / "words").write_text("a\n\nb\n")
    with pytest.raises(tf.errors.InvalidArgumentError, match="words"):
        tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1), 0
        )
