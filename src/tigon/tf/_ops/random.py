"""Random ops. The distributions are TensorFlow's; the numbers drawn are not."""

from __future__ import annotations

import math
import secrets
from typing import NamedTuple

import tigon as tg
from tigon.core.dtypes import as_dtype
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.staging.api.members import is_in_member
from tigon.tf._ops.conversion import convert_to_tensor, op, sizes
from tigon.tf._ops.runtime import require_eager
from tigon.tf._ops.seed_counters import call_counter, restart
from tigon.tf._ops.seeds import Seed, is_in_pass, key_for, key_from, split_seed


def set_seed(seed: int | None) -> None:
    """Restart the global generator, and the ops that have a `seed` of their own."""
    tg.random.seed(secrets.randbits(63) if seed is None else seed)
    key = tg.asarray(0, tg.uint64) if seed is None else tg.random.key(seed)
    if is_in_member():
        return
    if is_in_pass():
        call_counter.assign(key)
    else:
        require_eager("calls `tf.random.set_seed` outside any `tf.function`")
        restart(int(key))


@op
def uniform(
    shape: ShapeLike,
    minval: ArrayLike = 0,
    maxval: ArrayLike | None = None,
    dtype: DTypeLike = tg.float32,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Draws spread evenly from `minval` up to `maxval`, which for floats is 1 by default."""
    key = key_for(seed, "uniform", as_dtype(dtype))
    if not tg.isdtype(dtype, "integral"):
        high = 1 if maxval is None else maxval
        return tg.random.uniform(sizes(shape), minval, high, dtype=dtype, key=key)
    if maxval is None:
        raise ValueError("uniform: integers need a `maxval`")
    return tg.random.integers(sizes(shape), minval, maxval, dtype=dtype, key=key)


@op
def normal(
    shape: ShapeLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = tg.float32,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Gaussian draws."""
    key = key_for(seed, "normal", as_dtype(dtype))
    return tg.random.normal(sizes(shape), mean, stddev, dtype=dtype, key=key)


@op
def truncated_normal(
    shape: ShapeLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = tg.float32,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Gaussian draws within two standard deviations of the mean."""
    key = key_for(seed, "truncated_normal", as_dtype(dtype))
    standard = tg.random.truncated_normal(sizes(shape), dtype=dtype, key=key)
    return tg.asarray(mean, dtype) + tg.asarray(stddev, dtype) * standard


@op
def categorical(
    logits: ArrayLike,
    num_samples: SizeLike,
    dtype: DTypeLike | None = None,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """For each row of logits, so many class numbers."""
    rows = convert_to_tensor(logits)
    key = key_for(seed, "categorical", rows.dtype)
    draws = tg.random.categorical([sizes(num_samples), rows._shape[0]], rows, key=key)
    return tg.astype(draws.T, dtype or tg.int64)


@op
def shuffle(value: ArrayLike, seed: Seed = None, *, name: str | None = None) -> Tensor:
    """The rows in a random order. As in TensorFlow, this ends the gradient."""
    x = tg.stop_gradient(convert_to_tensor(value))
    return tg.random.permutation(x, key=key_for(seed, "shuffle", x.dtype))


@op
def gamma(
    shape: ShapeLike,
    alpha: ArrayLike,
    beta: ArrayLike | None = None,
    dtype: DTypeLike = tg.float32,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Gamma draws with mean `alpha / beta`. The parameters' axes follow `shape`."""
    alpha, beta = tg.broadcast_arrays(alpha, 1 if beta is None else beta)
    key = key_for(seed, "gamma", as_dtype(dtype))
    return tg.random.gamma([*sizes(shape), *alpha._shape], alpha, 1 / beta, dtype=dtype, key=key)


@op
def poisson(
    shape: ShapeLike,
    lam: ArrayLike,
    dtype: DTypeLike = tg.float32,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Tensor:
    """Poisson counts with mean `lam`, whose axes follow `shape`."""
    rate = convert_to_tensor(lam)
    key = key_for(seed, "poisson", as_dtype(dtype))
    return tg.astype(tg.random.poisson([*sizes(shape), *rate._shape], rate, key=key), dtype)


@op
def stateless_uniform(
    shape: ShapeLike,
    seed: ArrayLike,
    minval: ArrayLike = 0,
    maxval: ArrayLike | None = None,
    dtype: DTypeLike = tg.float32,
    *,
    name: str | None = None,
) -> Tensor:
    """`uniform`, as a pure function of a seed of two integers."""
    return uniform(shape, minval, maxval, dtype, key_from(seed))


@op
def stateless_normal(
    shape: ShapeLike,
    seed: ArrayLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = tg.float32,
    *,
    name: str | None = None,
) -> Tensor:
    """`normal`, as a pure function of a seed of two integers."""
    return normal(shape, mean, stddev, dtype, key_from(seed))


@op
def stateless_truncated_normal(
    shape: ShapeLike,
    seed: ArrayLike,
    mean: ArrayLike = 0.0,
    stddev: ArrayLike = 1.0,
    dtype: DTypeLike = tg.float32,
    *,
    name: str | None = None,
) -> Tensor:
    """`truncated_normal`, as a pure function of a seed of two integers."""
    return truncated_normal(shape, mean, stddev, dtype, key_from(seed))


@op
def stateless_categorical(
    logits: ArrayLike,
    num_samples: SizeLike,
    seed: ArrayLike,
    dtype: DTypeLike = tg.int64,
    *,
    name: str | None = None,
) -> Tensor:
    """`categorical`, as a pure function of a seed of two integers."""
    return categorical(logits, num_samples, dtype, key_from(seed))


@op
def split(seed: ArrayLike, num: int = 2, *, name: str | None = None) -> Tensor:
    """So many independent stateless seeds, one in each row."""
    dtype = convert_to_tensor(seed).dtype
    return stateless_uniform([num, 2], seed, 0, tg.iinfo(dtype).max, dtype)


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


@op
def log_uniform_candidate_sampler(
    true_classes: ArrayLike,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: Seed = None,
    *,
    name: str | None = None,
) -> Candidates:
    """Classes drawn by Zipf's law, and how often they and the true ones are expected among them."""
    classes = convert_to_tensor(true_classes)
    if classes.ndim != 2 or classes._shape[1] != num_true or (unique and num_sampled > range_max):
        raise ValueError(
            f"expected `true_classes` of (batch, {num_true}), and no more unique classes than "
            f"{range_max}; got {classes.type} and {num_sampled}"
        )
    expected = tg.log1p(1 / tg.arange(1.0, range_max + 1)) / math.log1p(range_max)
    if unique:
        arrivals, counting = split_seed(seed, 2)
        # TensorFlow draws until enough classes differ. If draws arrive as a Poisson process, each
        # class first turns up at an exponential time, and the repeats are a Poisson count.
        times = -tg.log1p(-uniform([range_max], dtype=tg.float64, seed=arrivals)) / expected
        sampled = tg.argsort(times)[:num_sampled]
        rate = tg.sum(expected[sampled] * (times[sampled[-1]] - times[sampled]))
        repeats = poisson([], rate, tg.float64, counting)
        at_least_once = -tg.expm1((num_sampled + repeats) * tg.log1p(-expected))
        expected = tg.where(repeats == 0, num_sampled * expected, at_least_once)
    else:
        powers = uniform([num_sampled], 0, math.log1p(range_max), tg.float64, seed)
        sampled = tg.minimum(tg.astype(tg.expm1(powers), tg.int64), range_max - 1)
        expected = num_sampled * expected
    counts = tg.astype(expected, tg.float32)
    return Candidates(sampled, counts[classes], counts[sampled])
