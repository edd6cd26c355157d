"""Strided, interleaved and indexed access, against the NumPy back end."""

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import check, generate_for_host, plan_for_vectors_of
from tests.support import BACKENDS, assert_close, one_by_one
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.toolchain.ir_builder import BOOL, F32, I32, PTR, Module, Type
from tigon.backends.native.toolchain.machine_code import TargetMachine
from tigon.backends.native.toolchain.target import host_target

DTYPES = ["int8", "float32", "float64", "complex128"]
SIZES = pytest.mark.parametrize("open_axes", [(), (0,)], ids=["static", "run-time"])


@pytest.fixture(params=[16, 32, 64])
def any_width(request, monkeypatch):
    plan_for_vectors_of(monkeypatch, request.param)


@SIZES
@pytest.mark.parametrize("dtype", [*DTYPES, "bool"])
def test_every_step(dtype, open_axes):
    steps = [-9, -2, -1, 2, 3, 40]
    check(lambda x: [x[::step] for step in steps], (3001,), dtype=dtype, open_axes=open_axes)


def test_the_gradient_of_every_step(any_width):
    def loss(x):
        return sum((x[1::step] ** 2).sum() for step in (-3, -1, 2, 17))

    check(tg.grad(loss), (1203,), dtype="float32", tolerance=1e-6)
    check(tg.grad(lambda x: tg.sin(x[::-1] * x).sum()), (203,))


def rearranged_rows(x):
    planes = tg.permute_dims(x, (2, 0, 1)) + 1
    return x[..., ::-1] + x, planes, tg.permute_dims(planes, (1, 2, 0)) + x, x[:, ::-1].sum(0)


@SIZES
@pytest.mark.parametrize("width", [2, 3, 4, 5])
def test_short_rows_in_any_order(width, open_axes):
    check(rearranged_rows, (3, 71, width), open_axes=open_axes)


def joined(x, y):
    return (
        tg.stack([x[..., 1], x[..., 0] + y, y[::-1]], axis=-1),
        tg.concat([x, x[..., :0], x[..., ::-1]], axis=-1),
        tg.stack([x, -x], axis=-2),
    )


@SIZES
@pytest.mark.parametrize("dtype", DTYPES)
def test_columns_are_joined(dtype, open_axes):
    check(joined, (5, 1037, 2), (5, 1037), dtype=dtype, open_axes=open_axes)


def test_columns_on_other_hosts(any_width):
    check(joined, (3, 67, 2), (3, 67), dtype="float32", open_axes=(2,), tolerance=1e-6)
    check(rearranged_rows, (2, 67, 3), dtype="float32", tolerance=1e-5)


def picked(x, at):
    rows, columns = at.astype(tg.int64) % 7 - 3, (at * 9).astype(tg.int64) % x.shape[1]
    return x[rows], x[:, columns], x[rows, columns], x.at[rows, columns].add(1.0)


@pytest.mark.parametrize("open_axes", [(), (0, 1)])
@pytest.mark.parametrize(("width", "count"), [(3, 50_001), (33, 4097), (5001, 9), (5, 0)])
def test_gathers_of_any_size(width, count, open_axes):
    check(picked, (7, width), (count,), open_axes=open_axes)


def test_a_bad_index_far_into_a_gather_names_its_line():
    indices = np.zeros(100_000, int)
    indices[77_777] = 200
    with pytest.raises(IndexError, match=r"200 .* size 200") as raised:
        tg.function(lambda x, at: x[at])(np.ones(200), indices)
    assert "test_access.py" in "".join([str(raised.value), *raised.value.__notes__])


@pytest.mark.parametrize("length", [0, 1, 2, 7, 64, 301])
def test_a_search_agrees_with_numpy(length):
    rng, special = np.random.default_rng(length), [np.nan, np.inf, -np.inf, -0.0]
    pool = np.array([*special, *range(9)], "float32")
    tables, values = np.sort(rng.choice(pool, (21, length))), rng.choice(pool, (21, 11))

    def both_sides(table, x):
        return tg.stack([tg.searchsorted(table, x, side) for side in ("left", "right")])

    def expected(table, x):
        return [np.searchsorted(table, x, side) for side in ("left", "right")]

    got = tg.function(both_sides)(tables[0], values)
    np.testing.assert_array_equal(got, expected(tables[0], values))
    got = tg.batch(both_sides)(tables, values)
    np.testing.assert_array_equal(got, list(map(expected, tables, values)))


def swapped(x, i, j):
    if i != j:
        x = x.at[i].set(x[j]).at[j].add(x[i])
    return x, x[i], x.T.at[..., j].set(True).T


def one_element(x, i, j):
    return x.at[i, j].add(x[j, i]), x[:, j]


@pytest.mark.parametrize(
    ("f", "shape", "dtype"),
    [
        (swapped, (3,), "float32"),
        (swapped, (16,), "float64"),
        (swapped, (9,), "int8"),
        (swapped, (5,), "bool"),
        (swapped, (4, 2), "int32"),
        (swapped, (2, 36), "float32"),
        (one_element, (3, 3), "float64"),
    ],
)
def test_members_index_their_own_small_arrays(f, shape, dtype):
    rng = np.random.default_rng(0)
    x = rng.integers(-2, 9, (75, *shape)).astype(dtype)
    i, j = rng.integers(-shape[0], shape[0], (2, 75))
    assert_close(tg.batch(f)(x, i, j), one_by_one(f, x, i, j))
    assert_close(tg.function(f)(x[0], i[0], j[0]), f(*map(tg.asarray, (x[0], i[0], j[0]))))
    with pytest.raises(IndexError, match="index -99 is out of bounds"):
        tg.batch(f)(x, i, np.where(np.arange(75) == 70, -99, j))


def chained(x, i, j):
    return x[i][j], x[i][j][i], x[:, j][i], x[i][:, tg.stack([i, j])], x[j, :, i][j]


def test_chained_indices_copy_no_row():
    x, (i, j) = np.arange(40.0**3).reshape(40, 40, 40), np.array([[3, -1, 7], [-40, 5, 39]])
    for backend in BACKENDS:
        got = tg.batch(chained, in_axes=(None, 0, 0), backend=backend)(x, i, j)
        assert_close(got, one_by_one(lambda i, j: chained(tg.asarray(x), i, j), i, j))
    one = tg.function(lambda x, i, j: x[i][j][i])
    assert one(x, i[0], j[0]) == x[3, 0, 3]
    traced = one.get_concrete_function(x, i[0], j[0])._traced.callee.function
    assert "tigon_allocate" not in str(generate_for_host(traced).module)


@pytest.mark.parametrize("shape", [(5,), (5, 0), (5, 300)])
def test_a_gather_that_nothing_reads_still_checks_its_indices(shape):
    def f(x, at):
        x[at]
        return at

    for at in (np.array(-5), np.arange(70) % 5):
        assert_close(tg.function(f)(np.ones(shape), at), at)
        with pytest.raises(IndexError, match="out of bounds"):
            tg.function(f)(np.ones(shape), at * 2)


def repeat_first(a):
    for i in range(1, len(a)):
        a = a.at[i].set(a[0])
    return a


def rotate(a):
    for i in range(1, len(a)):
        first = a[0]
        a = a.at[0].set(a[i])
        if i > 0:
            a = a.at[i].set(first)
    return a


def swap_along(a):
    for i in range(1, len(a)):
        a = a.at[i - 1].set(a[i]).at[i].set(a[i - 1])
    return a


def carry_first(a):
    first = a[0]
    for i in range(1, len(a)):
        a = a.at[i].set(first)
        first = a[0]
    return a


@pytest.mark.parametrize(
    ("f", "shift"), [(repeat_first, None), (rotate, 1), (swap_along, -1), (carry_first, None)]
)
def test_a_read_does_not_make_each_update_copy_its_array(f, shift):
    a = np.arange(200_000 * 33, dtype="int32").reshape(-1, 33)  # Copies would move 5 TB.
    expected = np.roll(a, shift, axis=0) if shift else np.broadcast_to(a[0], a.shape)
    assert np.array_equal(tg.function(f)(a), expected)


def test_a_broadcast_element_is_read_before_its_array_is_freed():
    module = Module(host_target())
    with module.function("f", Type(BOOL), [PTR, PTR], exported=True) as code:
        source, result = code.parameters
        element = load(source, Type(F32), 25)
        code.call("free", None, source)
        store(result, -element.splat(4))
        code.ret(element.bitcast(I32).ne(-(2**31)))
    text = TargetMachine(host_target()).compile(str(module), to_assembly=True).decode()
    before, after = text.split("free", 1)
    assert "100" in before and "100" not in after  # The element's offset.
