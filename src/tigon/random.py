"""Random numbers. Eager, staged and batched code draw the same ones from the same seed.

Each function draws from the global generator, unless it is given a `key`. The shape of its result
is `shape`, broadcast with the distribution's parameters.
"""

from typing import TYPE_CHECKING

from tigon.core.spellings import no_such_name
from tigon.ops.random.distributions import (
    bernoulli,
    beta,
    binomial,
    categorical,
    cauchy,
    choice,
    dirichlet,
    exponential,
    gamma,
    gumbel,
    laplace,
    multivariate_normal,
    permutation,
    poisson,
    student_t,
    truncated_normal,
)
from tigon.ops.random.prng import fold_in, integers, key, normal, seed, split, uniform

__all__ = [
    "bernoulli",
    "beta",
    "binomial",
    "categorical",
    "cauchy",
    "choice",
    "dirichlet",
    "exponential",
    "fold_in",
    "gamma",
    "gumbel",
    "integers",
    "key",
    "laplace",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "seed",
    "split",
    "student_t",
    "truncated_normal",
    "uniform",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        raise no_such_name(__name__, name)
