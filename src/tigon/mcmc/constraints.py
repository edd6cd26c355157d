"""Bounded and simplex parameters. The sampler moves in free coordinates, which map onto them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tigon.core import tree
from tigon.core.dtypes import Array
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.nn.activations import log_sigmoid, log_softmax
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import concat
from tigon.ops.math.cumulative import cumulative_sum, reverse
from tigon.ops.math.transcendental import exp, logistic

_SUM_TOLERANCE = 1e-5


class Constraint:
    """A set of values, and a smooth map onto it from free coordinates. This one allows all."""

    def _freed(self, values: Array) -> Array:
        """The coordinates of values that have the chains along axis 0. ValueError if outside."""
        return values

    def _constrained(self, free: Tensor) -> tuple[Tensor, Tensor | None]:
        """The values, and terms whose sum is the log of the Jacobian, up to a constant."""
        return free, None


FREE = Constraint()


class Bounded(Constraint):
    """Each element lies between `lower` and `upper`, which may be arrays, and may be infinite."""

    def __init__(self, lower: ArrayLike = -math.inf, upper: ArrayLike = math.inf) -> None:
        self._lower, self._upper = np.broadcast_arrays(
            np.array(lower, float), np.array(upper, float)
        )
        if not (self._lower < self._upper).all():
            raise ValueError(f"Bounded: `lower` must be below `upper`, got {lower} and {upper}")
        self._key = self._lower.shape, self._lower.tobytes(), self._upper.tobytes()

    def __repr__(self) -> str:
        return f"Bounded({self._lower.tolist()}, {self._upper.tolist()})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bounded) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def _freed(self, values: Array) -> Array:
        try:
            lower, upper = (
                np.broadcast_to(x, values.shape[1:]) for x in (self._lower, self._upper)
            )
        except ValueError:
            raise ValueError(
                f"has the shape {values.shape[1:]}, which {self} does not fit"
            ) from None
        if not ((lower < values) & (values < upper)).all():
            raise ValueError(f"must lie strictly inside {self}")
        above = np.log(np.where(np.isfinite(lower), values - lower, 1))
        below = np.log(np.where(np.isfinite(upper), upper - values, 1))
        return np.where(np.isfinite(lower) | np.isfinite(upper), above - below, values)

    def _constrained(self, free: Tensor) -> tuple[Tensor, Tensor | None]:
        lower, upper = self._lower.astype(free.dtype), self._upper.astype(free.dtype)
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        values, terms = free, 0 * free
        for is_so, from_free in (
            (has_lower & ~has_upper, lambda: (lower + exp(free), free)),
            (~has_lower & has_upper, lambda: (upper - exp(-free), -free)),
            (has_lower & has_upper, lambda: _between(lower, upper, free)),
        ):
            if is_so.any():
                own, own_terms = from_free()
                values, terms = where(is_so, own, values), where(is_so, own_terms, terms)
        return values, terms


def _between(lower: Array, upper: Array, free: Tensor) -> tuple[Tensor, Tensor]:
    """Measured from the nearer end, so that the value is as accurate there as it can be."""
    gap = (upper - lower) * logistic(where(free > 0, -free, free))
    return where(free > 0, upper - gap, lower + gap), log_sigmoid(free) + log_sigmoid(-free)


@dataclass(frozen=True)
class Simplex(Constraint):
    """The elements along the last axis are positive, and add up to 1.

    The coordinates are those of their logarithms in Helmert's basis of the vectors that add up to
    0. It is orthonormal, so no element is treated otherwise than the rest.
    """

    def _freed(self, values: Array) -> Array:
        if values.ndim < 2 or not values.shape[-1]:
            raise ValueError("needs an axis after that of the chains, to be a simplex")
        if not ((values > 0).all() and (abs(values.sum(-1) - 1) < _SUM_TOLERANCE).all()):
            raise ValueError("must be positive, and add up to 1 along its last axis")
        logs, counts = np.log(values), np.arange(1, values.shape[-1])
        free: Array = logs.cumsum(-1)[..., :-1] - counts * logs[..., 1:]
        free /= np.sqrt(counts * (counts + 1))
        return free

    def _constrained(self, free: Tensor) -> tuple[Tensor, Tensor | None]:
        counts, last = np.arange(1, free.shape[-1] + 1, dtype=free.dtype), free.ndim - 1
        weights = free / np.sqrt(counts * (counts + 1))
        later = reverse(cumulative_sum(reverse(weights, last), last, include_initial=True), last)
        zero = asarray(np.zeros((*free.shape[:-1], 1), free.dtype))
        logs = log_softmax(later - concat([zero, counts * weights], last))
        return exp(logs), logs


def per_leaf(constraints: Any, structure: tree.Structure) -> list[Constraint]:
    """The constraint on each leaf. One may stand for a whole part, and a dict may omit keys."""
    if constraints is None or isinstance(constraints, Constraint):
        if structure.kind is None:
            return [constraints or FREE]
        parts = [constraints] * len(structure.children)
    elif isinstance(constraints, dict) and (names := structure.keys or _fields(structure)):
        if unknown := [name for name in constraints if name not in names]:
            raise ValueError(f"nuts: `constraints` names {unknown[0]!r}, which `initial` lacks")
        parts = [constraints.get(name) for name in names]
    elif tree.split(constraints) is None:
        raise TypeError(f"nuts: expected Bounded, Simplex or None, got {constraints!r}")
    else:
        shallow = structure._replace(children=(tree.LEAF,) * len(structure.children))
        try:
            parts = shallow.leaves_of(constraints) if structure.kind else []
        except ValueError:
            parts = []
        if not parts:
            raise ValueError(
                f"nuts: the constraints {constraints!r} are not nested like {structure}"
            )
    pairs = zip(parts, structure.children, strict=True)
    return [leaf for part, child in pairs for leaf in per_leaf(part, child)]


def _fields(structure: tree.Structure) -> tuple[str, ...]:
    return getattr(structure.kind, "_fields", ())
