"""Updates of a variable from several threads are atomic with respect to each other."""

import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import is_interrupted

import tigon as tg
from tigon import tf


@pytest.fixture(autouse=True)
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(before)


@pytest.mark.filterwarnings("ignore::tigon.RetracingWarning")
@pytest.mark.parametrize("make", [tg.Variable, tf.Variable])
def test_no_update_is_lost(make):
    first, second, lock = make(0), make(0), threading.Lock()

    def forwards():
        first.assign_add(1)
        second.assign_add(1)

    def backwards():
        second.assign_sub(-1)
        first.assign_sub(-1)

    def locked():
        with lock:
            forwards()

    steps = [forwards, *map(tg.function, (forwards, backwards, locked))] * 100
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: step(), steps))
    assert (int(first), int(second)) == (400, 400)


def test_a_branch_that_is_not_taken_undoes_no_assignment():
    v, started, tried = tg.Variable(0.0), threading.Event(), threading.Event()

    def pause(x):
        started.set()
        tried.wait(0.2)  # For as long as the other thread is kept waiting.
        return x

    paused = tg.define_op("test_pause", pause, lambda x: x)

    @tg.function(backend="numpy")
    def work(x):
        if x < 0:
            v.assign(-1.0)
        return paused(x)

    thread = threading.Thread(target=work, args=[tg.asarray(1.0)])
    thread.start()
    started.wait()
    v.assign(5.0)
    tried.set()
    thread.join()
    assert v.numpy() == 5


@pytest.mark.parametrize("wrap", [lambda f: f, tg.function], ids=["eager", "staged"])
def test_an_interrupt_leaves_nothing_that_another_thread_waits_for(wrap):
    v = tg.Variable(0)
    step = wrap(lambda: v.assign_add(1))
    step(), step()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(step).result()
        for moment in itertools.count():
            if not is_interrupted(step, moment):
                break
            pool.submit(step).result(timeout=60)
            later = threading.Thread(target=step, daemon=True)
            later.start()
            later.join(60)
            assert not later.is_alive()
    assert moment > 20
