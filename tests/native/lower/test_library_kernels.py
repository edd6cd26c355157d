"""Sorts, `nonzero`, FFTs and draws from keys give NumPy's results, and call no Python."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import compiled_for
from tigon.backends.native.runtime.python import numpy_code


def native(f, *args, open_axes=()):
    run = compiled_for(f, *args, open_axes=open_axes)
    assert not run.host_calls
    return run


def with_ties(shape, dtype):
    values = [0.0, -0.0, 1, -1, 2, 3]
    values += {"f": [np.nan, np.inf, -np.inf], "c": [1j, 1 - 1j]}.get(np.dtype(dtype).kind, [])
    return np.random.default_rng(0).choice(values, shape).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((5,), 0, "float64"),
        ((1, 3), 0, "int32"),
        ((301, 16), 1, "float32"),
        ((3, 7, 50), 1, "bool"),
        ((40, 300), 1, "float64"),
        ((100, 3), 0, "int8"),
        ((9,), 0, "complex64"),
        ((3, 0), 1, "float64"),
    ],
)
def test_sorts_are_stable(shape, axis, dtype):
    x = with_ties(shape, dtype)
    values, order = native(lambda x: [tg.sort(x, axis), tg.argsort(x, axis)], x)([x])
    assert values.tobytes() == np.sort(x, axis, stable=True).tobytes()
    np.testing.assert_array_equal(order, np.argsort(x, axis, stable=True))


def test_each_member_sorts_its_own():
    x = np.random.default_rng(0).standard_normal((100, 5))
    np.testing.assert_array_equal(tg.batch(tg.sort)(x), np.sort(x))


def test_nonzero_of_any_length_and_density():
    rng = np.random.default_rng(0)
    run = native(tg.nonzero, np.zeros(1, bool), open_axes=(0,))
    for size in [*range(20), 1000, 4099]:
        for share in (0, 0.1, 0.5, 1):
            mask = rng.random(size) < share
            np.testing.assert_array_equal(run([mask])[0], np.flatnonzero(mask))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_fourier_transforms_along_each_axis(axis, dtype):
    def both(z):
        return [tg.fft.fft(z, axis=axis), tg.fft.ifft(z, axis=axis)]

    rng = np.random.default_rng(0)
    run = native(both, np.zeros((1, 1, 1), dtype), open_axes=(0, 1, 2))
    for shape in [(1, 1, 1), (3, 50, 37), (70, 2, 64)]:
        z = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)
        expected = [np.fft.fft(z, axis=axis), np.fft.ifft(z, axis=axis)]
        np.testing.assert_allclose(run([z]), expected, atol=200 * np.finfo(dtype).eps)


SAMPLERS = {
    "poisson": (lambda x, key: tg.random.poisson((), x, key=key), lambda rng, x: rng.poisson(x)),
    "gamma": (lambda x, key: tg.random.gamma((), x, key=key), lambda rng, x: rng.gamma(x)),
    "binomial": (
        lambda x, key: tg.random.binomial((), 300, x / 100, key=key),
        lambda rng, x: rng.binomial(300, x / 100),
    ),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_draws_are_numpys_from_philox(name):
    ours, numpys = SAMPLERS[name]
    rng = np.random.default_rng(0)
    x, keys = 100 * rng.random((201, 3)) ** 4, rng.integers(0, 2**64, 201, np.uint64)
    generators = [np.random.Generator(np.random.Philox(key=int(key))) for key in keys]
    expected = list(map(numpys, generators, x))
    np.testing.assert_array_equal(tg.batch(ours)(x, keys), expected)
    alone = native(lambda x, key: [ours(x, key)], x[0], keys[0])
    np.testing.assert_array_equal(alone([x[0], np.asarray(keys[0])])[0], expected[0])


def test_one_poisson_draw_from_each_key_is_numpys():
    rng = np.random.default_rng(0)
    rates = np.r_[0, 1e-300, np.nextafter(10, 0), 10, 12 * rng.random(500)]
    keys = rng.integers(0, 2**64, len(rates), np.uint64)
    generators = [np.random.Generator(np.random.Philox(key=int(key))) for key in keys]
    ours, numpys = SAMPLERS["poisson"]
    assert tg.batch(ours)(rates, keys).tolist() == list(map(numpys, generators, rates))


def test_a_rate_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="too large"):
        tg.function(lambda rate: tg.random.poisson((), rate))(np.float64(np.inf))


def test_what_numpy_does_not_export_is_a_host_call(monkeypatch):
    monkeypatch.setenv("TIGON_CACHE_MB", "0")
    monkeypatch.setattr(numpy_code, "address", lambda symbol: 0)
    a = np.random.default_rng(0).standard_normal((20, 20))
    run = compiled_for(lambda a: [tg.linalg.inv(a), tg.sort(a), tg.fft.fft(a)], a)
    assert len(run.host_calls) == 3
    np.testing.assert_allclose(run([a]), [np.linalg.inv(a), np.sort(a), np.fft.fft(a)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_searches_in_even_and_uneven_tables(dtype):
    rng = np.random.default_rng(0)
    even, values = np.linspace(-500, 500, 101), rng.integers(-600, 600, 9001).astype(dtype)
    tables = [even, even**3 / 1e5, np.repeat(even, 3), np.zeros(5), even[:2], even[:1], even[:0]]
    if dtype != "int64":
        values[:4] = np.nan, np.inf, -np.inf, -0.0
        tables += [[*even, np.nan], [-np.inf, *even, np.inf], [np.nan] * 2]
    sides = ("left", "right")
    run = native(
        lambda table, x: [tg.searchsorted(table, x, side) for side in sides],
        values,
        values,
        open_axes=(0,),
    )
    for table in (np.array(each).astype(dtype) for each in tables):
        expected = [np.searchsorted(table, values, side) for side in sides]
        np.testing.assert_array_equal(run([table, values]), expected)
