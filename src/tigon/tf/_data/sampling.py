"""The random choices of `sample_from_datasets` and `rejection_resample`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from tigon.core.dtypes import Array
from tigon.tf.errors import InvalidArgumentError

_PRIOR_COUNT = 10  # Of each class, before any has been seen.


def chooser(odds: Array, random: np.random.Generator) -> Callable[[set[int]], int | None]:
    """Chooses among the sources that are not spent, and gives None once no odds are left."""
    left = odds.copy()

    def choose(spent: set[int]) -> int | None:
        left[list(spent)] = 0
        return int(random.choice(len(left), p=left / left.sum())) if left.any() else None

    return choose


def acceptor(
    target: Array, known: Array | None, random: np.random.Generator
) -> Callable[[int], bool]:
    """Whether to keep an element of a class. Unless `known`, the classes' shares are estimated."""
    counts = np.full(len(target), _PRIOR_COUNT)

    def is_accepted(number: int) -> bool:
        if not 0 <= number < len(target):
            raise InvalidArgumentError(f"`target_dist` has no class {number}")
        counts[number] += 1
        shares = counts if known is None else known
        wanted = np.divide(target, shares, out=np.zeros_like(target), where=shares > 0)
        return bool(random.random() * wanted.max() < wanted[number])

    return is_accepted
