"""The same code runs on `tigon.tf` and on TensorFlow, and gives the same dtypes and values."""

import functools

import numpy as np
import pytest
import tensorflow
from tf.calls import CALLS, run_op
from tf.samples import (
    B,
    assert_same,
    find,
)
from tf.test_names import public_functions

import tigon.tf
from tigon.core.tensor import ArrayMethods
from tigon.graph.builder import Symbol


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_op(call):
    name, *args = call

    def run(tf):
        tensors = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        return run_op(tf, name, *tensors)

    expected = run(tensorflow)
    assert_same(run(tigon.tf), expected)
    assert_same(tigon.function(run, backend="numpy")(tigon.tf), expected)


# These give no tensor, or have no parameters that fix their draws.
NOT_OPS = """as_dtype control_dependencies device executing_eagerly get_logger get_static_value
init_scope is_tensor name_scope print random.set_seed"""
ONLY_RANDOM = "random.gamma random.log_uniform_candidate_sampler random.split"
OP_MODULES = (
    "",
    "bitwise",
    "debugging",
    "dtypes",
    "image",
    "linalg",
    "math",
    "nn",
    "random",
    "signal",
)


def test_no_op_is_left_out_of_the_table():
    names = [*[call[0] for call in CALLS], *NOT_OPS.split(), *ONLY_RANDOM.split()]
    # These are compared in `tests/tf/host` and `tests/tf/data`.
    names += ["as_string"]
    names += [
        f"image.{n}" for n in tigon.tf.image.__all__ if n in tigon.tf.io.__all__ or "jpeg" in n
    ]
    covered = {find(tigon.tf, name) for name in names}
    missing = [
        name
        for name, function in public_functions(tigon.tf)
        if name.rpartition(".")[0] in OP_MODULES and function not in covered
    ]
    assert not missing


@pytest.mark.parametrize("signature", [None, [tigon.tf.TensorSpec([None, 4])]])
def test_a_staged_map_over_no_rows_has_the_shape_of_its_results(signature):
    def mapped(tf, x):
        return tf.map_fn(lambda row: row[:2] * 2, x), tf.scan(tf.add, x, tf.ones([4]))

    ours = tigon.tf.function(functools.partial(mapped, tigon.tf), signature)
    theirs = tensorflow.function(functools.partial(mapped, tensorflow))
    for rows in (B[:0], B):
        assert_same(ours(rows), theirs(rows))


@pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])
def test_eager_loops_over_no_rows_and_arrays_written_in_place(tf):
    signature = tf.TensorSpec([2], tf.int32), tf.float64
    empty = tf.map_fn(lambda row: row, B[:0], fn_output_signature=signature)
    assert_same(empty, [np.zeros([0, 2], np.int32), np.zeros(0)])
    array = tf.TensorArray(tf.float32, 1)
    written = array.write(0, B)
    assert_same([array.stack(), written.stack()], [B[None]] * 2)


def test_no_op_reads_what_tigon_run_and_keras_patch(monkeypatch):
    """Under those patches `shape` has another class, or None for a size, and `numpy` copies."""

    def patched(x):
        raise AssertionError("read `_shape` or `_numpy` instead")

    def run(name, *args):
        tensors = [tigon.tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        floats = [x for x in tensors if tigon.tf.is_tensor(x) and x.dtype.kind == "f"]
        with tigon.GradientTape() as tape:
            tape.watch(floats)
            y = tigon.tf.nest.flatten(run_op(tigon.tf, name, *tensors))[0]
        return y, floats and y.dtype.kind == "f" and tape.gradient(y, floats)

    for kind in (ArrayMethods, tigon.Tensor, Symbol):
        monkeypatch.setattr(kind, "shape", property(patched))
        monkeypatch.setattr(kind, "numpy", patched)
    for call in CALLS:
        run(*call)
        tigon.function(functools.partial(run, *call), backend="numpy")()
