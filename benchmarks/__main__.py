"""Time Tigon beside its peers, check every result, and print Markdown tables.

Results are saved as they come, so a run that is cut short can be reported or resumed. The exit
status is 1 if a result is wrong or a process crashes. A missed target is only reported.
"""

import argparse
import compileall
import sys
import tempfile
from importlib import util
from pathlib import Path

from benchmarks import workloads
from benchmarks.isolation import CAN_PIN, Crash, Runner, usable_cpus
from benchmarks.peers import what_is_missing
from benchmarks.report import correct, report
from benchmarks.results import Results, conditions
from benchmarks.turns import finalists, take_turns

INTERRUPTED = 130


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known, cpus, option = workloads.names(), usable_cpus(), parser.add_argument
    option("workloads", nargs="*", help=f"default: all of {', '.join(known)}")
    option("--peers", nargs="+", metavar="PEER", help="names, or groups such as jax; default: all")
    option("--slow", action="store_true", help="include the peers that are known to be far slower")
    option("--threads", type=int, default=cpus, help="for every peer; default: all")
    option("--timeout", type=float, default=600, help="seconds for each process")
    option("--starts", type=int, default=1, help="Tigon's and JAX's first calls, for a median")
    option("--save", type=Path, metavar="FILE", help="add to this JSON; default: a temporary one")
    option("--resume", action="store_true", help="skip what the saved file has a result for")
    option("--report", type=Path, metavar="FILE", help="print a saved run, and measure nothing")
    arguments = parser.parse_args()

    arguments.workloads = arguments.workloads or known
    if unknown := [name for name in arguments.workloads if name not in known]:
        parser.error(f"no workload named {unknown[0]!r}; choose from {', '.join(known)}")
    peers = sorted({peer for name in arguments.workloads for peer in workloads.load(name).PEERS})
    groups = arguments.peers or []
    if unknown := [g for g in groups if not any(workloads.in_group(peer, g) for peer in peers)]:
        parser.error(f"no peer named {unknown[0]!r}; choose from {', '.join(peers)}")
    if not 1 <= arguments.threads <= cpus:
        parser.error(f"--threads must be from 1 to {cpus}, the CPUs that this process may use")
    if arguments.threads < cpus and not CAN_PIN:
        parser.error("--threads needs CPU affinity to limit XLA, and this system has none")
    if arguments.starts < 1:
        parser.error("--starts must be at least 1")
    if arguments.resume and not arguments.save:
        parser.error("--resume needs --save, to name the file of the run")
    return arguments


def chosen_peers(name: str, groups: list[str] | None, slow: bool) -> list[str]:
    """A slow peer runs if it is named in full, or with --slow."""
    workload = workloads.load(name)
    left_out = set() if slow else workloads.on_request(workload) - set(groups or ())
    peers = [peer for peer in workload.PEERS if peer not in left_out]
    peers = [p for p in peers if not groups or any(workloads.in_group(p, g) for g in groups)]
    for peer in filter(what_is_missing, peers):
        print(f"{name}: {peer} is left out. It needs {what_is_missing(peer)}", file=sys.stderr)
    return [peer for peer in peers if not what_is_missing(peer)]


def saved(path: Path) -> Results:
    try:
        return Results.load(path)
    except ValueError as error:
        sys.exit(str(error))


def open_run(path: Path, threads: int) -> Results:
    # As an installer would have, for a package that is not installed from a checkout.
    compileall.compile_dir(Path(util.find_spec("tigon").origin).parent, quiet=2)
    now = conditions(threads)
    results = saved(path) if path.exists() else Results(now)
    for name in {**now, **results.conditions}:
        if (then := results.conditions.get(name)) != now.get(name):
            sys.exit(f"{path} is of another run. {name}: {then} there, and {now.get(name)} here")
    try:
        results.save(path)
    except OSError as error:
        sys.exit(f"cannot save results to {path}: {error.strerror}")
    return results


def run(arguments: argparse.Namespace, runner: Runner, results: Results, path: Path) -> None:
    for name in arguments.workloads:
        for peer in chosen_peers(name, arguments.peers, arguments.slow):
            if arguments.resume and peer in correct(results.outcomes.get(name, {})):
                continue
            print(f"{name}: {peer}", file=sys.stderr, flush=True)
            try:
                outcome = runner.measure(name, peer)
            except Crash as crash:
                outcome = crash
            results.outcomes.setdefault(name, {})[peer] = outcome
            results.save(path)
        measure_in_turns(name, runner, results)
        measure_peaks(name, runner, results)
        results.save(path)


def measure_in_turns(name: str, runner: Runner, results: Results) -> None:
    outcomes = results.outcomes.get(name, {})
    if all(correct(outcomes)[peer].took_turns for peer in finalists(name, correct(outcomes))):
        return
    print(f"{name}: in turns", file=sys.stderr, flush=True)
    try:
        outcomes |= take_turns(runner, name, correct(outcomes))
    except Crash as crash:
        print(f"{name} keeps its first times, after {crash}", file=sys.stderr)


def measure_peaks(name: str, runner: Runner, results: Results) -> None:
    """Those that this workload's shares need, unless they are known."""
    workload = workloads.load(name)
    sizes = [int(workload.BYTES)] if hasattr(workload, "BYTES") else []
    needed = [*map(str, sizes), *["float32"] * hasattr(workload, "FLOPS")]
    if not results.peaks.keys() >= set(needed):
        print(f"{name}: the machine's peak", file=sys.stderr, flush=True)
        for kind, rate in runner.peaks(sizes).items():
            results.peaks[kind] = max(rate, results.peaks.get(kind, 0))


def main() -> int:
    arguments, status = parse_arguments(), 0
    if arguments.report:
        results = saved(arguments.report)
        results.outcomes = {n: o for n, o in results.outcomes.items() if n in arguments.workloads}
    else:
        path = arguments.save or Path(tempfile.mkdtemp(prefix="tigon-bench-"), "results.json")
        results = open_run(path, arguments.threads)
        print(f"saving to {path}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            runner = Runner(arguments.threads, arguments.timeout, arguments.starts, Path(scratch))
            try:
                run(arguments, runner, results, path)
            except KeyboardInterrupt:
                status = INTERRUPTED
    print(report(results))
    return status or int(any(len(correct(each)) < len(each) for each in results.outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
