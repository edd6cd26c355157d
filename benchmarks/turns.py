"""Times the peers that decide a target again, in short turns.

A shared machine changes speed from second to second. Peers that take turns all meet the same
changes, while peers that run one after another do not.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress

from benchmarks import workloads
from benchmarks.isolation import Crash, Runner
from benchmarks.measure import Measurement, timed

TURNS, TURN_S = 10, 0.2
MIN_CALLS, MAX_CALLS = 2, 50  # In a turn. A long training run would reach subnormal numbers.
WITHIN = 2  # A peer is a finalist if it took at most this many times as long as the fastest.
SLOW_S = 2  # A call this long evens the changes out by itself.


def finalists(name: str, measured: Mapping[str, Measurement]) -> list[str]:
    chosen: list[str] = []
    for target in getattr(workloads.load(name), "TARGETS", ()):
        costs = {peer: measured[peer].cost_s for peer in measured if target.is_against(peer)}
        if costs and target.ours in measured:
            close = [peer for peer in costs if costs[peer] <= WITHIN * min(costs.values())]
            chosen += [target.ours, *close]
    quick = [peer for peer in dict.fromkeys(chosen) if measured[peer].steady_s < SLOW_S]
    return quick if len(quick) > 1 else []


def take_turns(
    runner: Runner, name: str, measured: Mapping[str, Measurement]
) -> dict[str, Measurement]:
    """The finalists' measurements, with the medians of all their turns for their steady figures."""
    with ExitStack() as running:
        children = {}
        for peer in finalists(name, measured):
            child = runner.start(["benchmarks.turns", name, peer], runner.cache_of(name, peer))
            children[peer] = running.enter_context(child)
            running.callback(child.kill)
            _turn(child, runner.timeout_s)  # It compiles, so this one does not count.
        calls: dict[str, list[Sequence[float]]] = {peer: [] for peer in children}
        for _ in range(TURNS):
            for peer, child in children.items():
                calls[peer] += _turn(child, runner.timeout_s)
    return {peer: _with_medians(measured[peer], calls[peer]) for peer in calls}


def _turn(child: "subprocess.Popen[str]", timeout_s: float) -> list[Sequence[float]]:
    assert child.stdin and child.stdout
    child.send_signal(signal.SIGCONT)
    with suppress(BrokenPipeError):  # It has ended, and gives no reply.
        os.write(child.stdin.fileno(), b"%f\n" % timeout_s)
    reply = child.stdout.readline()
    if not reply:
        raise Crash(f"exit status {child.wait()}")
    child.send_signal(signal.SIGSTOP)  # Or its idle threads would spin in the others' turns.
    return json.loads(reply)


def _with_medians(measurement: Measurement, calls: Sequence[Sequence[float]]) -> Measurement:
    steady_s = statistics.median(seconds for seconds, _ in calls)
    per_s = measurement.per_s and statistics.median(work / seconds for seconds, work in calls)
    return measurement._replace(steady_s=steady_s, per_s=per_s, took_turns=True)


def serve(name: str, peer: str) -> None:
    """For each line of input, a time limit, take a turn. Print each call's seconds and work."""
    replies, sys.stdout = sys.stdout, sys.stderr
    workload = workloads.load(name)
    call, work = workload.PEERS[peer](workload.inputs()), getattr(workload, "work", lambda _: 1)
    for limit_s in sys.stdin:
        signal.setitimer(signal.ITIMER_REAL, float(limit_s))
        call()  # The others' turns have emptied the processor's caches.
        calls, spent = [], 0.0
        while len(calls) < MIN_CALLS or (len(calls) < MAX_CALLS and spent < TURN_S):
            result, seconds = timed(call)
            calls.append((seconds, float(work(result))))
            spent += seconds
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(calls), file=replies, flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
