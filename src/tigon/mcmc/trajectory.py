"""One transition of the No-U-Turn Sampler, for one chain.

It is the recursive algorithm of Hoffman and Gelman (2014), with the multinomial choice of a draw
and the generalised U-turn criterion of Betancourt (2017).
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from tigon import random
from tigon.core.dtypes import int32
from tigon.core.tensor import Tensor
from tigon.ops.array.creation import zeros
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.math.arithmetic import isfinite, minimum, sqrt
from tigon.ops.math.transcendental import exp, logaddexp

MAX_ENERGY_ERROR = 1000.0


class Point(NamedTuple):
    position: Tensor
    log_density: Tensor
    gradient: Tensor


class Dynamics(NamedTuple):
    value_and_grad: Callable[[Tensor], tuple[Tensor, Tensor]]
    step_size: Tensor
    inverse_mass: Tensor


class Tree(NamedTuple):
    """A stretch of trajectory, in the order in which it was integrated."""

    first_momentum: Tensor
    last: Point
    last_momentum: Tensor
    momentum_sum: Tensor
    draw: Point
    draw_energy: Tensor
    log_weight: Tensor
    acceptance_sum: Tensor
    steps: Tensor
    diverges: Tensor
    stops: Tensor


def _energy(dynamics: Dynamics, point: Point, momentum: Tensor) -> Tensor:
    energy: Tensor = 0.5 * (dynamics.inverse_mass * momentum * momentum).sum() - point.log_density
    return energy


def _leapfrog(
    dynamics: Dynamics, start: Point, momentum: Tensor, step: Tensor, start_energy: Tensor
) -> Tree:
    """One step of the integrator, as a tree of one point."""
    momentum = momentum + 0.5 * step * start.gradient
    position = start.position + step * dynamics.inverse_mass * momentum
    point = Point(position, *dynamics.value_and_grad(position))
    momentum = momentum + 0.5 * step * point.gradient
    energy = _energy(dynamics, point, momentum)
    error = where(isfinite(energy), energy - start_energy, inf)
    diverges, acceptance = error > MAX_ENERGY_ERROR, exp(minimum(-error, 0))
    one = asarray(1, int32)
    return Tree(
        first_momentum=momentum,
        last=point,
        last_momentum=momentum,
        momentum_sum=momentum,
        draw=point,
        draw_energy=energy,
        log_weight=-error,
        acceptance_sum=acceptance,
        steps=one,
        diverges=diverges,
        stops=diverges,
    )


def _turns(dynamics: Dynamics, one_end: Tensor, other_end: Tensor, between: Tensor) -> Tensor:
    """Whether a trajectory with these end momenta and this sum of momenta makes a U-turn."""
    span = dynamics.inverse_mass * between
    turns: Tensor = ((one_end * span).sum() <= 0) | ((other_end * span).sum() <= 0)
    return turns


def _joined(dynamics: Dynamics, old: Tree, new: Tree, log_chance: Tensor, key: Tensor) -> Tree:
    """`old`, then `new`. Unless `new` has stopped, its draw is taken with the given chance."""
    total = old.momentum_sum + new.momentum_sum
    # Looking one step past the seam too catches turns that the two ends alone can miss.
    turns = (
        _turns(dynamics, old.first_momentum, new.last_momentum, total)
        | _turns(
            dynamics, old.first_momentum, new.first_momentum, old.momentum_sum + new.first_momentum
        )
        | _turns(
            dynamics, old.last_momentum, new.last_momentum, old.last_momentum + new.momentum_sum
        )
    )
    is_new = ~new.stops & (random.uniform(dtype=total.dtype, key=key) < exp(log_chance))
    return Tree(
        first_momentum=old.first_momentum,
        last=new.last,
        last_momentum=new.last_momentum,
        momentum_sum=total,
        draw=_either(is_new, new.draw, old.draw),
        draw_energy=where(is_new, new.draw_energy, old.draw_energy),
        log_weight=logaddexp(old.log_weight, new.log_weight),
        acceptance_sum=old.acceptance_sum + new.acceptance_sum,
        steps=old.steps + new.steps,
        diverges=new.diverges,
        stops=new.stops | turns,
    )


def _either(is_first: Tensor, first: Point, second: Point) -> Point:
    return Point(*[where(is_first, a, b) for a, b in zip(first, second, strict=True)])


def _build(
    dynamics: Dynamics,
    start: Point,
    momentum: Tensor,
    step: Tensor,
    start_energy: Tensor,
    depth: Tensor,
    key: Tensor,
) -> Tree:
    """Take `2**depth` steps, or stop early at a U-turn or a divergence."""
    if depth == 0:
        return _leapfrog(dynamics, start, momentum, step, start_energy)
    keys = random.split(key, 3)
    old = _build(dynamics, start, momentum, step, start_energy, depth - 1, keys[0])
    if old.stops:
        return old
    new = _build(dynamics, old.last, old.last_momentum, step, start_energy, depth - 1, keys[1])
    share = new.log_weight - logaddexp(old.log_weight, new.log_weight)
    return _joined(dynamics, old, new, share, keys[2])


def _reversed(tree: Tree, first: Point) -> Tree:
    return tree._replace(
        first_momentum=tree.last_momentum, last=first, last_momentum=tree.first_momentum
    )


def transition(
    dynamics: Dynamics, point: Point, max_depth: Tensor, key: Tensor
) -> tuple[Point, dict[str, Tensor]]:
    """The next draw, and its statistics under ArviZ's names."""
    dtype, keys = point.position.dtype, random.split(key)
    noise = random.normal(point.position.shape, dtype=dtype, key=keys[0])
    momentum = noise / sqrt(dynamics.inverse_mass)
    energy, zero, no = _energy(dynamics, point, momentum), zeros((), dtype), asarray(False)
    depth = asarray(0, int32)
    tree = Tree(momentum, point, momentum, momentum, point, energy, zero, zero, depth, no, no)
    first, step, key = point, dynamics.step_size, keys[1]
    while depth < max_depth and not tree.stops:
        keys = random.split(key, 4)
        if random.uniform(dtype=dtype, key=keys[0]) < 0.5:  # Grow from the other end.
            first, tree, step = tree.last, _reversed(tree, first), -step
        new = _build(dynamics, tree.last, tree.last_momentum, step, energy, depth, keys[1])
        # Favouring the new half moves the draw further, and keeps the target invariant.
        tree = _joined(dynamics, tree, new, new.log_weight - tree.log_weight, keys[2])
        depth, key = depth + 1, keys[3]
    return tree.draw, {
        "acceptance_rate": tree.acceptance_sum / tree.steps.astype(dtype),
        "diverging": tree.diverges,
        "energy": tree.draw_energy,
        "lp": tree.draw.log_density,
        "n_steps": tree.steps,
        "step_size": dynamics.step_size,
        "tree_depth": depth,
    }
