"""The sieve of Eratosthenes up to five million, written as loops.

Result: how many primes there are.
"""

import numpy as np

from benchmarks.same_source import peers_of
from benchmarks.workloads import Target


def inputs():
    return (5_000_000,)


def count_primes(n):
    is_prime = np.ones(n + 1, dtype=np.bool_)
    i = 2
    while i * i <= n:
        if is_prime[i]:
            for j in range(i * i, n + 1, i):
                is_prime[j] = False
        i += 1
    count = 0
    for i in range(2, n + 1):
        if is_prime[i]:
            count += 1
    return np.array([count])


def reference(data):
    return count_primes(*data)


PEERS = peers_of(count_primes)
TARGETS = [Target(0.9, "numba")]
