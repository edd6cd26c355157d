"""Native code updates a large array in the caller's memory, and undoes that before a fallback."""

import subprocess
import sys

import numpy as np
import pytest
from staging.arrays.plain import grid

import tigon as tg

SIZE = 1 << 17


def walk(a, steps, stride):
    """Each write depends on the one before, so one that is made twice shows."""
    for step in range(steps):
        if a[step * stride] >= 0:
            a[step * stride + 1] += a[step * stride] + 1
        a[0] += 1
    return a[0]


def rows_and_columns(a, steps, stride):
    table = a.reshape(-1, 64)
    for step in range(steps):
        table[step * stride, 1:] += table[step, :-1]
        table[5:40, step % 64] *= 2


def keeps_the_old_value(a, steps, stride):
    old = a.copy()
    for step in range(steps):
        a[step * stride] += 1
    return old


def recurs(a, steps, stride):
    if steps > 0:
        a[steps] += 1
        recurs(a, steps - 1, stride)
        a[[steps * stride, 0, 0]] -= 2
    return a


def outcome(f, a, *args):
    try:
        return f(a, *args)
    except IndexError:
        return "IndexError"


def check(f, staged, a, *args):
    expected = a.copy()
    np.testing.assert_array_equal(outcome(staged, a, *args), outcome(f, expected, *args))
    np.testing.assert_array_equal(a, expected)


@pytest.mark.parametrize("f", [walk, rows_and_columns, keeps_the_old_value, recurs])
def test_few_writes_many_writes_and_an_error(f):
    staged, a = tg.jit(f), grid(SIZE)
    for steps, stride in [(0, 1), (3, 2), (300, 5), (4, SIZE // 2), (300, SIZE // 200), (2, 1)]:
        check(f, staged, a, steps, stride)


@pytest.mark.parametrize("dtype", ["int8", "float32", "complex128"])
def test_an_error_is_undone_in_any_dtype(dtype):
    def f(a, steps):
        for step in range(steps):
            a[0] += 1
            a[step * 50_000] += 2

    staged, a = tg.jit(f), grid(SIZE).astype(dtype)
    for steps in (2, 5, 1):
        check(f, staged, a, steps)


def test_a_log_that_fills_before_the_error():
    check(walk, tg.jit(walk), grid(SIZE), SIZE, 7)


def test_sizes_that_vary_and_arrays_that_are_strided():
    staged = tg.jit(walk)
    for size in (SIZE, 50, SIZE + 1, 60, SIZE + 2, 70):
        check(walk, staged, grid(size), 9, 3)
        check(walk, staged, grid(size, 2)[:, 1], 9, 3)
        check(walk, staged, grid(size), 9, size // 4)


def test_two_arrays_that_trade_their_values():
    def trade(a, b, steps):
        for step in range(steps):
            a[step] += 1
            a[:], b[:] = b.copy(), a.copy()

    staged = tg.jit(trade)
    for steps in range(4):
        got, expected = ([grid(SIZE, seed=seed) for seed in (1, 2)] for _ in range(2))
        staged(*got, steps)
        trade(*expected, steps)
        np.testing.assert_array_equal(got, expected)


def doubles(a, b, n):
    a *= 2
    for i in range(n):
        b[i] += a[i]


def doubles_twice(a, b, n):
    for i in range(n):
        a[i] *= 2
    for i in range(n + 1):
        b[i] *= 2


def uses_its_memory_for_another_result(a, b, n):
    other = a + 1
    a[:] = b
    b[:] = other * 2
    return other


@pytest.mark.parametrize("f", [doubles, doubles_twice, uses_its_memory_for_another_result])
def test_a_call_that_is_sure_to_finish_and_one_that_is_not(f):
    staged = tg.jit(f)
    for n, step in [(SIZE - 1, 1), (SIZE, 1), (SIZE + 1, 1), (3, 1), (SIZE - 1, 2), (SIZE + 1, 2)]:
        got, expected = ([grid(SIZE * step, seed=k)[::step] for k in (1, 2)] for _ in range(2))
        np.testing.assert_array_equal(outcome(staged, *got, n), outcome(f, *expected, n))
        np.testing.assert_array_equal(got, expected)


_PEAK = """
import resource, numpy as np, tigon

@tigon.jit
def mark(a, n):
    for i in range(n):
        if a[i * 1000] > 0:
            a[i * 1000 + 1] = 2

@tigon.jit
def scale(a, n):
    for i in range(n):
        a[i] *= 2
    a /= 2

a = np.ones(1 << 26)
scale(np.ones(9), 1)
mark(np.ones(9), 1)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
mark(a, 100)
scale(a, a.size)
assert a.sum() == a.size + 100
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / a.nbytes)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="`ru_maxrss` has other units elsewhere")
def test_writes_in_a_loop_need_no_copy(tmp_path):
    (script := tmp_path / "peak.py").write_text(_PEAK)
    assert float(subprocess.check_output([sys.executable, script])) < 0.1
