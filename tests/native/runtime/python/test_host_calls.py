"""Python that compiled code calls may raise anything, on any thread, and may call compiled code."""

import gc
import weakref

import numpy as np
import pytest
from native.scripts import run_script

import tigon as tg


def own_op(name, kernel):
    return tg.define_op(name, kernel, result=lambda x: tg.TensorSpec(x.shape, x.dtype))


class Awkward(BaseException):
    def __init__(self, *, code):
        super().__init__(code)


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), SystemExit(3), StopIteration(), MemoryError(), Awkward(code=1)]
)
def test_any_exception_comes_through(error):
    def kernel(x):
        if x < 0:
            raise error
        return x

    op, count = own_op(f"raises_{type(error).__name__}", kernel), tg.Variable(0)

    @tg.function
    def f(x):
        count.assign_add(1)
        return op(x) + 1

    with pytest.raises(type(error)) as caught:
        f(np.array(-1.0))
    assert caught.value.args == error.args and "op(x) + 1" in caught.value.__notes__[-1]
    assert count == 0 and f(np.array(1.0)) == 2 and count == 1


def test_errors_on_several_threads_at_once_are_all_dropped(tmp_path):
    script = """
    import gc, threading, weakref

    class Payload(BaseException):
        pass

    together, made = threading.Barrier(3), []

    def kernel(x):
        together.wait()
        made.append(weakref.ref(payload := Payload()))
        raise SystemExit(payload)

    op = tg.define_op("fails", kernel, result=lambda x: tg.TensorSpec(x.shape, x.dtype))

    def member(x):
        while x < 1:
            x = op(x)
        return x

    f = tg.batch(member)
    for _ in range(5):
        try:
            f(np.zeros(5000))
        except SystemExit:
            pass
    gc.collect()
    print(len(made), sum(each() is not None for each in made), f(np.ones(5000)).sum())
    """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == "15 0 5000.0\n"


def test_a_kernel_may_call_the_function_that_called_it():
    def kernel(n):
        return np.array(0) if n == 0 else f(np.asarray(n - 1)).numpy()

    op = own_op("reenters", kernel)
    f = tg.function(lambda n: op(n) + 2)
    assert f(np.array(20)) == 42
    gc.collect()  # At the limit, the finalisers of earlier tests' code would have no room to run.
    with pytest.raises(RecursionError):
        f(np.array(-1))
    assert f(np.array(3)) == 8


def test_a_kernel_in_a_batch_may_compile_and_run_another():
    triangle = tg.batch(lambda n: sum(i for i in range(n)))
    op = own_op("runs_a_batch", lambda n: np.asarray(triangle(np.full(600, n))[0]))
    ns = np.arange(200) % 7
    assert tg.batch(lambda n: op(n) if n else n)(ns).tolist() == (ns * (ns - 1) // 2).tolist()


def test_results_are_copied_and_not_kept():
    made = []

    def kernel(x):
        made.append(weakref.ref(y := np.flip(x).copy()))
        return y

    op = own_op("flips", kernel)
    assert tg.function(lambda x: op(x))(np.arange(500.0))[0] == 499
    gc.collect()
    assert [each() for each in made] == [None]
