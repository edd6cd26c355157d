"""`logistic` and `logaddexp`, whose slope it is. Both start from `decay`."""

from __future__ import annotations

from tigon.backends.native.emit.vecmath.exponential import decay
from tigon.backends.native.emit.vecmath.logarithm import log1p_up_to_one
from tigon.backends.native.toolchain.ir_builder import Val


def logistic(x: Val) -> Val:
    return logistic_from_decay(x, decay(x))


def logistic_from_decay(x: Val, decayed: Val) -> Val:
    return (x < 0).select(decayed, 1) / (1 + decayed)


def logaddexp(a: Val, b: Val) -> Val:
    return logaddexp_from_decay(a, b, decay(gap(a, b)))


def gap(a: Val, b: Val) -> Val:
    """`a - b`, but equal infinities have no difference."""
    return a.eq(b).select(0, a - b)


def logaddexp_from_decay(a: Val, b: Val, decayed: Val) -> Val:
    return (a > b).select(a, b) + log1p_up_to_one(decayed)


PARTS = {part.__name__: part for part in (decay, gap, logistic_from_decay, logaddexp_from_decay)}
"""A fused loop takes these as steps, so that a softplus and its slope share one exponential."""
