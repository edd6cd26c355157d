"""An SIR epidemic by tau-leaping: 4,096 runs of 200 steps, with two Poisson draws in each.

Each peer draws from its own generator, so results agree only in distribution.
Result: how many have recovered at the end of each run, int64[4096].
"""

import numpy as np

from benchmarks.workloads import Target

PEOPLE, INFECTED, STEPS, TAU, RECOVERY = 1000, 10, 200, 0.25, 0.1


def inputs():
    return np.random.default_rng(0).uniform(0.2, 0.4, 4096)


def epidemic(contact, poisson):
    s, i = PEOPLE - INFECTED, INFECTED
    for _ in range(STEPS):
        infections = min(s, poisson(TAU * contact * s * i / PEOPLE))
        recoveries = min(i, poisson(TAU * RECOVERY * i))
        s, i = s - infections, i + infections - recoveries
    return PEOPLE - s - i


def reference(contacts):
    rng = np.random.default_rng(1)
    return np.array([epidemic(contact, rng.poisson) for contact in contacts[:1024]])


def agrees(got, expected):
    """The mean difference is within five standard errors of zero."""
    difference = got[: len(expected)] - expected
    return abs(difference.mean()) < 5 * difference.std() / np.sqrt(len(expected))


def tigon(contacts):
    import tigon as tg

    f = tg.batch(lambda contact: epidemic(contact, lambda rate: tg.random.poisson((), rate)))
    return lambda: f(contacts).numpy()


def numba(contacts):
    from numba import njit, prange

    one, poisson = njit(epidemic), njit(lambda rate: np.random.poisson(rate))

    @njit(parallel=True)
    def f(contacts):
        out = np.empty(len(contacts), np.int64)
        for run in prange(len(contacts)):
            out[run] = one(contacts[run], poisson)
        return out

    return lambda: f(contacts)


PEERS = {"tigon": tigon, "numba": numba}
TARGETS = [Target(1, "numba")]
