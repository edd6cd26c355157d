"""TensorFlow's own initialisers, which need no Keras. Call one with a shape and a dtype."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.core.typing import DTypeLike, ShapeLike
from tigon.tf._ops import arrays, random
from tigon.tf._ops.conversion import constant, sizes
from tigon.tf._ops.seeds import Seed, key_from


def _stateless(seed: int | None) -> Seed:
    """An initialiser with a seed gives the same values each time."""
    return None if seed is None else key_from([seed, 0])


@dataclass
class _Initializer:
    def get_config(self) -> dict[str, Any]:
        """The arguments that it was made with."""
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        """The inverse of `get_config`."""
        return cls(**config)


class zeros_initializer(_Initializer):
    """Zeros."""

    def __call__(self, shape: ShapeLike, dtype: DTypeLike = tg.float32) -> Tensor:
        return arrays.zeros(shape, dtype)


class ones_initializer(_Initializer):
    """Ones."""

    def __call__(self, shape: ShapeLike, dtype: DTypeLike = tg.float32) -> Tensor:
        return arrays.ones(shape, dtype)


@dataclass
class constant_initializer(_Initializer):
    """One value everywhere, or these values."""

    value: Any = 0

    def __call__(self, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
        return constant(self.value, dtype, sizes(shape))


@dataclass
class random_normal_initializer(_Initializer):
    """Gaussian draws."""

    mean: float = 0.0
    stddev: float = 0.05
    seed: int | None = None

    def __call__(self, shape: ShapeLike, dtype: DTypeLike = tg.float32) -> Tensor:
        return random.normal(shape, self.mean, self.stddev, dtype, _stateless(self.seed))


@dataclass
class random_uniform_initializer(_Initializer):
    """Even draws."""

    minval: float = -0.05
    maxval: float = 0.05
    seed: int | None = None

    def __call__(self, shape: ShapeLike, dtype: DTypeLike = tg.float32) -> Tensor:
        return random.uniform(shape, self.minval, self.maxval, dtype, _stateless(self.seed))
