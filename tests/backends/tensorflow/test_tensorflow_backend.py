import numpy as np
import pytest
import tensorflow as tf
from export.op_rows import EXHAUSTIVE, covering_rows, primitive_names, seeded, traced
from export.programs import ORBITS, checked_root, fib, kepler
from ops.test_table import assert_same
from support import assert_close, one_by_one

import tigon as tg
from tigon.backends.tensorflow.lowerings import LOWERINGS, REASONS
from tigon.core.dtypes import SUPPORTED
from tigon.core.primitive import PRIMITIVES
from tigon.ops.base.elementwise import Elementwise

CONTROL = {"call", "cond", "while"}
REMOVED_FIRST = {"batch", "gradient", "custom", "invoke", "accumulate", "recurrence"}


def staged(f):
    return tg.function(f, backend="tensorflow")


def test_every_primitive_has_a_row_or_a_reason():
    assert primitive_names() - CONTROL - REMOVED_FIRST == LOWERINGS.keys() ^ REASONS.keys()


@pytest.mark.parametrize("part", range(6))
def test_ops_and_their_derivatives(part):
    layout = ["small", "large", "no rows", "small", "no columns", "single"][part]
    for row in covering_rows() if EXHAUSTIVE else covering_rows()[part::6]:
        args = row.arguments(layout if layout in row.layouts else "small")
        try:
            seeded(row.ours, args)
        except (ValueError, IndexError):  # It is not defined for empty tensors.
            args = row.arguments("small")
        f, concrete = traced(row, args, part % 2, "tensorflow")
        assert_same(seeded(concrete, args), seeded(f, args), row.name, 1e-9)


def test_floats_are_not_taken_for_real_numbers():
    def f(x):
        return ~(x > 1), tg.log(1 + x) * 1e20, (x + 1e20) - 1e20

    x = tg.asarray([np.nan, 1000, 1e-20])
    assert_close(staged(f)(x), f(x))


def extremes(dtype):
    if dtype.kind == "f":
        big = np.finfo(dtype).max
        values = [np.nan, np.inf, -np.inf, 0.0, -0.0, big, -big, 1, -1, 2.5, -3.5, 0.3, 8, 1000]
        return np.array(values, dtype)
    if dtype.kind in "bc":
        return np.array([0, 1] if dtype.kind == "b" else [1 + 2j, -0.5j + 0.1, -3 + 0.2j], dtype)
    limits = np.iinfo(dtype)
    own = [limits.max // 2 + 1, 63] if dtype.kind == "u" else [-1, -7]
    return np.array([limits.min, limits.max, *own, 0, 1, 2, 7, 8, 64], dtype)


@pytest.mark.parametrize("dtype", sorted(SUPPORTED, key=str), ids=str)
def test_every_dtype_at_its_extremes(dtype):
    values = extremes(dtype)
    skipped = {"where", "threefry", "gamma_slope", "zeta"}

    def everything(a, b):
        results = {f"to {other}": tg.astype(a, other) for other in sorted(SUPPORTED, key=str)}
        for name, op in PRIMITIVES.items():
            if isinstance(op, Elementwise) and dtype.kind in op._kinds and name not in skipped:
                results[name] = op(*[a, b][: op.arity])
        index = tg.arange(a.size) % 2
        results["scatter"] = a.at[index].set(b), a[:2].at[index[:2]].add(b[:2]), b[index]
        if dtype.kind != "c":
            results["order"] = tg.sort(b), tg.argsort(b), tg.searchsorted(tg.sort(b), a)
            results["extremes"] = tg.max(b), tg.min(b), tg.max(b[1:2]), tg.any(b)
        if dtype.kind in "biu":
            folds = tg.sum, tg.prod, tg.cumulative_sum, tg.cumulative_prod
            results["folds"] = [fold(a, dtype=dtype) for fold in folds], a @ b
        return results

    args = np.repeat(values, len(values)), np.tile(values, len(values))
    got, expected = staged(everything)(*args), everything(*map(tg.asarray, args))
    for name in expected:
        with np.errstate(all="ignore"):
            assert_same(got[name], expected[name], name)


def test_it_takes_tensorflows_tensors():
    f = tg.batch(tg.value_and_grad(kepler), backend="tensorflow")
    got = f(tf.constant(ORBITS[0]), tf.Variable(ORBITS[1]))
    assert_close(got, one_by_one(tg.value_and_grad(kepler), *ORBITS))
    assert_close(tf.convert_to_tensor(got[0]).numpy(), got[0])
    traced = staged(fib).get_concrete_function(tf.constant(0, tf.int64))
    assert traced(tf.constant(10, tf.int64)) == 55


def endless_unless_checked(x, i):
    step = x[i]
    while step < 100:
        step = step * 2
    return step


@pytest.mark.parametrize(
    "f, args, error, message",
    [
        (endless_unless_checked, ([0.0, 1.0], -3), IndexError, "index -3 is out of bounds .* 2"),
        (checked_root, (-2.0,), ValueError, r"no root of -2\.0"),
        (lambda n: 2**n, (-1,), ValueError, "negative integer powers"),
        (lambda n: tg.zeros([n, 2]), (-1,), ValueError, "in TensorFlow"),
        (lambda x, n: x + tg.ones([n]), ([1.0, 2.0], 3), ValueError, "in TensorFlow"),
        (lambda a: [tg.linalg.inv(a)][:0], ([[0.0]],), np.linalg.LinAlgError, "not invertible"),
        (tg.linalg.cholesky, ([[-1.0]],), np.linalg.LinAlgError, "not positive definite"),
    ],
)
def test_errors_stay_errors(f, args, error, message):
    with pytest.raises(error, match=message) as raised:
        staged(f)(*map(np.asarray, args))
    assert type(raised.value) is error and raised.value.__notes__


def test_effects_and_state_keep_their_order(capsys):
    total, twice = tg.Variable(0), tg.define_op("tf_test_twice", lambda x: 2 * x, lambda x: x)

    def count(n):
        for i in range(n):
            total.assign_add(twice(i))
            print(f"step {i}")
            if i == 3:
                raise KeyError(i)

    f = staged(count)
    with pytest.raises(KeyError, match="3"):
        f(np.array(9))
    assert total == 12 and capsys.readouterr().out == "step 0\nstep 1\nstep 2\nstep 3\n"
    assert "calls into Python: tf_test_twice" in f.explain()
