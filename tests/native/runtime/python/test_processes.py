"""A child process can go on, whatever its parent's other threads were doing."""

import copy
import pickle

import numpy as np
import pytest
from native.scripts import run_script
from platforms.marks import needs_fork

import tigon as tg


@needs_fork
def test_fork_while_other_threads_are_busy(tmp_path):
    script = """
    import gc, os, signal, threading, time, warnings
    from tigon.backends.native.toolchain import machine_code

    warnings.simplefilter("ignore", DeprecationWarning)  # Of forking with threads.
    parent, inside, go_on = os.getpid(), threading.Event(), threading.Event()

    def pause(seconds=60):
        if os.getpid() == parent:
            inside.set()
            go_on.wait(seconds)

    def fork_during(call, in_child):
        inside.clear(), go_on.clear()
        (thread := threading.Thread(target=call)).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(not (in_child() and gc.isenabled()))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        go_on.set()
        thread.join()

    def triangle(n):
        return sum(i for i in range(n))

    ns = np.arange(3000)
    batched = tg.batch(triangle)

    def is_right():
        return (batched(ns).numpy() == ns * (ns - 1) // 2).all()

    # In LLVM.
    real = machine_code.TargetMachine.compile
    machine_code.TargetMachine.compile = lambda *args: (pause(0.2), real(*args))[1]
    fork_during(is_right, is_right)
    machine_code.TargetMachine.compile = real

    # While tracing, which asks the op for its type.
    op = tg.define_op("slow_type", np.negative, lambda x: pause() or tg.TensorSpec([], x.dtype))
    traced = tg.function(lambda x: op(x))
    fork_during(lambda: traced(np.array(1)), lambda: traced(np.array(1)) == -1)

    # While the pool is busy.
    waits = tg.define_op("waits", lambda x: pause() or -x, lambda x: tg.TensorSpec([], x.dtype))

    def member(x):
        while x > 0:
            x = waits(x)
        return x

    fork_during(lambda: tg.batch(member)(np.ones(1000)), is_right)
    """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == "0\n0\n0\n"


@needs_fork
def test_workers_of_multiprocessing(tmp_path):
    script = """
    import multiprocessing

    @tg.function
    def draw(x):
        return x + tg.random.uniform()

    def forked_draws():
        tg.random.seed(0)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            return [*map(float, pool.map(draw, [0.0] * 3, chunksize=1)), float(draw(0.0))]

    if __name__ == "__main__":
        draw(0.0)
        first = forked_draws()
        print(len(set(first)))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(1 <= pool.apply(draw, [tg.asarray(1.0)]) < 2)
            print(pool.apply(tg.batch(abs), [np.array([-1, 2])]))
    """
    assert run_script(tmp_path, script) == "4\nTrue\n[1 2]\n"


def halve(x):
    return x / 2


@tg.function
def decorated(x):
    return x / 2


class Model:
    def __init__(self):
        self.weight = tg.Variable(0.5)
        self.staged = tg.function(self.plain)

    def plain(self, x):
        return x * self.weight

    @tg.function
    def method(self, x):
        return x * self.weight

    @tg.batch
    def batched(self, x):
        return x * self.weight


@pytest.mark.parametrize(
    "make",
    [
        lambda: decorated,
        lambda: tg.function(halve, [tg.TensorSpec([None])], backend="numpy"),
        lambda: tg.batch(halve, in_axes=(0,), backend="numpy"),
        lambda: Model().method,
        lambda: Model().batched,
        lambda: Model().staged,
    ],
)
def test_staged_functions_can_be_pickled(make):
    f, x = make(), np.array([2.0, 4.0])
    f(x)
    restored = pickle.loads(pickle.dumps(f))
    assert restored(x).tolist() == [1, 2] and restored._backend == f._backend


def test_a_copy_of_a_model_has_its_own_variables():
    model = Model()
    model.staged(np.array(1.0))
    other = copy.deepcopy(model)
    other.weight.assign(3.0)
    assert (model.staged(np.array(1.0)), other.staged(np.array(1.0))) == (0.5, 3)
