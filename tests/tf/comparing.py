"""Runs one piece of code on `tigon.tf` and on TensorFlow, and compares what each gives."""

import numpy as np
import pytest
import tensorflow

import tigon.tf

both = pytest.mark.parametrize("tf", [tigon.tf, tensorflow], ids=["tigon", "tensorflow"])


def plain(value):
    """Python data with a value's kind, dtype, shape and elements, whichever library made it."""
    kind = type(value).__name__
    if kind == "RaggedTensor":
        return kind, value.dtype.name, list(value.shape), value.to_list()
    if kind == "SparseTensor":
        return kind, *plain([value.indices, value.values, value.dense_shape])
    if kind.endswith("Spec"):
        is_ranked = getattr(value.shape, "rank", None) is not None
        return kind, value.dtype.name, list(value.shape) if is_ranked else None
    if hasattr(value, "element_spec"):
        return plain(value.element_spec), int(value.cardinality()), plain(list(value))
    if hasattr(value, "numpy"):
        return value.dtype.name, list(value.shape), np.array(value.numpy(), object).tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return str(value.dtype), plain(value.tolist())
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def assert_alike(code, **names):
    """`code` is an expression in `tf` and these names, or a function of `tf`."""

    def run(tf):
        return plain(code(tf) if callable(code) else eval(code, {"tf": tf, "np": np, **names}))

    expected = run(tensorflow)
    np.testing.assert_equal(run(tigon.tf), expected)


def assert_both_raise(code, **names):
    """Ours is of TensorFlow's class, if that is one of `tf.errors`."""
    with pytest.raises(Exception) as theirs:
        plain(eval(code, {"tf": tensorflow, "np": np, **names}))
    name = type(theirs.value).__name__
    with pytest.raises(getattr(tigon.tf.errors, name, (TypeError, ValueError, IndexError))):
        plain(eval(code, {"tf": tigon.tf, "np": np, **names}))


def cases(text):
    """A test for each line. One that is indented goes on from the last."""
    lines = text.replace("\n    ", " ").strip().splitlines()
    return pytest.mark.parametrize("code", [pytest.param(line, id=line[:60]) for line in lines])
