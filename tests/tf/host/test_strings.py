"""Tensors of strings and `tf.strings`, against TensorFlow's."""

import copy
import pickle
import random
import string

import numpy as np
import pandas as pd
import pytest
from tf.comparing import assert_alike, assert_both_raise, both, cases, plain

import tigon as tg
import tigon.tf

NAMES = {
    "pd": pd,
    "W": ["The cat", "", " a  b\tc\n", "Ünï çödé 日本", "x\0"],
    "M": [["a", "b b", "c"], ["dd", "", "a"]],
    "R": [["a b", "c"], [], ["", "d e f", "G"]],
    "BAD": [b"a\xffb", b"\xe6\x97", b"\x80"],
}


@cases("""
tf.constant("é"), tf.constant(b"a\\0"), tf.constant(W), tf.constant([], tf.string)
tf.constant(np.array(M)), tf.constant(np.array([b"a", b"bc"])), tf.constant(np.array(W, object))
tf.convert_to_tensor(pd.Series(["a", "b"])), tf.convert_to_tensor([tf.constant("a"), "b"])
tf.constant("a", shape=[2]), tf.constant(M, shape=[3, 2]), tf.constant(M, "string")
tf.constant(M)[1], tf.constant(M)[:, -1], tf.constant(M)[tf.constant(1), None, ::2]
tf.constant(M)[0, 0].numpy(), tf.constant(M).numpy(), list(tf.constant(M)), len(tf.constant(M))
tf.constant(M) == "a", tf.constant("a") != np.array(M), np.array(["a", "b"]) == tf.constant("a")
tf.constant(M) + "!", "<" + tf.constant("a"), tf.add("a", ["b", "c"])
tf.equal(M, "a"), tf.not_equal(tf.constant("a"), M), tf.argmax(tf.constant("c") == M[0])
f"{tf.constant('a')} {tf.constant(['a'])}", bool(tf.constant("")), int(tf.constant("12"))
tf.constant(M).dtype == tf.string, tf.constant(1).dtype == tf.string, tf.as_dtype("string").name
isinstance(tf.constant("a"), tf.Tensor), tf.is_tensor(tf.constant("a")), tf.string.is_floating
tf.shape(M), tf.size(M), tf.rank(M), tf.identity(M), tf.cast(M, tf.string), tf.stop_gradient(M)
tf.reshape(M, [-1]), tf.expand_dims("a", -1), tf.squeeze([["a"]]), tf.transpose(M)
tf.concat([M, tf.constant(M)], 1), tf.stack([W, W], 1), tf.stack(["a", "b"]), tf.unstack(M)
tf.gather(W, [[3], [0]]), tf.gather(M, 2, axis=1), tf.gather_nd(M, [[1, 0]]), tf.split(M, 3, 1)
tf.boolean_mask(M, [False, True]), tf.where(tf.constant(M) == "a", "A", M), tf.reverse(W, [0])
tf.tile(M, [1, 2]), tf.repeat(["a", "b"], [2, 1]), tf.fill([2], "z"), tf.broadcast_to("a", [2])
tf.pad(["a"], [[1, 2]]), tf.pad(["a"], [[1, 0]], constant_values="p"), tf.slice(M, [0, 1], [1, 2])
tf.unique(["b", "a", "b"]), tf.unique_with_counts(["b", "a", "b"], tf.int64), tf.roll(W, 1, 0)
tf.zeros([2], tf.string), tf.zeros_like(M), tf.zeros_like(M, tf.int32), tf.ensure_shape(W, [5])
tf.map_fn(tf.strings.upper, tf.constant(W)), sorted(tf.random.shuffle(W).numpy())
tf.map_fn(tf.as_string, tf.range(3), fn_output_signature=tf.string)
tf.py_function(lambda s: s.numpy().decode().title(), ["ab c"], tf.string)
tf.function(lambda: tf.numpy_function(lambda s, t: [len(s), t], ["ab", W], ["int64", "string"]))()
tf.compat.as_bytes("é"), tf.compat.as_str_any(b"a"), tf.compat.as_str_any(3)
tf.strings.length(W), tf.strings.length(W, "UTF8_CHAR"), tf.strings.length(BAD, "UTF8_CHAR")
tf.strings.lower(W), tf.strings.upper(W), tf.strings.lower(W[:4], "utf-8"),
    tf.strings.upper("é", "utf-8")
tf.strings.strip(W), tf.strings.lower(tf.ragged.constant(R)), tf.strings.lower(np.array(["AB"]))
tf.strings.substr(W, 0, 2), tf.strings.substr("hello", [-2, 5, 1], [9, 1, -1])
tf.strings.substr(W[3], 1, 2, "UTF8_CHAR"), tf.strings.substr(W[3], -2, 1, "UTF8_CHAR")
tf.strings.join(["a", W, "b"], "-"), tf.strings.join([tf.ragged.constant(R), "!"])
tf.strings.join(["a", "b\\0"], "\\0"), tf.strings.join(tf.constant(["a", "b"]))
tf.strings.reduce_join(M), tf.strings.reduce_join(M, 0, True, ","),
    tf.strings.reduce_join(M, [0, 1])
tf.strings.reduce_join(tf.ragged.constant(R), -1, separator="+"), tf.strings.reduce_join("a")
tf.strings.reduce_join(M, [1, 0]), tf.strings.reduce_join(tf.ragged.constant(R))
tf.strings.split(W), tf.strings.split(W, " "), tf.strings.split("a/b//", "/"), tf.strings.split(M)
tf.strings.split(W, maxsplit=1), tf.strings.split("a<>b<>c", "<>", 1), tf.strings.split("")
tf.strings.split(tf.ragged.constant(R)), tf.strings.split("a b c", maxsplit=0),
    tf.strings.split([M])
tf.strings.bytes_split(W), tf.strings.unicode_split(W, "UTF-8"),
    tf.strings.unicode_split("é", "UTF-8")
tf.strings.unicode_decode(W, "UTF-8"), tf.strings.unicode_decode(BAD, "UTF-8", replacement_char=63)
tf.strings.unicode_decode(BAD, "UTF-8", "ignore"), tf.strings.unicode_encode([72, 233], "UTF-16-BE")
tf.strings.unicode_encode(tf.ragged.constant([[72, 0xD800], [], [0x65E5]]), "UTF-8")
tf.strings.ngrams(W, 2), tf.strings.ngrams(M, [1, 3], "|"),
    tf.strings.ngrams(tf.strings.split(W), 2)
tf.strings.ngrams(tf.ragged.constant(R), 3, pad_values=("<", ">"))
tf.strings.ngrams(tf.ragged.constant(R), 3, pad_values="_", padding_width=1)
tf.strings.ngrams(tf.ragged.constant(R), 3, preserve_short_sequences=True)
tf.strings.regex_full_match(W, r".*\\p{Han}"), tf.strings.regex_full_match(M, "[[:alpha:]]+")
tf.strings.regex_replace(W, r"(\\w) +(\\w)", r"\\2\\\\\\1\\0"), tf.strings.regex_replace(W, "", "-")
tf.strings.regex_replace(W, "[a-c]", "_", False), tf.strings.regex_replace(W, "[^ a-z]", "")
tf.strings.regex_replace(W, "a*", "-"), tf.strings.regex_replace(W, "^|$", "#")
tf.strings.to_number(["1.5", " -2e3 ", "inf", "NaN", ".5", "+1", "0x10", "1e99"])
tf.strings.to_number(["-7", " 12 ", "2147483647"], tf.int32),
    tf.strings.to_number("0.1", tf.float64)
tf.strings.to_hash_bucket_fast(W + ["long" * 30], 2**40)
tf.strings.to_hash_bucket_strong(W, 2**40, [1, 2**62])
tf.as_string([1, -20]), tf.as_string([0.5, 1e20, np.nan, -np.inf]), tf.as_string([True, False])
tf.as_string(3.14159, 2), tf.as_string(3.14159, scientific=True), tf.as_string(0.25, shortest=True)
tf.as_string([7], width=3, fill="0"), tf.as_string(1.5, width=12), tf.as_string(["a"])
tf.strings.format("{} and {}", (tf.range(9), "a")), tf.strings.format("{}", tf.constant(M))
tf.strings.format("{}", tf.constant([0.1, 2.0, 1e-9])), tf.strings.format("{}", tf.constant([True]))
tf.strings.format("{}", tf.zeros([2, 7, 2], tf.int32)), tf.strings.format("{}", tf.constant(W))
""")
def test_value(code):
    assert_alike(code, **NAMES)


@cases("""
tf.constant(["a", 1])
tf.constant([["a"], ["b", "c"]])
tf.constant("a", tf.float32)
tf.constant(1, tf.string)
tf.constant(W)[9]
tf.constant(W) + tf.constant(["a", "b"])
tf.gather(W, 5)
tf.strings.substr("ab", 3, 1)
tf.strings.join([W, ["a", "b"]])
tf.strings.regex_replace(W, "(", "")
tf.strings.regex_replace(W, "(?=a)", "")
tf.strings.unicode_decode(BAD, "UTF-8", "strict")
tf.strings.to_number("")
tf.strings.to_number("1_0")
tf.strings.to_number("1,5")
tf.strings.to_number("1.0", tf.int32)
tf.strings.to_number("2147483648", tf.int32)
""")
def test_error(code):
    assert_both_raise(code, **NAMES)


def test_random_patterns_are_replaced_alike():
    chance = random.Random(0)
    atoms = ["a", "b", " ", ".", "é", r"\b", r"\s", "[a-b]", r"[!-/\]]", "(a|)", "^", "$"]
    texts = ["".join(chance.choices("ab é\n]" + string.punctuation[:4], k=7)) for _ in range(9)]
    for _ in range(150):
        parts = chance.choices(atoms, k=chance.randint(1, 3))
        pattern = "".join(part + chance.choice(["", "", "*", "+", "?"]) for part in parts)
        rewrite = chance.choice(["", "-", r"<\0>"])
        assert_alike(f"tf.strings.regex_replace({texts}, {pattern!r}, {rewrite!r})")


def test_numeric_ops_name_the_strings():
    text = tigon.tf.constant(["1"])
    for op in (tigon.tf.sqrt, tg.sum, lambda x: x * 2, lambda x: tigon.tf.cast(x, "float32")):
        with pytest.raises(TypeError, match="tensor of strings"):
            op(text)


def test_a_string_tensor_is_copied_and_pickled():
    text = tigon.tf.constant(NAMES["W"])
    assert plain(pickle.loads(pickle.dumps(text))) == plain(copy.deepcopy(text)) == plain(text)
    text.numpy()[0] = b"changed"
    assert text[0] == "The cat"


@both
@pytest.mark.filterwarnings("ignore:.*plain Python")
def test_a_function_that_meets_strings(tf, tmp_path):
    """As an argument, in a closure, in a file, and as a result."""
    weight, names = tf.Variable(1), tf.constant(["no", "yes"])
    size = tf.function(lambda s: tf.strings.length(s) * weight.assign_add(1))
    assert [int(size(s)) for s in (tf.constant("ab"), tf.constant("abc"), "abcd")] == [4, 9, 16]
    joined = tf.function(lambda s: s + "!")
    assert joined(np.array(["a"])).numpy().tolist() == [b"a!"]
    assert joined("a").numpy() == b"a!"

    @tf.function
    def label(x):
        return names[tf.cast(x > 0, tf.int32)], tf.as_string(x), tf.cond(x > 0, lambda: "+", str)

    found = [[s.numpy() for s in label(tf.constant(x))] for x in (3, -1)]
    assert found == [[b"yes", b"3", b"+"], [b"no", b"-1", b""]]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def numbers(texts):
        return tf.strings.to_number(texts) * 2

    for function in (numbers, numbers.get_concrete_function()):
        assert function(["1", "2.5"]).numpy().tolist() == [2, 5]
    with pytest.raises((TypeError, ValueError)):
        numbers("1")

    path = tf.constant(str(tmp_path / "number"))
    read = tf.function(lambda name: 0.5 + tf.strings.to_number(tf.io.read_file(name)))
    for number in (1, 2):
        tf.io.write_file(path, str(number))
        assert read(path) == number + 0.5


@pytest.mark.filterwarnings("ignore:.*plain Python")
def test_tigons_own_function_sees_new_strings():
    tf, state = tigon.tf, {}
    staged = tg.function(lambda x, s: x + len(s) + state["text"].shape[0] + state["rows"].shape[0])
    for count in (1, 2, 3):
        text = tf.constant(["a"] * count)
        state.update(text=text, rows=tf.strings.split(text))
        assert staged(tg.asarray(0), text) == 3 * count
    only_rows = tg.function(lambda x: x + state["rows"].shape[0])
    only_text = tg.function(lambda x: x + len(state["text"]))
    for count in (1, 2, 3):
        state.update(text=tf.constant(["a"] * count), rows=tf.ragged.constant([[1]] * count))
        assert only_rows(tg.asarray(0)) == only_text(tg.asarray(0)) == count
