"""Time Tigon beside its peers, check every result, and print Markdown tables.

The exit status is 1 if a result is wrong or a process crashes. A missed target is only reported.
"""

import argparse
import sys

from benchmarks import workloads
from benchmarks.isolation import CAN_PIN, measure_in_new_process, usable_cpus
from benchmarks.report import correct_times, report


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known, cpus = workloads.names(), usable_cpus()
    parser.add_argument("workloads", nargs="*", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--peers", nargs="+", metavar="PEER", help="names or groups, as jax")
    parser.add_argument("--slow", action="store_true", help="include the peers known to be slow")
    parser.add_argument("--threads", type=int, default=cpus, help="for every peer; default: all")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each process")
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
    return arguments


def chosen_peers(name: str, groups: list[str] | None, slow: bool) -> list[str]:
    """A slow peer runs if it is named in full, or with --slow."""
    workload = workloads.load(name)
    left_out = set() if slow else workloads.on_request(workload) - set(groups or ())
    peers = [peer for peer in workload.PEERS if peer not in left_out]
    return [p for p in peers if not groups or any(workloads.in_group(p, g) for g in groups)]


def main() -> int:
    arguments = parse_arguments()
    results = {}
    for name in arguments.workloads:
        for peer in chosen_peers(name, arguments.peers, arguments.slow):
            print(f"{name}: {peer}", file=sys.stderr, flush=True)
            outcome = measure_in_new_process(name, peer, arguments.threads, arguments.timeout)
            results.setdefault(name, {})[peer] = outcome
    print(report(results, arguments.threads))
    return int(any(len(correct_times(outcomes)) < len(outcomes) for outcomes in results.values()))


if __name__ == "__main__":
    sys.exit(main())
