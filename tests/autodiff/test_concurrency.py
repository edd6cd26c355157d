"""Tapes in threads and asyncio tasks, and blocks that are left out of order."""

import asyncio
import cmath
import itertools
import math
import pickle
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from support import assert_close

import tigon as tg
import tigon.tf as tf
from tigon.autodiff.waiting import is_waiting
from tigon.core.dispatch import EAGER, chain


def test_threads_have_their_own_tapes():
    v, barrier = tg.Variable(2.0), threading.Barrier(3, timeout=30)

    def slope(factor):
        with tg.GradientTape() as tape:
            barrier.wait()
            y = v * factor
            barrier.wait()
        return tape.gradient(y, v)

    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(slope, [1.0, 2.0, 3.0])), [1.0, 2.0, 3.0])


SQUARE = tg.function(lambda x: x * x, backend="numpy")


@pytest.mark.parametrize("make", [tg.asarray, tg.Variable])
@pytest.mark.parametrize("square", [lambda x: x * x, SQUARE, tg.grad(lambda x: x**3 / 3)])
def test_a_derivative_through_another_thread_raises(make, square):
    x, w = make(2.0), tg.Variable(3.0)
    with tg.GradientTape(persistent=True) as tape, tg.ForwardAccumulator(x, 1.0) as accumulator:
        if make is tg.asarray:
            tape.watch(x)
        with ThreadPoolExecutor(1) as pool:
            elsewhere = pool.submit(square, x).result()
        y, z = w * elsewhere * x, tg.stop_gradient(elsewhere) * x
    for derivative in (lambda: tape.gradient(y, x), lambda: accumulator.jvp(y)):
        with pytest.raises(TypeError, match=r"another task or thread.*stop_gradient"):
            derivative()
    assert_close([tape.gradient(y, w), tape.gradient(z, x), accumulator.jvp(z)], [8.0, 4.0, 4.0])


def test_to_tensorflows_tape_another_thread_gives_a_constant():
    v = tg.Variable(2.0)
    with tf.GradientTape() as tape, ThreadPoolExecutor(1) as pool:
        y = pool.submit(lambda: v * v).result()
    assert tape.gradient(y, v) is None


@pytest.mark.filterwarnings("error")
def test_another_thread_may_use_what_a_tape_watches():
    v, other = tg.Variable(2.0), tg.Variable(1.0)
    with tg.GradientTape() as tape, ThreadPoolExecutor(1) as pool:
        logged = pool.submit(lambda: [float(v * other), np.asarray(v), SQUARE(v)]).result()
        y = v * v
    assert_close([*logged, tape.gradient(y, v)], [2.0, 2.0, 4.0, 4.0])
    assert [x is v for x in tape.watched_variables()] == [True]


def at_once(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def after_other_work(work):
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: (work(), done.set()))
        assert done.wait(30)
        return future.result()[0]


def in_a_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


def in_a_thread_pool(work):
    with ThreadPool(1) as pool:
        return pool.apply(work)


def through_a_queue(work):
    results, owner = queue.Queue(), threading.get_ident()

    def serve():
        deadline = time.monotonic() + 30
        while not is_waiting(owner) and time.monotonic() < deadline:
            time.sleep(0.001)
        results.put(work())

    threading.Thread(target=serve).start()
    return results.get(timeout=60)


def left_in_a_list(signals):
    def elsewhere(work):
        results, owner, (signal, wait) = [], threading.get_ident(), signals()
        has_started = threading.Event()

        def serve():
            has_started.wait(30)
            deadline = time.monotonic() + 30
            while not is_waiting(owner) and time.monotonic() < deadline:
                time.sleep(0.001)
            results.append(work())
            signal()

        threading.Thread(target=serve).start()
        has_started.set()
        wait()
        return results[0]

    return elsewhere


def an_event():
    event = threading.Event()
    return event.set, event.wait


def a_barrier():
    barrier = threading.Barrier(2, timeout=60)
    return barrier.wait, barrier.wait


def a_lock():
    (lock := threading.Lock()).acquire()
    return lock.release, lambda: lock.acquire(timeout=60)


def polling():
    done = []

    def wait():
        while not done:
            time.sleep(0.05)

    return lambda: done.append(True), wait


WAYS = [at_once, after_other_work, in_a_thread, in_a_thread_pool, through_a_queue]
WAYS += map(left_in_a_list, [an_event, a_barrier, a_lock, polling])
SCALE = tg.function(lambda x, factor: x * factor, backend="numpy")


@pytest.mark.parametrize("make", [tg.asarray, tg.Variable])
@pytest.mark.parametrize("elsewhere", WAYS)
@pytest.mark.parametrize("take", [float, lambda x: math.exp(x * 2), np.asarray, np.median])
@pytest.mark.parametrize(
    "use", [lambda x, w, n: x * n, lambda x, w, n: w + n, lambda x, w, n: tg.asarray(n) * 2]
)
def test_a_number_that_another_thread_takes_has_no_silent_zero(make, elsewhere, take, use):
    x, w = make(2.0), tg.Variable(3.0)
    with tg.GradientTape() as tape, tg.ForwardAccumulator(x, 1.0) as accumulator:
        tape.watch(x)
        y = use(x, w, elsewhere(lambda: take(x)))
    for derivative in (lambda: tape.gradient(y, x), lambda: accumulator.jvp(y)):
        with pytest.raises(TypeError, match=r"another task or thread.*\.item\(\)"):
            derivative()


def test_a_staged_function_may_hold_the_number_that_another_thread_took():
    x = tg.asarray(2.0)
    with tg.GradientTape() as tape:
        tape.watch(x)
        y = SCALE(x, at_once(lambda: float(x)))
    with pytest.raises(TypeError, match="another task or thread"):
        tape.gradient(y, x)


@pytest.mark.parametrize("show", [lambda x: x.item(), lambda x: x.numpy(), lambda x: f"{float(x)}"])
def test_another_thread_may_log_a_constant_or_print(show):
    x = tg.asarray(2.0)
    with tg.GradientTape() as tape:
        tape.watch(x)
        at_once(lambda: show(x))
        y = x * 3.0
        at_once(lambda: float(y))
    assert_close(tape.gradient(y, x), 3.0)


def test_a_thread_that_serves_the_variables_by_itself_does_not_disturb_a_tape():
    v, served, barrier = tg.Variable(2.0), [], threading.Barrier(2, timeout=30)

    def serve():
        barrier.wait()
        served.extend([float(v * 4.0), np.asarray(v)])
        barrier.wait()

    server = threading.Thread(target=serve)
    server.start()
    with tg.GradientTape() as tape:
        barrier.wait()
        barrier.wait()
        y = v * 3.0
    server.join()
    assert_close([*served, tape.gradient(y, v)], [8.0, 2.0, 3.0])


async def slope(v, factor):
    with tg.GradientTape() as tape:
        await asyncio.sleep(0)
        y = v * factor
        await asyncio.sleep(0)
    return tape.gradient(y, v)


@pytest.mark.filterwarnings("error")
def test_tasks_have_their_own_tapes_even_if_started_in_a_block():
    v, other = tg.Variable(2.0), tg.Variable(1.0)

    async def main():
        with tg.GradientTape() as tape:
            y = v * v
            inner = await asyncio.gather(slope(v, 3.0), slope(other, 5.0))
        assert len(tape.watched_variables()) == 1
        return [*inner, tape.gradient(y, v)]

    assert_close(asyncio.run(main()), [3.0, 5.0, 4.0])


@pytest.mark.parametrize("elsewhere", [asyncio.to_thread, lambda f: asyncio.wait_for(now(f), 30)])
def test_a_result_from_another_task_has_no_derivative(elsewhere):
    x = tg.asarray(2.0)

    async def main():
        with tg.GradientTape() as tape, tg.ForwardAccumulator(x, 1.0) as accumulator:
            tape.watch(x)
            y = x * await asyncio.ensure_future(elsewhere(lambda: x * x))
        with pytest.raises(TypeError, match="another task or thread"):
            tape.gradient(y, x)
        with pytest.raises(TypeError, match="another task or thread"):
            accumulator.jvp(y)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * await asyncio.ensure_future(elsewhere(lambda: x * x))
        with pytest.warns(RuntimeWarning, match="another task or thread"):
            assert_close(tape.gradient(y, x), 4.0)

    asyncio.run(main())


async def now(f):
    return f()


@pytest.mark.filterwarnings("error")
def test_a_task_that_outlives_the_block_records_nothing():
    x = tg.asarray(2.0)

    async def main():
        with tg.GradientTape() as tape:
            tape.watch(x)
            task = asyncio.ensure_future(now(lambda: x * x))
        return tape.gradient(await task, x)

    assert asyncio.run(main()) is None


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_tapes_may_be_left_in_any_order(order):
    x, tapes = tg.asarray(1.0), [tg.GradientTape(persistent=True) for _ in range(3)]
    for tape in tapes:
        tape.__enter__().watch(x)
    for left, number in enumerate(order, 1):
        tapes[number].__exit__(None, None, None)
        y = x * 2.0
        assert [tapes[n].gradient(y, x) is None for n in order] == [n < left for n in range(3)]
    assert chain.get() is EAGER


def test_an_exception_leaves_the_block():
    with pytest.raises(ZeroDivisionError), tg.GradientTape():
        raise ZeroDivisionError
    assert chain.get() is EAGER


def in_a_pool(work):
    def f(x):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda k: work(x) * k, [1.0, 2.0])) * x

    return f


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "square",
    [
        lambda x: x * x,
        SQUARE,
        lambda x: tg.grad(lambda y: y**3 / 3)(x),
        lambda x: np.sum(tg.stack([x, x]) ** 2) / 2,
    ],
)
def test_grad_and_its_kin_follow_work_in_a_pool(square):
    f, x = in_a_pool(square), tg.asarray(2.0)
    assert_close([f(x), tg.grad(f)(x), tg.grad(tg.grad(f))(x)], [24.0, 36.0, 36.0])
    assert_close([tg.jvp(f, (x,), (1.0,))[1], tg.jacfwd(f)(x)], [36.0, 36.0])
    assert_close(tg.jvp(tg.grad(f), (x,), (1.0,))[1], 36.0)


@pytest.mark.parametrize("leave", [cmath.exp, np.asarray, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_gradient_is_not_dropped_in_a_pool(leave):
    with pytest.raises(TypeError, match="drop the gradient"):
        tg.grad(in_a_pool(leave))(2.0)


def test_threads_take_gradients_at_one_tensor_apart():
    x, barrier = tg.asarray(2.0), threading.Barrier(3, timeout=30)

    def f(y, factor):
        barrier.wait()
        return y * x * factor

    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(tg.grad(f), [x] * 3, [1.0, 2.0, 3.0])), [2.0, 4.0, 6.0])
