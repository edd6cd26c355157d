"""The benchmark harness reaches the right verdicts, on made-up workloads and made-up times."""

import itertools
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parent.parent))

from benchmarks import __main__ as command
from benchmarks import turns, workloads
from benchmarks.isolation import Crash, Runner
from benchmarks.measure import Measurement, measure
from benchmarks.report import report
from benchmarks.results import Results
from benchmarks.workloads import Target


@pytest.fixture
def workload(monkeypatch):
    peers = dict.fromkeys(["tigon", "jax", "jax_scan", "tf_xla", "tfp_slow"])
    made_up = SimpleNamespace(PEERS=peers, ON_REQUEST=["tfp"])
    monkeypatch.setattr(workloads, "names", lambda: ["w"])
    monkeypatch.setattr(workloads, "load", lambda name: made_up)
    return made_up


def took(steady_s, first_s=1.0, agrees=True, **rest):
    return Measurement(0.1, first_s, steady_s, agrees, 1 << 20, **rest)


def reported(peaks=(), **outcomes):
    return report(Results({}, dict(peaks), {"w": outcomes}))


def test_a_target_takes_the_fastest_correct_peer_of_its_group(workload):
    workload.TARGETS = [Target(3, "jax"), Target(3, "tf"), Target(2)]
    text = reported(tigon=took(1), jax=took(5), jax_scan=took(4), tf_xla=took(2.5))
    assert "| w | jax_scan, the fastest of 2 of 2 peers | 3x | 4.00x | met |" in text
    assert "| w | tf_xla | 3x | 2.50x | missed |" in text
    assert "| w | tf_xla, the fastest of 3 of 3 peers | 2x | 2.50x | met |" in text
    text = reported(tigon=took(1), jax=took(5), jax_scan=took(0.1, agrees=False))
    assert "| w | jax, the fastest of 1 of 2 peers | 3x | 5.00x | incomplete |" in text


def test_rates_overrule_times(workload):
    workload.TARGETS = [Target(3, "tf")]
    assert "| 4.00x | met |" in reported(tigon=took(9, per_s=400), tf_xla=took(1, per_s=100))


def test_the_peers_that_may_decide_a_target_are_finalists(workload):
    measured = {"tigon": took(0.1), "jax": took(0.5), "jax_scan": took(0.3), "tf_xla": took(0.7)}
    workload.TARGETS = [Target(2)]
    assert turns.finalists("w", measured) == ["tigon", "jax", "jax_scan"]
    workload.TARGETS = [Target(2, "tf")]
    assert turns.finalists("w", measured) == ["tigon", "tf_xla"]
    assert turns.finalists("w", {**measured, "tf_xla": took(60)}) == []


@pytest.mark.parametrize("turns_survived", [99, 3])
def test_finalists_alternate_and_get_the_median_of_their_turns(workload, tmp_path, turns_survived):
    child = f"""
import sys
for turn, _ in zip(range({turns_survived}), sys.stdin):
    with open(sys.argv[2], "a") as log:
        print(sys.argv[1], file=log)
    print([[turn * len(sys.argv[1]), 1]], flush=True)
"""

    class Scripted(Runner):
        def start(self, command, cache):
            arguments = [sys.executable, "-c", child, command[-1], tmp_path / "order"]
            return subprocess.Popen(arguments, stdin=PIPE, stdout=PIPE, text=True)

    workload.TARGETS = [Target(2)]
    results = Results({}, {}, {"w": {"tigon": took(1), "jax": took(1)}})
    command.measure_in_turns("w", Scripted(1, 60, 1, tmp_path), results)
    times = [outcome.steady_s for outcome in results.outcomes["w"].values()]
    assert times == ([5.5 * 5, 5.5 * 3] if turns_survived > 10 else [1, 1])
    assert (tmp_path / "order").read_text().split() == ["tigon", "jax"] * min(turns_survived, 11)


def test_first_calls_and_shares(workload):
    workload.FLOPS, workload.BYTES, workload.PRECISION = 10e9, 1e9, "float64"
    peaks = {"float32": 80e9, "float64": 40e9, "1000000000": 8e9}
    text = reported(peaks, tigon=took(0.5, 2, warm_s=0.5), jax=took(1, 3), jax_scan=took(1, 1.5))
    assert "| w | 2 s | jax_scan, 1.5 s | missed | 500 ms | 0.25 | met |" in text
    assert "| w | 20.0 GFLOP/s | 40.0 GFLOP/s, float64 multiply-adds | 50% |" in text
    assert "| w | 2.0 GB/s | 8.0 GB/s, a copy of as many bytes | 25% |" in text


@pytest.mark.parametrize(("step", "agrees"), [(1, True), (2, False)])
def test_a_stateful_call_is_checked_from_its_start(step, agrees):
    counting = SimpleNamespace(
        inputs=lambda: None,
        reference=lambda _: np.arange(4),
        PEERS={"peer": lambda _: itertools.count(0, step).__next__},
        CHECKED_CALLS=4,
    )
    assert measure(counting, "peer").agrees == agrees


def test_a_run_that_is_cut_short_is_reported_and_resumed(workload, monkeypatch, tmp_path, capsys):
    script, asked = [took(1), Crash("exit status 9"), KeyboardInterrupt(), *[took(2)] * 3], []

    def scripted(self, name, peer):
        asked.append(peer)
        if isinstance(outcome := script.pop(0), BaseException):
            raise outcome
        return outcome

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmarks", *arguments])
        return command.main(), capsys.readouterr().out

    monkeypatch.setattr(Runner, "measure", scripted)
    monkeypatch.setattr(command.compileall, "compile_dir", lambda *_, quiet: None)
    monkeypatch.setattr(command, "conditions", lambda threads: {"CPU": "one"})
    path = str(tmp_path / "run.json")
    status, text = run("--save", path)
    assert status == 130 and "CRASHED: exit status 9" in text
    assert run("--report", path) == (1, text)
    assert run("--save", path, "--resume")[0] == 0
    assert asked == ["tigon", "jax", "jax_scan", "jax", "jax_scan", "tf_xla"]
    monkeypatch.setattr(command, "conditions", lambda threads: {"CPU": "another"})
    with pytest.raises(SystemExit, match="is of another run"):
        run("--save", path)


@pytest.mark.parametrize("content", ["", "[]", '{"outcomes": {"w": {"jax": {}}}}'])
def test_a_file_of_something_else_is_refused(tmp_path, content):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(ValueError, match="cannot read results"):
        Results.load(tmp_path / "other.json")


def test_c_and_ispc_count_only_for_a_target_that_names_them(workload):
    workload.PEERS = dict.fromkeys(["tigon", "numba", "c", "ispc", "ispc_tuned"])
    workload.TARGETS = workloads.BATCH_TARGETS
    text = reported(tigon=took(1), numba=took(2), c=took(0.5), ispc=took(3), ispc_tuned=took(0.7))
    assert "| w | numba | 1.2x | 2.00x | met |" in text
    assert "| w | ispc_tuned, the fastest of 2 of 2 peers | 0.8x | 0.70x | missed |" in text


def test_a_peer_whose_compiler_is_missing_is_left_out(workload, monkeypatch, tmp_path, capsys):
    workload.PEERS = dict.fromkeys(["tigon", "ispc_tuned"])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert command.chosen_peers("w", None, slow=False) == ["tigon"]
    assert "ispc_tuned is left out. It needs gcc" in capsys.readouterr().err
