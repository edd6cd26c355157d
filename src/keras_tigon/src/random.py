"""Keras's random numbers. A seed is a pair of integers, which becomes one of Tigon's keys."""

from __future__ import annotations

from typing import Any

from keras.src.backend.common.global_state import get_global_attribute
from keras.src.random.seed_generator import (
    GLOBAL_SEED_GENERATOR,
    SeedGenerator,
    draw_seed,
    make_default_seed,
)

import tigon as tg
from keras_tigon.src.tensors import StagedSeed, as_dtype, convert_to_tensor
from tigon import Tensor
from tigon.tf._ops.conversion import sizes
from tigon.tf._ops.runtime import require_eager
from tigon.tf.nn import dropped

__all__ = [
    "SeedGenerator",
    "beta",
    "binomial",
    "categorical",
    "dropout",
    "gamma",
    "make_default_seed",
    "normal",
    "randint",
    "seed_dtype",
    "shuffle",
    "truncated_normal",
    "uniform",
]


def seed_dtype() -> str:
    return "int64"


def _key(seed: Any) -> Tensor:
    if seed is None and get_global_attribute(GLOBAL_SEED_GENERATOR) is None:
        require_eager("makes Keras's global seed generator")
    first, second = (seed.tensor, 0) if isinstance(seed, StagedSeed) else draw_seed(seed)
    return tg.random.key(first * 0x5851F42D4C957F2D + second)


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return tg.random.normal(sizes(shape), mean, stddev, dtype=as_dtype(dtype), key=_key(seed))


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    return tg.random.uniform(sizes(shape), minval, maxval, dtype=as_dtype(dtype), key=_key(seed))


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Tensor:
    draws = tg.random.truncated_normal(sizes(shape), dtype=as_dtype(dtype), key=_key(seed))
    return tg.asarray(mean, draws.dtype) + tg.asarray(stddev, draws.dtype) * draws


def categorical(logits: Any, num_samples: Any, dtype: Any = "int64", seed: Any = None) -> Tensor:
    rows = convert_to_tensor(logits)
    draws = tg.random.categorical([num_samples, *rows._shape[:-1]], rows, key=_key(seed))
    return tg.astype(tg.moveaxis(draws, 0, -1), as_dtype(dtype))


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Tensor:
    return tg.random.integers(sizes(shape), minval, maxval, dtype=as_dtype(dtype), key=_key(seed))


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Tensor:
    x, key = convert_to_tensor(inputs), _key(seed)
    if isinstance(rate, int | float) and rate == 1:
        return tg.zeros_like(x)
    return dropped(x, rate, noise_shape, key)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Tensor:
    return tg.random.permutation(convert_to_tensor(x), axis=axis, key=_key(seed))


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    return tg.random.gamma(sizes(shape), alpha, dtype=as_dtype(dtype), key=_key(seed))


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Tensor:
    trials = tg.astype(counts, tg.int64)
    draws = tg.random.binomial(sizes(shape), trials, probabilities, key=_key(seed))
    return tg.astype(draws, as_dtype(dtype))


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Tensor:
    return tg.random.beta(sizes(shape), alpha, beta, dtype=as_dtype(dtype), key=_key(seed))
