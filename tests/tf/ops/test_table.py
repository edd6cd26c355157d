"""The same code runs on `tigon.tf` and on TensorFlow, and gives the same dtypes and values."""

import functools

import numpy as np
import pytest
import tensorflow
from tf.calls import CALLS
from tf.samples import (
    assert_same,
    find,
)

import tigon.tf
from tigon.core.tensor import ArrayMethods
from tigon.graph.builder import Symbol


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_op(call):
    name, *args = call

    def run(tf):
        tensors = [tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        return find(tf, name)(*tensors)

    expected = run(tensorflow)
    assert_same(run(tigon.tf), expected)
    assert_same(tigon.function(run, backend="numpy")(tigon.tf), expected)


def test_no_op_reads_what_tigon_run_and_keras_patch(monkeypatch):
    """Under those patches `shape` has another class, or None for a size, and `numpy` copies."""

    def patched(x):
        raise AssertionError("read `_shape` or `_numpy` instead")

    def run(name, *args):
        tensors = [tigon.tf.constant(x) if isinstance(x, np.ndarray) else x for x in args]
        floats = [x for x in tensors if tigon.tf.is_tensor(x) and x.dtype.kind == "f"]
        with tigon.GradientTape() as tape:
            tape.watch(floats)
            y = tigon.tf.nest.flatten(find(tigon.tf, name)(*tensors))[0]
        return y, floats and y.dtype.kind == "f" and tape.gradient(y, floats)

    for kind in (ArrayMethods, tigon.Tensor, Symbol):
        monkeypatch.setattr(kind, "shape", property(patched))
        monkeypatch.setattr(kind, "numpy", patched)
    for call in CALLS:
        run(*call)
        tigon.function(functools.partial(run, *call), backend="numpy")()
