"""Tensors among other libraries."""

import copy
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from einops import array_api as einops
from matplotlib.figure import Figure
from support import assert_close, finite_difference

import tigon as tg

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4))

_PCA = """
import numpy as np, sklearn, tigon as tg
from sklearn.decomposition import PCA
data = np.random.default_rng(0).normal(size=(40, 5)) * [5, 4, 3, 2, 1]
expected = PCA(3, svd_solver="full").fit(data)
with sklearn.config_context(array_api_dispatch=True):
    model = PCA(3, svd_solver="full").fit(tg.asarray(data))
    projected = model.transform(tg.asarray(data))
assert isinstance(projected, tg.Tensor) and isinstance(model.components_, tg.Tensor)
np.testing.assert_allclose(projected, expected.transform(data), atol=1e-10)
np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_)
"""


def test_scikit_learn_computes_a_pca_with_tensors():
    # SciPy reads this variable once, when it is imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    run = subprocess.run([sys.executable, "-c", _PCA], env=environment, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def test_einops_computes_with_tensors():
    def f(x):
        pooled = einops.reduce(x, "h (w two) -> w h", "max", two=2)
        return einops.rearrange(einops.repeat(pooled, "w h -> w h c", c=2), "w h c -> (c w) h")

    expected = np.tile(X.reshape(3, 2, 2).max(-1).T, (2, 1))
    assert isinstance(f(tg.asarray(X)), tg.Tensor)
    assert_close([f(tg.asarray(X)), tg.function(f)(X)], [expected, expected])


def test_matplotlib_and_numpy_testing_accept_tensors():
    x, (lines, dots, image, bars) = tg.asarray(X), Figure().subplots(4)
    np.testing.assert_array_equal(lines.plot(x[0], x[1])[0].get_xydata(), x[:2].T)
    np.testing.assert_allclose(dots.scatter(x[0], x[1], c=x[2]).get_offsets(), x[:2].T)
    np.testing.assert_array_equal(image.imshow(x).get_array(), x)
    assert bars.hist(x[0])[0].sum() == 4
    lines.figure.canvas.draw()
    with pytest.raises(AssertionError):
        np.testing.assert_allclose(x, x + 1)


def test_values_leave_without_a_copy_and_read_only():
    x = tg.asarray(X)
    for array in (np.asarray(x), np.from_dlpack(x)):
        assert np.shares_memory(array, x.numpy()) and not array.flags.writeable
    for array in (np.array(x), np.from_dlpack(x, copy=True)):
        array[0] = 0
    with pytest.raises(TypeError, match="immutable"):
        np.add.at(x, 0, 1)
    with pytest.raises(ValueError, match="read-only"):
        np.add(X, X, out=x)
    np.testing.assert_array_equal(x, X)


@pytest.mark.parametrize("convert", [tg.asarray, tg.from_dlpack])
def test_a_tensor_does_not_change_with_its_source(convert):
    source = X.copy()
    x = convert(source)
    source[:] = 0
    np.testing.assert_array_equal(x, X)
    assert np.shares_memory(convert(x, copy=False).numpy(), x.numpy())
    with pytest.raises((ValueError, BufferError), match=r"copy=False|cannot share"):
        convert(source, copy=False)


def _with_numpy_functions(x):
    y = np.concatenate([np.sin(x), X * x, np.where(x > 1, x, 0)]) - np.mean(x, axis=0)
    z = np.dot(np.transpose(y), np.cumsum(y, 0)) + np.std(x, ddof=1) + np.vstack([x, x[0]])
    rest = np.abs(np.fft.rfft(np.hstack([x[0], np.squeeze(x[:1])]))).sum() + np.cumprod(x)[3]
    return np.linalg.norm(z) + np.linalg.norm(z, 1) + np.linalg.norm(np.ravel(x), 3) + rest


def test_numpy_functions_dispatch_to_ours_when_watched_or_staged():
    f = _with_numpy_functions
    assert_close([f(tg.asarray(X)), tg.function(f)(X)], [f(X), f(X)])
    assert_close(tg.grad(f)(X), finite_difference(f, X), rtol=1e-6)


def _with_numpy_methods(x):
    cube = x.reshape(2, 1, 6).transpose(2, 0, 1).swapaxes(0, -1).squeeze().copy()
    running = cube.cumsum(1).ravel() * x.transpose().flatten().cumprod().clip(0.7, 3)
    crossed = np.append(np.cross(x[0, :3], x[1, 1:]), np.swapaxes(np.copy(x), 0, 1).dot(x[:, 0]))
    first = x[0, 0]
    numbers = round(first), math.trunc(first), divmod(first, 0.3), divmod(7, first)
    return running, crossed, x.transpose((1, 0)), x[None].squeeze(0), x.std(0, ddof=1), numbers


def test_tensors_have_the_common_methods_of_arrays():
    f = _with_numpy_methods
    assert_close([f(tg.asarray(X)), f(tg.Variable(X)), tg.function(f)(X)], [f(X)] * 3)
    assert round(tg.asarray(2.675), 2) == 2.67 and type(round(tg.asarray(2.5))) is int


@pytest.mark.parametrize(
    "module, name, ours",
    [(tg, "array", "asarray"), (tg.linalg, "norm", "vector_norm"), (tg.random, "randn", "normal")],
)
def test_a_name_from_another_library_leads_to_ours(module, name, ours):
    with pytest.raises(AttributeError, match=f"write `{module.__name__}.{ours}"):
        getattr(module, name)


def test_a_copy_or_a_pickle_of_a_function_is_the_function():
    functions = [tg.tanh, tg.less, tg.abs, tg.special.erf, tg.nn.relu, tg.sum]
    assert copy.deepcopy(functions) == pickle.loads(pickle.dumps(functions)) == functions


@pytest.mark.parametrize(
    "f",
    [
        np.i0,
        np.sort_complex,
        np.asarray,
        np.subtract.reduce,
        np.from_dlpack,
        lambda x: np.asarray([x, x]),
    ],
)
def test_numpy_never_drops_a_gradient_in_silence(f):
    variable = tg.Variable(X)
    assert_close(f(tg.asarray(X)), f(X))
    with tg.GradientTape(), pytest.raises((TypeError, BufferError), match="drop the gradient"):
        f(variable)
    with pytest.raises((TypeError, BufferError), match="drop the gradient"):
        tg.jvp(f, (X,), (X,))


def test_numpy_may_still_look_at_a_watched_tensor():
    x, total = tg.asarray(X), np.zeros(X.shape)
    with tg.GradientTape() as tape:
        tape.watch(x)
        assert np.allclose(x, X) and np.shape(x) == X.shape
        assert np.median(x.numpy()) == np.median(tg.stop_gradient(x)) == np.median(X)
        with pytest.raises(TypeError, match="drop the gradient"):
            total += x


def test_questions_about_dtypes():
    assert tg.result_type(tg.zeros(1, tg.float32), 1j) == tg.complex64
    assert tg.result_type(tg.int8, tg.uint8, 1) == tg.int16
    assert tg.can_cast(tg.int8, tg.int16) and not tg.can_cast(tg.float64, tg.float32)
    assert tg.isdtype(tg.uint8, "integral") and not tg.isdtype(tg.bool, "numeric")
    assert (tg.finfo(tg.complex64).eps, tg.iinfo(tg.int8).min) == (2**-23, -128)
    assert tg.broadcast_shapes((3, 1), (4,), ()) == (3, 4)
    assert len(tg.__array_namespace_info__().dtypes()) == 13
    assert tg.zeros(1).__array_namespace__() is tg
