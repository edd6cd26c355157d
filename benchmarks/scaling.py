"""How time and memory grow with the size of a batch: `python -m benchmarks.scaling`.

Each case runs in a process of its own. Its memory is that process's peak, less its inputs and its
outputs, so it includes Python and the compiler. Both figures should stay level along a row.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

from benchmarks.measure import peak_memory
from benchmarks.workloads import fib, ode, ode_grad

SIZES = 1_000, 10_000, 100_000


def recursion(tg, rng, size, **options):
    return tg.batch(fib.fib, **options), [rng.integers(5, 13, size)]


def ode_gradient(tg, rng, size):
    slope = tg.grad(lambda mu: ode_grad.solve(mu, tg.stop_gradient))
    return tg.batch(slope), [np.resize(ode.inputs(), size)]


def shared_gradient(tg, rng, size, member):
    losses = tg.batch(lambda w, n: member(tg, w, n).sum(), in_axes=(None, 0))
    weights = (rng.normal(size=(128, 128)) / 12).astype(np.float32)
    return tg.function(tg.grad(lambda w, n: losses(w, n).mean())), [
        weights,
        rng.integers(2, 7, size),
    ]


def tree(tg, w, n):
    return w[n] if n <= 1 else tg.tanh((tree(tg, w, n - 1) + tree(tg, w, n - 2)) @ w)


def layers(tg, w, n):
    return tg.tanh(tg.tanh(w[n] @ w) @ w)


CASES = {
    "fib, stackless": lambda *common: recursion(*common, stackless=True),
    "fib, program counter": lambda *common: recursion(*common, stackless=False),
    "fib, XLA": lambda *common: recursion(*common, backend="xla"),
    "gradient of an ODE solver": ode_gradient,
    "shared gradient, recursive": lambda *common: shared_gradient(*common, tree),
    "shared gradient, dense": lambda *common: shared_gradient(*common, layers),
}


def measure(case, size):
    import tigon as tg

    f, args = CASES[case](tg, np.random.default_rng(0), size)
    times = []
    while len(times) < 3 or sum(times[1:]) < 0.3:
        start = time.perf_counter()
        output_bytes = f(*args).numpy().nbytes
        times.append(time.perf_counter() - start)
    return np.median(times[1:]), peak_memory() - output_bytes - sum(x.nbytes for x in args)


def main():
    print("| Time for each member, and memory |", " | ".join(f"{n:,}" for n in SIZES), "|")
    print("| --- " * (1 + len(SIZES)) + "|")
    for case in CASES:
        cells = []
        for size in SIZES:
            command = [sys.executable, "-m", __spec__.name, case, str(size)]
            output = subprocess.check_output(command, env={**os.environ, "TIGON_CACHE_MB": "0"})
            seconds, memory = json.loads(output)
            cells.append(f"{1e6 * seconds / size:.3g} µs, {memory >> 20} MiB")
        print(f"| {case} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
