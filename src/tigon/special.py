"""The special functions that statistics needs."""

from tigon.ops.math.special import (
    digamma,
    erf,
    erfc,
    erfinv,
    lgamma,
    logit,
    logsumexp,
    ndtr,
    ndtri,
    xlogy,
)
from tigon.ops.math.tails import betaln, gammainc, i0e, i1e, log_ndtr
from tigon.ops.math.transcendental import logistic as expit

__all__ = [
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammainc",
    "i0e",
    "i1e",
    "lgamma",
    "log_ndtr",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "xlogy",
]
