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
    parser.add_argument("--peers", nargs="+", metavar="PEER", help="default: all, and tigon")
    parser.add_argument("--threads", type=int, default=cpus, help="for every peer; default: all")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each process")
    arguments = parser.parse_args()

    arguments.workloads = arguments.workloads or known
    if unknown := [name for name in arguments.workloads if name not in known]:
        parser.error(f"no workload named {unknown[0]!r}; choose from {', '.join(known)}")
    peers = sorted({peer for name in arguments.workloads for peer in workloads.load(name).PEERS})
    arguments.peers = arguments.peers or peers
    if unknown := [peer for peer in arguments.peers if peer not in peers]:
        parser.error(f"no peer named {unknown[0]!r}; choose from {', '.join(peers)}")
    if not 1 <= arguments.threads <= cpus:
        parser.error(f"--threads must be from 1 to {cpus}, the CPUs that this process may use")
    if arguments.threads < cpus and not CAN_PIN:
        parser.error("--threads needs CPU affinity to limit XLA, and this system has none")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    results = {}
    for name in arguments.workloads:
        for peer in workloads.load(name).PEERS:
            if peer in arguments.peers:
                print(f"{name}: {peer}", file=sys.stderr, flush=True)
                outcome = measure_in_new_process(name, peer, arguments.threads, arguments.timeout)
                results.setdefault(name, {})[peer] = outcome
    print(report(results, arguments.threads))
    return int(any(len(correct_times(outcomes)) < len(outcomes) for outcomes in results.values()))


if __name__ == "__main__":
    sys.exit(main())
