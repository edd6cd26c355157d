"""XLA's kernels against eager code. `TIGON_EXHAUSTIVE=1` runs the whole table of ops."""

import itertools
import os

import numpy as np
import pytest
from ops import array_rows
from ops import test_table as table
from ops.math import test_special_values as special
from support import assert_close

import tigon as tg
from tigon.backends.xla.jax_function import STATEFUL
from tigon.backends.xla.lowerings import LOWERINGS
from tigon.core.dispatch import apply_one
from tigon.ops.array.gather_scatter import gather_p, scatter_p

EXHAUSTIVE = os.environ.get("TIGON_EXHAUSTIVE") == "1"

HOST_CALLS = {"effect", "draw", "gamma_slope", "solve", "cholesky", "det", "cofactors", "slogdet"}
HOST_CALLS |= {"pinv", "qr", "eig", "eigh", "eigvalsh", "svd", "svdvals", "complete_basis"}
HOST_CALLS |= {"complete_singular_basis"}
REFUSED = {"nonzero"}

# These give a fixed shape, by way of one that depends on data.
RAGGED_INSIDE = {f".at {name}" for name in array_rows._RAGGED_KEYS}
ROWS = [row for row in table.ROWS if not row.ragged and row.name not in RAGGED_INSIDE]
SAMPLE = ROWS if EXHAUSTIVE else ROWS[3::14]
each_group = pytest.mark.parametrize(
    "rows", [SAMPLE[n : n + 12] for n in range(0, len(SAMPLE), 12)], ids=lambda rows: rows[0].name
)
exhaustive = pytest.mark.skipif(not EXHAUSTIVE, reason="slow")


def test_every_primitive_is_compiled_or_is_a_host_call_on_purpose():
    assert set(table.array_primitives()) - {*LOWERINGS, *STATEFUL} == HOST_CALLS | REFUSED


@each_group
def test_values(rows):
    table.test_staged(rows, "xla", "small", EXHAUSTIVE)


@exhaustive
@each_group
def test_run_time_dimensions(rows):
    table.test_run_time_dimensions(rows, "xla", False)


@exhaustive
@each_group
@pytest.mark.parametrize("shared", [None, 0])
def test_batched(rows, shared):
    table.test_batched(rows, "xla", shared)


@pytest.mark.parametrize("dtype", special.DTYPES if EXHAUSTIVE else ["int8", "uint64", "float64"])
def test_every_pair_of_extremes(dtype):
    def flushed(x):
        """XLA takes a subnormal number for zero."""
        x = np.asarray(x)
        return np.where(abs(x) < np.finfo(x.dtype).tiny, 0, x) if x.dtype.kind == "f" else x

    def everything(a, b):
        casts = {target: tg.astype(a, target) for target in [*special.DTYPES, "complex64"]}
        return special.everything(tg, a, b) | casts

    a, b = np.array(list(itertools.product(flushed(special.extremes(dtype)), repeat=2))).T
    results = tg.function(everything, backend="xla")(a, b), everything(*map(tg.asarray, (a, b)))
    special.assert_agree(*[{name: flushed(y) for name, y in each.items()} for each in results])


@pytest.mark.parametrize("f", [tg.log1p, tg.atanh])
def test_logarithms_near_one_keep_their_digits(f):
    x = tg.linspace(-0.5, 0.5, 2001)
    assert_close(tg.function(f, backend="xla")(x), f(x), rtol=1e-15, atol=0)


def test_floats_are_not_simplified_as_if_they_were_real_numbers():
    def f(x):
        return tg.log(tg.exp(x)), (x + 1e30) - 1e30, tg.exp(x) / tg.exp(x), tg.floor(x / 49)

    x = tg.asarray([980.0, 49.0])
    assert_close(tg.function(f, backend="xla")(x), f(x))


def random_selection(rng):
    rank, count = rng.integers(0, 4), rng.integers(0, 3)
    space = rng.integers(1, 4, rank)
    kept = [int(axis) for axis in rng.permutation(rank)[: rng.integers(0, rank + 1)]]
    axes = [*kept, *[None] * count]
    axes = tuple(axes[n] for n in rng.permutation(len(axes)))
    shape = [int(rng.choice([2, 50])) if axis is None else space[axis] for axis in axes]

    def some_shape():
        return np.where(rng.random(rank) < 0.5, space, 1)[rng.integers(0, rank + 1) :]

    indices = [rng.integers(-2, 2, some_shape()) for _ in range(count)]
    x, mask = rng.normal(size=shape), rng.random(some_shape()) < 0.7
    attrs = {"axes": axes, "rank": int(rank)}
    updates = rng.normal(size=gather_p.numpy(x, np.asarray(mask), *indices, **attrs).shape)
    return attrs, [x, updates, mask, *indices]


@pytest.mark.parametrize("seed", range(20 if EXHAUSTIVE else 1))
def test_masked_and_repeated_indices(seed):
    rng = np.random.default_rng(seed)
    attrs, operands = zip(*[random_selection(rng) for _ in range(10)], strict=True)

    def run(operands):
        return [
            [
                apply_one(gather_p, x, *rest, **where),
                *[apply_one(scatter_p, x, new, *rest, **where, add=add) for add in (False, True)],
            ]
            for where, (x, new, *rest) in zip(attrs, operands, strict=True)
        ]

    tensors = [list(map(tg.asarray, own)) for own in operands]
    assert_close(tg.function(run, backend="xla")(tensors), run(tensors))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float64", "complex128"])
def test_host_calls_keep_every_bit(dtype):
    reverse = tg.define_op(f"reverse_{dtype}", lambda x: x[::-1], lambda x: x)
    x = (np.arange(60_000) * (2**40 + 1)).reshape(-1, 3).astype(dtype)
    f = tg.function(lambda x: reverse(x), backend="xla")
    np.testing.assert_array_equal(f(x), x[::-1], strict=True)
    assert f"calls into Python: reverse_{dtype} at test_lowerings.py" in f.explain()


@pytest.mark.parametrize("shape, dtype", [((5, 17, 17, 3), "float32"), ((34, 65, 7), "float64")])
def test_a_sum_is_broadcast_back_over_its_terms(shape, dtype):
    x = np.random.default_rng(0).integers(1, 9, shape).astype(dtype)
    got = tg.function(lambda x: x + tg.sum(x, axis=0), backend="xla")(x)
    np.testing.assert_array_equal(got, x + x.sum(0))
