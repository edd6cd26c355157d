"""The special functions that statistics needs."""

from tigon.ops.math.special import digamma, erf, erfc, erfinv, lgamma, logit, logsumexp, ndtr, xlogy
from tigon.ops.math.transcendental import logistic as expit

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "lgamma",
    "logit",
    "logsumexp",
    "ndtr",
    "xlogy",
]
