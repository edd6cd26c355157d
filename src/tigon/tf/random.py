"""`tf.random`. The distributions are TensorFlow's; the numbers drawn are not."""

from __future__ import annotations

from typing import Any

import tigon as tg
from tigon.core.tensor import Tensor
from tigon.ops.random import next_key
from tigon.tf.tensors import convert_to_tensor, op, sizes

__all__ = ["categorical", "normal", "set_seed", "shuffle", "truncated_normal", "uniform"]


def set_seed(seed: int) -> None:
    """Restart the global generator."""
    tg.random.seed(seed)


def _key(seed: int | None) -> Tensor | None:
    """An op's own seed is mixed into the global stream, so draws repeat only after `set_seed`."""
    return None if seed is None else tg.random.fold_in(next_key(), seed)


@op
def uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = tg.float32,
    seed: int | None = None,
) -> Tensor:
    """Draws spread evenly from `minval` up to `maxval`, which for floats is 1 by default."""
    if not tg.isdtype(dtype, "integral"):
        high = 1 if maxval is None else maxval
        return tg.random.uniform(sizes(shape), minval, high, dtype=dtype, key=_key(seed))
    if maxval is None:
        raise ValueError("uniform: integers need a `maxval`")
    return tg.random.integers(sizes(shape), minval, maxval, dtype=dtype, key=_key(seed))


@op
def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tg.float32, seed: int | None = None
) -> Tensor:
    """Gaussian draws."""
    return tg.random.normal(sizes(shape), mean, stddev, dtype=dtype, key=_key(seed))


@op
def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = tg.float32, seed: int | None = None
) -> Tensor:
    """Gaussian draws within two standard deviations of the mean."""
    standard = tg.random.truncated_normal(sizes(shape), dtype=dtype, key=_key(seed))
    return tg.asarray(mean, dtype) + tg.asarray(stddev, dtype) * standard


@op
def categorical(
    logits: Any, num_samples: Any, dtype: Any = None, seed: int | None = None
) -> Tensor:
    """For each row of logits, so many class numbers."""
    rows = convert_to_tensor(logits)
    draws = tg.random.categorical([sizes(num_samples), rows.shape[0]], rows, key=_key(seed))
    return tg.astype(draws.T, dtype or tg.int64)


@op
def shuffle(value: Any, seed: int | None = None) -> Tensor:
    """The rows in a random order."""
    return tg.random.permutation(convert_to_tensor(value), key=_key(seed))
