"""Nothing that compiled code does takes the interpreter down."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native.scripts import run_script
from platforms.marks import needs_fork
from support import BACKENDS, assert_close

import tigon as tg


def depth(n, x):
    return x if n == 0 else tg.sin(depth(n - 1, x)) + x


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [3, 300])
def test_index_out_of_range(backend, size):
    def update(x, i, j):
        return x.at[j].set(x[i])

    f, x = tg.function(update, backend=backend), np.arange(float(size))
    for i, j in [(size, 0), (-size - 1, 0), (0, size), (2**62, 0), (0, -(2**63))]:
        with pytest.raises(IndexError, match=f"index {i or j} is out of bounds") as caught:
            f(x, tg.asarray(i), tg.asarray(j))
        assert "return x.at[j].set(x[i])" in "".join(caught.value.__notes__)
    assert f(x, tg.asarray(-1), tg.asarray(0))[0] == size - 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_recursion_is_deep_but_not_endless(backend):
    f, x = tg.function(depth, backend=backend), tg.asarray(0.5)
    with pytest.raises(RecursionError, match="depth"):
        f(tg.asarray(-1), x)
    expected = 0.5
    for _ in range(10_000):
        expected = np.sin(expected) + 0.5
    assert_close(f(tg.asarray(10_000), x), expected)


def test_deep_and_runaway_recursion_in_a_batch():
    slopes, ns, xs = tg.batch(tg.grad(depth, 1)), np.full(600, 10_000), np.full(600, 0.5)
    y, slope = 0.5, 1.0
    for _ in range(10_000):
        y, slope = np.sin(y) + 0.5, np.cos(y) * slope + 1
    with pytest.raises(RecursionError):
        slopes(np.where(np.arange(600) % 97, 3, -1), xs)
    assert_close(slopes(ns, xs), np.full(600, slope))


def test_recursion_without_a_base_case():
    def endless(x):
        return endless(x + 1) if x > 0 else endless(x - 1)

    with pytest.raises(RecursionError, match="ever returns"):
        tg.function(endless)(tg.asarray(1))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32])
def test_integer_division_by_zero(dtype):
    low = np.iinfo(dtype).min
    a = np.array([7, low, 0, low, 5], dtype)
    b = np.array([0, 0, 0, -1, 2]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = a // b, a % b

    def divide(a, b):
        return a // b, a % b

    for f in (divide, tg.function(divide), tg.batch(divide)):
        assert [y.tolist() for y in f(tg.asarray(a), tg.asarray(b))] == [
            y.tolist() for y in expected
        ]


def test_python_integers_raise_as_in_python():
    def f(n):
        count = 0
        for _ in range(n):
            count += 1
        return 12 // count, 3**count

    staged = tg.function(f)
    assert staged(tg.asarray(3)) == (4, 27)
    with pytest.raises(ZeroDivisionError):
        staged(tg.asarray(0))
    assert staged(tg.asarray(40)) == (0, 3**40)  # Beyond 64 bits, so plain Python gives it.


def test_arrays_that_cannot_exist():
    f = tg.function(lambda n: tg.sum(tg.ones((n, n))))
    with pytest.raises(MemoryError):
        f(tg.asarray(2**40))
    with pytest.raises(ValueError, match="negative"):
        f(tg.asarray(-2))
    assert f(tg.asarray(3)) == 9


def test_run_time_shapes_that_do_not_match():
    specs = [tg.TensorSpec([None]), tg.TensorSpec([None])]
    for operation in (
        tg.add,
        tg.matmul,
        lambda a, b: tg.stack([a, b]),
        lambda a, b: a.reshape(b.shape),
    ):
        with pytest.raises(ValueError, match=r"[34].*[34]"):
            tg.function(operation, specs)(np.ones(3), np.ones(4))


@pytest.mark.parametrize(
    "call",
    [
        "tg.function(spin)(tg.asarray(1.0))",
        "tg.batch(spin)(np.ones(1000))",
        "tg.batch(spin)(np.arange(1000.0) - 998)",  # The caller may finish, and wait for a worker.
        "tg.function(wide)(tg.asarray(200))",
        "tg.function(for_ever)(tg.asarray(1.0))",
        "tg.function(heavy)(np.ones(3_000_000))",
    ],
)
def test_ctrl_c_stops_an_endless_call(tmp_path, call):
    script = f"""
        import os, signal, sys, threading, time

        def spin(x):
            while x > 0:
                x = tg.sin(x) + 1
            return x

        def for_ever(x):
            while True:
                x = x + 1

        def wide(n):
            return n if n < 2 else wide(n - 1) ^ wide(n - 2)

        def heavy(x):
            while x[0] > 0:
                x = tg.sin(x) + 1
            return x

        def interrupt_native_code():
            main, callers = threading.main_thread().ident, ("process.py", "memory_check.py")
            while not sys._current_frames()[main].f_code.co_filename.endswith(callers):
                time.sleep(0.05)
            time.sleep(0.5)
            if sys.platform == "win32":  # Ctrl-C comes on a thread like this one, and `kill` kills.
                signal.raise_signal(signal.SIGINT)
            else:
                os.kill(os.getpid(), signal.SIGINT)

        tg.batch(spin)(-np.ones(1000))
        threading.Thread(target=interrupt_native_code, daemon=True).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted", tg.sum(tg.batch(spin)(-np.ones(1000))))
        """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == "interrupted -1000.0\n"


def test_results_do_not_depend_on_the_thread_count(tmp_path):
    script = """
        def f(x, w):
            while x < 50:
                x = x * (1.1 + tg.sin(w * x) ** 2) + tg.random.uniform()
            return x

        tg.random.seed(0)
        loss = lambda w: tg.sum(tg.batch(f, (0, None))(tg.linspace(1, 9, 5003), w))
        print([float(v).hex() for v in tg.value_and_grad(loss)(0.3)])
        """
    outputs = {run_script(tmp_path, script, TIGON_NUM_THREADS=str(n)) for n in (1, 2, 5)}
    assert len(outputs) == 1


def test_a_bad_thread_count_is_named(tmp_path):
    script = """
        try:
            tg.function(tg.sin)(np.ones(2))
        except ValueError as error:
            print(error)
        """
    assert "TIGON_NUM_THREADS" in run_script(tmp_path, script, TIGON_NUM_THREADS="many")


@needs_fork
def test_a_forked_child_can_use_the_pool(tmp_path):
    script = """
        import os

        f = tg.batch(lambda n: sum(i for i in range(n)))
        expected = f(np.arange(3000)).tolist()
        if (child := os.fork()) == 0:
            os._exit(f(np.arange(3000)).tolist() != expected)
        print(os.waitpid(child, 0)[1], expected[-1])
        """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == f"0 {2998 * 2999 // 2}\n"


def test_calls_from_many_threads():
    f = tg.batch(depth)
    ns, xs = np.arange(500) % 20, np.linspace(0, 1, 500)
    expected = [f(ns, xs * k).numpy() for k in range(8)]
    with ThreadPoolExecutor(4) as threads:
        got = list(threads.map(lambda k: f(ns, xs * (k % 8)).numpy(), range(200)))
    assert_close(got, expected * 25, rtol=0, atol=0)


def test_a_long_function_calls_its_elementary_functions():
    def f(x):
        return tg.stack([tg.sin(x * i) + x ** (i / 7) for i in range(40)])

    for x in (tg.asarray(1.5), tg.linspace(1, 2, 301)):
        assert_close(tg.function(f)(x), f(x))


def test_inputs_are_never_changed_or_shared():
    x = np.arange(500.0)
    updated, same = tg.function(lambda x, i: (x.at[i].set(-1.0), x))(x, tg.asarray(3))
    x[0] = 99
    assert (x[3], float(updated[3]), float(same[0]), float(same[3])) == (3, -1, 0, 3)
