"""A Dask cluster whose client, scheduler and workers are hosts of their own, with links that fail.

`make test-network` runs these. They need root and iproute2, and wait a minute for timeouts.
"""

import itertools
import os
import subprocess
import sys
import threading

import dask
import numpy as np
import pytest
from backends.cluster.network import Network, what_is_missing
from distributed import Client
from distributed.client import FutureCancelledError
from support import assert_close

import tigon as tg

pytestmark = [
    pytest.mark.skipif(os.environ.get("TIGON_NETWORK") != "1", reason="run `make test-network`"),
    pytest.mark.skipif(what_is_missing() is not None, reason=str(what_is_missing())),
]

TIMEOUTS = {
    "distributed.comm.timeouts.tcp": "11s",  # The least that Dask allows.
    "distributed.comm.timeouts.connect": "5s",
}
SETTINGS = {f"DASK_{key.upper().replace('.', '__')}": value for key, value in TIMEOUTS.items()}
PORT = 8786
X, W = tg.linspace(0.5, 1.5, 21), tg.asarray(0.3)
_numbers = itertools.count()


def start_dask(network, host, program, *arguments):
    network.add_host(host)
    address = network.addresses[host]
    command = sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments
    options = "--host", address, "--no-dashboard", "--dashboard-address", f"{address}:0"
    network.start(host, *command, *options, env=os.environ | SETTINGS | {"TIGON_NUM_THREADS": "1"})


def scheduler_of(network):
    return f"tcp://{network.addresses['scheduler']}:{PORT}"


def workers_of(client):
    """The address of each, by the name of its host."""
    workers = client.run_on_scheduler(
        lambda dask_scheduler: {each.name: each.address for each in dask_scheduler.workers.values()}
    )
    return dict(sorted(workers.items()))


@pytest.fixture(scope="module")
def network():
    with Network() as network:
        network.add_switch()
        start_dask(network, "scheduler", "scheduler", "--port", str(PORT))
        network.add_host("client")
        yield network


@pytest.fixture
def client(network):
    """It has two workers. Those that an earlier test has lost are replaced."""
    with dask.config.set(TIMEOUTS):
        with network.on("client"):
            client = Client(scheduler_of(network), timeout=120, set_as_default=False)
        with client:
            for _ in range(2 - len(workers_of(client))):
                host = f"worker{next(_numbers)}"
                options = "--name", host, "--no-nanny", "--nthreads", "1"
                start_dask(network, host, "worker", scheduler_of(network), *options)
            client.wait_for_workers(2, timeout=120)
            yield client


def cut_in_mid_call(network, client, host, moment="computing", seconds=None):
    """The last worker cuts that host's link, when it next computes a shard or is asked for one."""
    down, up = (network.link_command(host, state) for state in ("down", "up"))

    def arm(dask_worker):
        from tigon.backends.cluster import worker

        if moment == "computing":
            table, name = vars(worker), "run_here"
        else:
            table, name = dask_worker.handlers, "get_data"
        original = table[name]

        def cutting(*args, **kwargs):
            is_shard = moment == "computing" or any("tigon_run" in key for key in kwargs["keys"])
            if is_shard:
                table[name], dask_worker.cuts = original, dask_worker.cuts + 1
                subprocess.run(down, check=True)
                if seconds is not None:
                    threading.Timer(seconds, subprocess.run, [up]).start()
            return original(*args, **kwargs)

        # Dask gives the connection to a handler that has a parameter of this name.
        def answering(comm, **message):
            return cutting(comm, **message)

        dask_worker.cuts = 0
        table[name] = cutting if moment == "computing" else answering

    client.run(arm, workers=[workers_of(client)[last_worker(client)]])


def last_worker(client):
    return max(workers_of(client))


def orbit(x, w):
    while x < 20:
        x = x * (1.1 + tg.sin(w * x) ** 2) + tg.random.uniform()
    return x


orbits = tg.batch(orbit, (0, None))


def values_and_slopes(before_gradient=lambda: None):
    tg.random.seed(7)
    with tg.GradientTape() as tape:
        tape.watch([X, W])
        values = orbits(X, W)
        total = tg.sum(values)
    before_gradient()
    return values, tape.gradient(total, [X, W])


def assert_as_local(sharded):
    local = values_and_slopes()
    assert sharded[0].tolist() == local[0].tolist()
    assert_close(sharded, local)


def test_a_sharded_batch_and_its_gradient(client):
    def where_and_what():
        from tigon.backends.cluster import worker
        from tigon.graph.ir import all_nodes

        nodes = [node for each in worker._loaded.values() for node in all_nodes(each._function)]
        return os.readlink("/proc/self/ns/net"), {node.primitive.name for node in nodes}

    with tg.cluster(client):
        sharded = values_and_slopes()
    assert_as_local(sharded)
    namespaces, ops = zip(*client.run(where_and_what).values(), strict=True)
    assert len({*namespaces, os.readlink("/proc/self/ns/net")}) == 3
    assert all({"batch", "sin", "cos"} <= each for each in ops)


@pytest.mark.parametrize("whose", ["worker", "client"])
def test_a_link_that_comes_back(network, client, whose):
    workers, last = workers_of(client), last_worker(client)
    cut_in_mid_call(network, client, last if whose == "worker" else whose, seconds=2)
    with tg.cluster(client):
        sharded = values_and_slopes()
    assert_as_local(sharded)
    assert workers_of(client) == workers
    assert client.run(lambda dask_worker: dask_worker.cuts, workers=[workers[last]]) == {
        workers[last]: 1
    }


@pytest.mark.parametrize("moment", ["computing", "sending"])
def test_a_worker_is_cut_off_during_the_gradient(network, client, moment):
    lost = last_worker(client)
    with tg.cluster(client):
        sharded = values_and_slopes(lambda: cut_in_mid_call(network, client, lost, moment))
        afterwards = values_and_slopes()
    assert_as_local(sharded)
    assert_as_local(afterwards)
    assert lost not in workers_of(client)


def test_effects_happen_once_though_a_worker_is_cut_off(network, client, capsys):
    total, lost = tg.Variable(0.0), last_worker(client)

    def member(n):
        print(n)
        return n * n

    @tg.function
    def step(numbers):
        total.assign_add(1)
        total.assign_add(tg.sum(tg.batch(member)(numbers)))

    cut_in_mid_call(network, client, lost)
    with tg.cluster(client):
        step(tg.asarray(np.arange(16.0)))
    assert float(total) == 1241
    assert capsys.readouterr().out.split() == [str(n) for n in np.arange(16.0)]
    assert lost not in workers_of(client)


def test_a_client_that_is_cut_off_raises_and_assigns_nothing(network, client):
    total = tg.Variable(0.0)

    @tg.function
    def step(x):
        total.assign_add(1)
        total.assign_add(tg.sum(orbits(x, W)))

    cut_in_mid_call(network, client, "client")
    client._timeout = 5  # For which it tries to connect again. It was long for the start.
    with pytest.raises(FutureCancelledError), tg.cluster(client):
        step(X)
    subprocess.run(network.link_command("client", "up"), check=True)
    assert float(total) == 0
