"""Another thread stops calls that would never end."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from support import BACKENDS, assert_close

import tigon as tg


def spin(x):
    """Ends only for a negative number."""
    while x > 0:
        x = tg.cos(x)
    return x


def branch_out(n):
    return n if n <= 1 else branch_out(n - 1) + branch_out(n - 2)


def assert_stops(call):
    token = tg.CancellationToken()
    timer = threading.Timer(0.1, token.cancel)
    timer.start()
    with pytest.raises(tg.CancelledError), token, tg.CancellationToken():
        call()
    timer.join()
    assert token.cancelled


def test_eager_code_stops():
    assert_stops(lambda: spin(tg.asarray(1.0)))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("f", "short", "endless"), [(spin, -1.0, 1.0), (branch_out, 1, 90)])
def test_staged_code_stops_and_runs_again(f, short, endless, backend):
    staged = tg.function(f, backend=backend)
    assert_close(staged(np.array(short)), short)
    assert_stops(lambda: staged(np.array(endless)))
    assert_close(staged(np.array(short)), short)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cancelled_call_assigns_nothing(backend):
    v = tg.Variable(0)

    @tg.function(backend=backend)
    def f(x):
        v.assign_add(1)
        return spin(x)

    f(np.array(-1.0))
    assert_stops(lambda: f(np.array(1.0)))
    assert int(v) == 1


def test_a_loop_of_host_calls_stops():
    same = tg.define_op("test_same", lambda x: x, lambda x: x)

    @tg.function
    def f(x):
        while x > 0:
            x = same(x)
        return x

    f(np.array(-1.0))
    assert_stops(lambda: f(np.array(1.0)))


def test_a_cancelled_token_runs_nothing_and_touches_no_other_block():
    token, x = tg.CancellationToken(), tg.ones(2)
    with token:
        assert_close(tg.function(spin)(np.array(-1.0)), -1.0)
    token.cancel()
    with pytest.raises(tg.CancelledError), token:
        x + x
    assert_close(x + x, np.full(2, 2.0))


def test_one_token_stops_many_threads():
    token, stopped, f = tg.CancellationToken(), [], tg.function(spin)
    f(np.array(-1.0))

    def work():
        with pytest.raises(tg.CancelledError), token:
            f(np.array(1.0))
        stopped.append(True)

    threads = [threading.Thread(target=work, daemon=True) for _ in range(3)]
    for thread in threads:
        thread.start()
    threading.Timer(0.1, token.cancel).start()
    for thread in threads:
        thread.join(60)
    assert stopped == [True] * 3


def stop_batches():
    f, xs = tg.batch(spin), np.full(4096, -1.0)
    f(xs)
    # Either every thread is stuck, or just one, which may be a worker that the caller waits for.
    for stuck in [slice(None), *range(100, 4096, 700)]:
        members = xs.copy()
        members[stuck] = 1.0
        assert_stops(lambda members=members: f(members))
        assert_close(f(xs), xs)


def test_the_pools_workers_stop():
    paths = os.pathsep.join([os.path.dirname(os.path.dirname(__file__)), *sys.path])
    environment = {**os.environ, "TIGON_NUM_THREADS": "4", "PYTHONPATH": paths}
    subprocess.run([sys.executable, __file__], env=environment, check=True, timeout=120)


if __name__ == "__main__":
    stop_batches()
