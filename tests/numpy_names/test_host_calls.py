"""A function of NumPy's or SciPy's that has no counterpart is called from the compiled code."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.special
from support import BACKENDS, assert_close

import tigon as tg

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4))

CALLS = {
    "scipy.special.jv": lambda x: scipy.special.jv(1, x),
    "scipy.special.sici": lambda x: scipy.special.sici(x),
    "scipy.linalg.lu": lambda x: scipy.linalg.lu(x),
    "scipy.signal.lfilter": lambda x: scipy.signal.lfilter([1.0], [1.0, -0.5], x),
    "scipy.ndimage.gaussian_filter": lambda x: scipy.ndimage.gaussian_filter(x, 1.0),
    "numpy.subtract.reduce": lambda x: np.subtract.reduce(x),
    "numpy.add.reduceat": lambda x: np.add.reduceat(x, [0, 2]),
    "numpy.pad": lambda x: np.pad(x, 1, "mean"),
    "numpy.quantile": lambda x: np.quantile(x, 0.3, method="hazen"),
    "numpy.polyfit": lambda x: np.polyfit(x[0], x[1], 1, cov=True),
    "numpy.array_equiv": lambda x: np.array_equiv(x, x[0]),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", CALLS)
def test_it_gives_what_the_library_does_and_is_listed(name, backend):
    f = CALLS[name]
    staged = tg.function(f, backend=backend)
    for x in (X, X[::-1] + 1):
        assert_close(staged(tg.asarray(x)), f(x))
    assert f"host_call({name})" in staged.explain()


@pytest.mark.parametrize("name", CALLS)
def test_with_dimensions_that_are_known_only_at_run_time(name):
    f = CALLS[name]
    staged = tg.function(f, input_signature=[tg.TensorSpec([None, None])], backend="numpy")
    for x in (X, X.T + 1):
        assert_close(staged(x), f(x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_in_a_batch_only_the_members_that_reach_it_call_it(backend):
    def f(x, y):
        return scipy.linalg.lu(x * y)[2].sum() if y < np.inf else 0.0  # `lu` refuses infinities.

    stacks, factors = np.stack([X, X + 1, X * X]), np.array([1.0, np.inf, 3.0, 4.0])
    inner = tg.batch(f, in_axes=(None, 0), backend=backend)
    got = tg.batch(inner, in_axes=(0, None), backend=backend)(stacks, factors)
    assert_close(got, np.array([[f(x, y) for y in factors] for x in stacks]))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.unique_counts(x).counts,
        lambda x: np.histogram(x, "fd")[0],
        lambda x: scipy.linalg.null_space(x).shape[1],
        lambda x: scipy.signal.find_peaks(x.ravel())[0],
        lambda x: np.binary_repr(3) and np.packbits(np.ones(tg.astype(x[0, 0] * 9, int), bool)),
        lambda x: np.emath.sqrt(x),
        lambda x: np.real_if_close(x + 1j * (x < 0)),
        lambda x: np.linalg.eigvals(
            x[:2, :2] * [[1, -1], [1, 1]] * np.array([[1, x[0, 0]], [1, 1]])
        ),
    ],
)
def test_the_type_of_a_result_may_depend_on_values(f, backend):
    staged = tg.function(f, backend=backend)
    for x in (X, np.ones((3, 4)), np.round(X), X * [1, -1, 1, 30]):
        got, expected = staged(tg.asarray(x)), f(x)
        assert_close(got, expected)
        assert np.asarray(got).dtype == np.asarray(expected).dtype


def test_only_its_derivative_raises():
    def f(x, order):
        return (x * scipy.special.jv(order, X)).sum()

    assert_close(tg.function(tg.grad(f))(X, tg.asarray(1.0)), scipy.special.jv(1, X))
    with pytest.raises(NotImplementedError, match=r"`scipy\.special\.jv` .* has no derivative"):
        tg.function(tg.grad(f, 1))(X, tg.asarray(1.0))
    with pytest.raises(NotImplementedError, match="has no derivative"):
        tg.grad(tg.function(f), 1)(X, tg.asarray(1.0))
    with pytest.raises(TypeError, match="drop the gradient"):
        tg.grad(f, 1)(X, 1.0)


def test_its_errors_are_the_librarys():
    staged = tg.function(lambda x: scipy.linalg.lu(x))
    staged(tg.asarray(X))
    with pytest.raises(ValueError, match="infs or NaNs"):
        staged(tg.asarray(X * np.nan))
    with pytest.raises(ValueError, match="not a valid method"):
        tg.function(lambda x: np.quantile(x, 0.5, method="best"))(tg.asarray(X))


def test_saving_it_is_refused_by_name(tmp_path):
    f = tg.function(CALLS["scipy.special.jv"]).get_concrete_function(X)
    with pytest.raises(tg.StagingError, match=r"scipy\.special\.jv"):
        tg.save(f, tmp_path / "f")


def test_nothing_is_loaded_before_it_is_used():
    program = """if True:
        import sys, numpy as np, tigon as tg
        np.ones(3) + tg.ones(3)
        assert not [name for name in sys.modules if "numpy_names" in name]
        tg.function(lambda x: np.median(x), backend="numpy")(tg.ones(3))
        assert not {"scipy", "tigon.numpy_names.matrices"} & {*sys.modules}
    """
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: (np.shares_memory(a, a[1:]), np.may_share_memory(a, a), np.isfortran(a.T)),
        lambda a: np.lib.stride_tricks.as_strided(a[0], (6,), (8,)),
        lambda a: np.array([a[0, 0]], dtype="float16"),
        lambda a: np.array([a[0, 0], 2**70]).astype(float),
        lambda a: np.sum(a, dtype=np.longdouble),
    ],
)
def test_what_no_tensor_can_stand_for_is_left_to_plain_python(f):
    assert_close(tg.jit(f)(X), f(X))


def test_plain_python_in_a_library_is_traced_only_where_it_takes_tensors_for_arrays():
    chebval = np.polynomial.chebyshev.chebval
    slope = tg.function(tg.grad(lambda x: chebval(x, [1.0, 2.0, 3.0]).sum()))(X[0])
    assert_close(slope, 2 + 12 * X[0])
    # Given an array, it evaluates each column at every point, and given a tensor at one.
    assert_close(tg.jit(lambda x, c: chebval(x, c))(X[0], X), chebval(X[0], X))
    assert_close(
        tg.jit(lambda x: chebval(x, np.arange(8.0).reshape(2, 4)))(X[0]),
        chebval(X[0], np.arange(8.0).reshape(2, 4)),
    )
