"""`tf.random`. The distributions are TensorFlow's; the numbers drawn are not."""

from __future__ import annotations

import secrets

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike
from tigon.tf._ops.modules import Module
from tigon.tf._ops.random import (
    categorical,
    gamma,
    log_uniform_candidate_sampler,
    normal,
    poisson,
    set_seed,
    shuffle,
    split,
    stateless_categorical,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
    uniform,
)
from tigon.tf._ops.seeds import Key, key_from
from tigon.tf._ops.variables import Variable


class Generator(Module):
    """A stream of random numbers of its own, whose `state` is a variable that checkpoints save."""

    def __init__(self, state: ArrayLike) -> None:
        super().__init__()
        self.state = Variable(state, trainable=False, dtype=tg.int64)

    @classmethod
    def from_seed(cls, seed: int) -> Generator:
        """A generator that repeats its draws for one seed."""
        return cls([seed, 0])

    @classmethod
    def from_non_deterministic_state(cls) -> Generator:
        """A generator that the operating system seeds."""
        return cls.from_seed(secrets.randbits(63))

    def reset_from_seed(self, seed: int) -> None:
        """Start again."""
        self.state.assign([seed, 0])

    def _next(self) -> Key:
        key = key_from(self.state)
        self.state.assign_add([0, 1])
        return key

    def make_seeds(self, count: int = 1) -> Tensor:
        """Seeds for the stateless functions, one in each column."""
        return uniform([2, count], 0, 2**63 - 1, tg.int64, self._next())

    def split(self, count: int = 1) -> list[Generator]:
        """New generators, independent of this one and of each other."""
        return [Generator(seed) for seed in self.make_seeds(count).T]

    def uniform(
        self,
        shape: ShapeLike,
        minval: ArrayLike = 0,
        maxval: ArrayLike | None = None,
        dtype: DTypeLike = tg.float32,
    ) -> Tensor:
        """Draws spread evenly from `minval` up to `maxval`."""
        return uniform(shape, minval, maxval, dtype, self._next())

    def normal(
        self,
        shape: ShapeLike,
        mean: ArrayLike = 0.0,
        stddev: ArrayLike = 1.0,
        dtype: DTypeLike = tg.float32,
    ) -> Tensor:
        """Gaussian draws."""
        return normal(shape, mean, stddev, dtype, self._next())

    def truncated_normal(
        self,
        shape: ShapeLike,
        mean: ArrayLike = 0.0,
        stddev: ArrayLike = 1.0,
        dtype: DTypeLike = tg.float32,
    ) -> Tensor:
        """Gaussian draws within two standard deviations of the mean."""
        return truncated_normal(shape, mean, stddev, dtype, self._next())


__all__ = [
    "Generator",
    "categorical",
    "gamma",
    "log_uniform_candidate_sampler",
    "normal",
    "poisson",
    "set_seed",
    "shuffle",
    "split",
    "stateless_categorical",
    "stateless_normal",
    "stateless_truncated_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
]
