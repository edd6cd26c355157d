"""A real Dask cluster of two worker processes, on loopback."""

import os
import signal
import threading
import time

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import assert_close

import tigon as tg
from tigon.backends.cluster import worker
from tigon.backends.cluster.remote_function import RemoteFunction

W0, W1 = "/job:worker/task:0/device:CPU:0", "/job:worker/task:1/device:CPU:0"
X = tg.linspace(0.5, 1.5, 21)


@pytest.fixture(scope="module")
def client():
    with (
        # Or a killed worker that is slow to come back would be closed for good.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"TIGON_NUM_THREADS": "1"},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def workers(client):
    client.wait_for_workers(2, timeout=120)
    with tg.cluster(client) as names:
        yield names


def ask(client, question):
    """Each worker's answer, by its task number."""
    return dict(client.run(lambda dask_worker: (dask_worker.name, question())).values())


def loaded_ops(client):
    """For each worker, the ops of each function that it has been sent."""

    def ops():
        from tigon.backends.cluster import worker
        from tigon.graph.ir import all_nodes

        return [{n.primitive.name for n in all_nodes(f._function)} for f in worker._loaded.values()]

    return ask(client, ops)


def busy_workers(client):
    def pid_if_running():
        from tigon.backends.cluster import worker

        return os.getpid() if worker._running else None

    return [pid for pid in ask(client, pid_if_running).values() if pid]


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def orbit(x, w):
    while x < 20:
        x = x * (1.1 + tg.sin(w * x) ** 2) + tg.random.uniform()
    return x


def test_eager_ops_and_names(workers):
    assert workers == [W0, W1]
    with tg.device("/job:worker/replica:0/task:1"):
        y = X * 2
    assert y.device == W1 and y.tolist() == (X.numpy() * 2).tolist()
    with pytest.raises(ValueError, match=f"known devices are: 'CPU:0', '{W0}', '{W1}'"):
        tg.device("/job:worker/task:2")


def test_a_function_split_across_both_workers_with_its_gradient(client, workers):
    def f(x, first=None, second=None):
        with tg.device(first):
            while tg.sum(x) < 100:
                x = tg.sinh(x)
        with tg.device(second):
            y = tg.log1p(x)
        return y, tg.sum(y * y)

    def loss(f, *where):
        return lambda x: f(x, *where)[1]

    staged = tg.function(f)
    y, total = staged(X, W0, W1)
    assert (y.device, total.device) == (W1, "CPU:0")
    assert_close((y, total), f(X))
    assert_close(tg.grad(loss(staged, W0, W1))(X), tg.grad(loss(f))(X))
    sent = loaded_ops(client)
    first, second = (set().union(*sent[task]) for task in (0, 1))
    assert {"sinh", "cosh"} <= first - second and "log1p" in second - first
    staged(X, W0, W1)
    assert [len(ops) for ops in loaded_ops(client).values()] == list(map(len, sent.values()))


def test_a_sharded_batch_equals_the_local_one(client):
    orbits = tg.batch(orbit, (0, None))

    def run():
        tg.random.seed(7)
        slopes = tg.grad(lambda x, w: tg.sum(orbits(x, w)), (0, 1))(X, tg.asarray(0.3))
        return orbits(X, tg.asarray(0.3)), slopes, tg.random.uniform()

    local = run()
    with tg.cluster(client):
        sharded = run()
    assert sharded[0].tolist() == local[0].tolist()
    assert_close(sharded, local)
    for functions in loaded_ops(client).values():
        assert any({"batch", "threefry", "cos"} <= ops for ops in functions)


def test_batches_inside_a_function(workers):
    @tg.function(backend="numpy")
    def descend(w, xs, steps):
        for _ in range(steps):
            loss = lambda w: tg.sum(tg.batch(lambda x: (tg.tanh(w * x) - 0.5) ** 2)(xs))  # noqa: E731
            w = w - 0.01 * tg.grad(loss)(w)
        return w

    for xs in (X, X[:1], X[:0]):
        args = tg.asarray(1.0), xs, tg.asarray(2)
        with tg.device("CPU:0"):
            expected = descend(*args)
        assert_close(descend(*args), expected)


class TooLarge(Exception):
    pass


def test_effects_and_errors_come_back_in_order(workers, capsys):
    @tg.batch(backend="numpy")
    def f(n):
        if n % 5 == 0:
            print(n)
        if n == 22:
            raise TooLarge("no values")
        if n > 12 and n != 20:
            raise TooLarge(f"{n} is too large")
        return n

    assert f(np.arange(12)).tolist() == list(range(12))
    assert capsys.readouterr().out.split() == ["0", "5", "10"]
    with pytest.raises(TooLarge, match="13 is too large") as caught:
        f(np.arange(20))
    assert capsys.readouterr().out.split() == ["0", "5", "10"]
    assert 'raise TooLarge(f"{n}' in caught.value.__notes__[0]
    assert caught.value.__notes__[-1] == "in member 13 of the batch"
    with pytest.raises(TooLarge, match="no values"):
        f(np.full(20, 22))


def test_a_batch_that_bails_out_prints_once(capsys):
    @tg.batch(backend="numpy")
    def f(n):
        print(n)
        if n == 2:
            raise TooLarge([])  # Only plain Python can give each call a new list.
        return n

    with pytest.raises(TooLarge):
        f(np.arange(3))
    assert capsys.readouterr().out.split() == ["0", "1", "2"]


def test_your_own_op_runs_on_the_client(workers):
    where = tg.define_op("process_number", lambda x: x * 0 + os.getpid(), lambda x: x)

    @tg.function(backend="numpy")
    def f(x):
        with tg.device(W1):
            return where(x + 1) + 1

    assert int(f(tg.asarray(0))) == os.getpid() + 1
    assert tg.batch(where, backend="numpy")(np.arange(2)).tolist() == [os.getpid()] * 2


def spin(x, trips):
    for _ in range(trips):
        x = tg.cos(x)
    return x


def test_cancelling_stops_the_worker(client, workers):
    token = tg.CancellationToken()
    threading.Thread(target=lambda: until(lambda: busy_workers(client)) and token.cancel()).start()
    with pytest.raises(tg.CancelledError), token, tg.device(W0):
        tg.function(spin)(X, tg.asarray(2**62))
    until(lambda: not busy_workers(client))


@pytest.mark.parametrize("where", [W1, None], ids=["a piece", "a shard"])
def test_a_worker_killed_in_mid_call_costs_only_time(client, workers, capsys, where):
    total, killed = tg.Variable(0.0), []

    @tg.function
    def step(x, trips):
        total.assign_add(1)
        if where is None:
            y = tg.batch(spin, (0, None))(x, trips // 4)
        else:
            with tg.device(where):
                print("once")
                y = spin(x, trips)
        total.assign_add(tg.sum(y))

    def kill():
        killed.append(until(lambda: busy_workers(client))[0])
        os.kill(killed[0], signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    step(X[:8], tg.asarray(10_000_000))
    assert killed
    killer.join()
    assert_close(float(total), 1 + 8 * 0.7390851332151607)
    assert capsys.readouterr().out == ("once\n" if where else "")
    until(lambda: len(set(ask(client, os.getpid).values()) - set(killed)) == 2)


def test_a_result_that_takes_longer_than_a_poll_to_arrive(workers, monkeypatch):
    monkeypatch.setattr("tigon.backends.cluster.client._POLL_SECONDS", 0.002)
    with tg.CancellationToken(), tg.device(W0):
        ones = tg.function(lambda x: x + tg.zeros((200_000, 21)), backend="numpy")(X)
    assert_close(ones[-1], X)


def test_a_large_shared_argument_is_sent_once(client, workers, monkeypatch):
    table, sizes, submit = np.arange(200_000.0), [], client.submit

    def counting(f, *args, **options):
        sizes.extend(x.nbytes for x in args if isinstance(x, np.ndarray))
        return submit(f, *args, **options)

    monkeypatch.setattr(client, "submit", counting)
    picked = tg.batch(lambda i, table: table[i], (0, None), backend="numpy")(np.arange(16), table)
    assert picked.tolist() == list(range(16)) and sum(sizes) == table.nbytes + 16 * 8


def test_a_worker_of_another_version_is_refused(workers, monkeypatch):
    monkeypatch.setattr("tigon.backends.cluster.client.VERSION", "0.0.1")
    with pytest.raises(RuntimeError, match=r"the client has 0\.0\.1"), tg.device(W0):
        tg.sin(X)


def test_a_task_that_starts_after_it_was_cancelled_stops():
    function = tg.function(spin).get_concrete_function(X, tg.asarray(1))._traced.callee.function
    remote = RemoteFunction(function)
    worker.cancel(["late"])
    call = "late", remote.digest, remote.data, "native", X.numpy(), np.array(2**62)
    assert isinstance(worker.run(tg.__version__, *call).error, tg.CancelledError)


def test_outside_the_block_the_workers_are_unknown(client):
    @tg.function(backend="numpy")
    def f(x):
        with tg.device(W0):
            return x + 1

    with tg.cluster(client):
        assert_close(f(X), X + 1)
    with pytest.raises(ValueError, match=f"unknown device '{W0}'"):
        f(X)
    with pytest.raises(TypeError, match=r"expected a distributed\.Client, got LocalCluster"):
        tg.cluster(client.cluster)
    with pytest.raises(tg.StagingError, match="`cluster` is entered inside"):
        tg.function(lambda: tg.cluster(client))()
