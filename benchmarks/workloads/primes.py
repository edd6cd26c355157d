"""Trial division: most members end at once, and one in 18 makes thousands of trips.

n = default_rng(0).integers(2, 10^8, 100000), int32. Divide by 2 and by the odd numbers up to the
root of n. Result: whether n is prime, as 100,000 booleans or integers.
"""

import numpy as np

from benchmarks.peers import batch_peers
from benchmarks.workloads import Target


def inputs():
    return np.random.default_rng(0).integers(2, 10**8, 100_000).astype(np.int32)


def reference(n):
    prime = np.ones(len(n), bool)
    for d in range(2, 10001):
        if all(d % k for k in range(2, int(d**0.5) + 1)):
            prime &= (n % d != 0) | (n == d)
    return prime.astype(np.int32)


def tigon(n):
    import tigon as tg

    def is_prime(n):
        if n % 2 == 0:
            return n == 2
        d = tg.asarray(3, tg.int32)
        while d * d <= n:
            if n % d == 0:
                return False
            d += 2
        return True

    f, n = tg.batch(is_prime), tg.asarray(n)
    return lambda: f(n).numpy()


PEERS = {"tigon": tigon, **batch_peers("primes")}
TARGETS = [Target(2, "numba")]
