"""One chain, a few draws at a time, and its compiled form for many chains."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tigon import random
from tigon.autodiff.functional import value_and_grad
from tigon.core import tree
from tigon.core.dtypes import int32
from tigon.core.tensor import Tensor
from tigon.mcmc.adaptation import Tuning, adapt
from tigon.mcmc.constraints import FREE, Constraint
from tigon.mcmc.trajectory import Dynamics, Point, transition
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.staging.api.batch import batch
from tigon.staging.api.transformed import call_with_arrays

DRAWS_PER_CALL = 25
"""The draws made by one compiled call. Within it, no chain waits for another."""


class Layout(NamedTuple):
    """How the free coordinates of the user's nested parameters lie in one vector."""

    structure: tree.Structure
    shapes: tuple[tuple[int, ...], ...]
    constraints: tuple[Constraint, ...]
    are_numpy: tuple[bool, ...]
    """Whether the density gets each as NumPy's, and so may update it and its views."""

    def parts(self, vectors: Any) -> list[Any]:
        parts, start = [], 0
        for shape in self.shapes:
            stop = start + math.prod(shape)
            parts.append(vectors[..., start:stop].reshape((*vectors.shape[:-1], *shape)))
            start = stop
        return parts

    def parameters(self, vectors: Any) -> tuple[list[Any], list[Tensor]]:
        """The leaves of the user's parameters, and the terms of the log of the Jacobian."""
        pairs = zip(self.constraints, self.parts(vectors), strict=True)
        mapped = [(x, None) if each is FREE else each._constrained(asarray(x)) for each, x in pairs]
        return [x for x, _ in mapped], [terms for _, terms in mapped if terms is not None]


class Chain(NamedTuple):
    point: Point
    tuning: Tuning
    key: Tensor


class CompiledChains(NamedTuple):
    evaluate: Callable[[Tensor], tuple[Tensor, Tensor]]
    advance: Callable[..., tuple[Chain, dict[str, Tensor]]]


def compile_chains(
    log_density: Callable[[Any], Any], layout: Layout, backend: str
) -> CompiledChains:
    """Stage the density with its gradient, and the sampler's loop, each batched over chains."""

    def density_of_vector(position: Tensor) -> Tensor:
        leaves, terms = layout.parameters(position)
        value = asarray(
            call_with_arrays("nuts", log_density, layout.structure, leaves, layout.are_numpy)
        )
        if value.ndim or value.dtype.kind != "f":
            raise TypeError(f"nuts: log_density must return a float scalar, got {value.type}")
        return sum((each.sum() for each in terms), value.astype(position.dtype))

    density_and_gradient = value_and_grad(density_of_vector)

    def advance(
        chain: Chain, schedule: Tensor, count: Tensor, max_depth: Tensor, target_accept: Tensor
    ) -> tuple[Chain, dict[str, Tensor]]:
        """Make `count` draws. Gives them with their statistics, padded to `DRAWS_PER_CALL`."""
        point, tuning, key = chain
        real, counts = (
            zeros(DRAWS_PER_CALL, target_accept.dtype),
            zeros(DRAWS_PER_CALL, int32),
        )
        rows = dict.fromkeys(("acceptance_rate", "energy", "lp", "step_size"), real)
        rows |= {"n_steps": counts, "tree_depth": counts, "diverging": counts != 0}
        rows["position"] = zeros((DRAWS_PER_CALL, *point.position.shape), real.dtype)
        for row in range(count):
            keys = random.split(key)
            dynamics = Dynamics(density_and_gradient, tuning.step_size, tuning.inverse_mass)
            point, record = transition(dynamics, point, max_depth, keys[0])
            record = {**record, "position": point.position}
            rows = {name: column.at[row].set(record[name]) for name, column in rows.items()}
            shortfall = target_accept - record["acceptance_rate"]
            tuning, key = adapt(tuning, schedule[row], point.position, shortfall), keys[1]
        return Chain(point, tuning, key), rows

    return CompiledChains(
        batch(density_and_gradient, backend=backend),
        batch(advance, (0, None, None, None, None), backend=backend),
    )
