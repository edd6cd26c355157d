"""Distributions beyond the uniform and the normal.

The shape of the result is `shape`, broadcast with the parameters. Continuous draws have
derivatives with respect to their parameters.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from tigon.core.dtypes import float64, int64, uint64
from tigon.core.tensor import Dim, Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike
from tigon.ops.array.indexing import take
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.array.sorting import argsort, searchsorted
from tigon.ops.base.arguments import as_shape, one_axis
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import broadcast_to, flatten, moveaxis, reshape
from tigon.ops.linalg.factorisations import cholesky_p
from tigon.ops.math import reductions
from tigon.ops.math.arithmetic import clip, less, log, maximum, minimum, sign, sqrt
from tigon.ops.math.cumulative import cumulative_sum
from tigon.ops.math.special import erfinv, logsumexp, ndtr
from tigon.ops.math.transcendental import exp, logistic, tan
from tigon.ops.random.prng import (
    bits,
    key_or_next,
    normal,
    shape_and_parameters,
    split,
    unit_interval,
)
from tigon.ops.random.rejection import draw

_MAX_TAIL = 37  # Standard deviations, beyond which `ndtr` underflows.
_TINY_LEVEL = 1e-4
# `categorical` searches if it would need more Gumbel draws, and its logits serve many draws each.
_MAX_GUMBEL_DRAWS, _MANY_PER_ROW = 1 << 20, 4


def _require(name: str, holds: Tensor, what: str) -> None:
    raise_if(~holds, ValueError(f"{name}: {what}"))


def _location_scale(
    name: str, shape: Any, loc: Any, scale: Any, dtype: Any, key: Any, quantile: Any
) -> Tensor:
    shape, centre, spread = shape_and_parameters(name, shape, dtype, loc, scale)
    _require(name, spread >= 0, "`scale` must not be negative")
    draws: Tensor = centre + spread * quantile(unit_interval(shape, dtype, key))
    return draws


def exponential(
    shape: ShapeLike = (),
    scale: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Exponential draws with mean `scale`."""
    return _location_scale("exponential", shape, 0, scale, dtype, key, lambda u: -log(u))


def laplace(
    shape: ShapeLike = (),
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Double exponential draws."""
    return _location_scale(
        "laplace",
        shape,
        loc,
        scale,
        dtype,
        key,
        lambda u: sign(0.5 - u) * log(2 * minimum(u, 1 - u)),
    )


def gumbel(
    shape: ShapeLike = (),
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Draws from the distribution of a maximum."""
    return _location_scale("gumbel", shape, loc, scale, dtype, key, lambda u: -log(-log(u)))


def cauchy(
    shape: ShapeLike = (),
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Cauchy draws."""
    return _location_scale(
        "cauchy", shape, loc, scale, dtype, key, lambda u: tan(math.pi * (u - 0.5))
    )


def truncated_normal(
    shape: ShapeLike = (),
    low: ArrayLike = -2.0,
    high: ArrayLike = 2.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Standard normal draws between `low` and `high`, of which one is within 37 of zero."""
    shape, *bounds = shape_and_parameters("truncated_normal", shape, dtype, low, high)
    low, high = (asarray(bound, float64) for bound in bounds)
    _require("truncated_normal", low < high, "`high` must be above `low`")
    is_in_reach = (low < _MAX_TAIL) & (high > -_MAX_TAIL)
    _require("truncated_normal", is_in_reach, "the range is too far in the tail")
    # Only the lower tail's probabilities keep their digits, so the upper one is mirrored.
    side = where(low > -high, -1.0, 1.0)
    first, last = ndtr(side * low), ndtr(side * high)
    level = first + (last - first) * unit_interval(shape, float64, key)
    return asarray(clip(side * _normal_quantile(level), low, high), dtype)


def _normal_quantile(level: Tensor) -> Tensor:
    """The inverse of `ndtr`.

    `2 * level - 1` rounds a tiny level away, so there it is Newton's method on the logarithm.
    """
    is_tiny = level < _TINY_LEVEL
    tail = log(where(is_tiny, level, _TINY_LEVEL))
    x = -sqrt(-2 * tail - log(-4 * math.pi * tail))
    for _ in range(4):
        below = ndtr(x)
        x = x - (log(below) - tail) * below * exp(x * x / 2) * math.sqrt(2 * math.pi)
    return where(is_tiny, x, math.sqrt(2) * erfinv(2 * level - 1))


def multivariate_normal(
    shape: ShapeLike,
    mean: ArrayLike,
    cov: ArrayLike,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Gaussian vectors, along a last axis after `shape`. `cov` is positive definite."""
    (_, centre), (_, cov) = (
        shape_and_parameters("multivariate_normal", (), dtype, x) for x in (mean, cov)
    )
    error = ValueError(f"multivariate_normal: `cov` of {cov.type} does not fit {centre.type}")
    raise_if(centre.ndim < 1 or cov.ndim < 2, error)
    size = centre._shape[-1]
    raise_if((cov._shape[-2] != size) | (cov._shape[-1] != size), error)
    shape = broadcast_shapes(as_shape(shape), centre._shape[:-1], cov._shape[:-2])
    draws: Tensor = (
        centre + (cholesky_p(cov) @ normal((*shape, size, 1), dtype=dtype, key=key))[..., 0]
    )
    return draws


def _standard_gamma(
    name: str, shape: Any, concentration: Tensor, key: Any, boost: int = 0
) -> Tensor:
    _require(name, concentration > 0, "a concentration must be positive")
    return draw(
        "standard_gamma",
        key_or_next(key),
        broadcast_to(asarray(concentration, float64) + boost, shape),
    )


def _log_gamma(name: str, shape: Any, concentration: Tensor, key: Any) -> Tensor:
    """The logarithms of gamma draws, which for a small concentration would themselves underflow."""
    keys = split(key_or_next(key))
    larger = _standard_gamma(name, shape, concentration, keys[0], boost=1)
    return log(larger) + log(unit_interval(shape, float64, keys[1])) / concentration


def gamma(
    shape: ShapeLike,
    concentration: ArrayLike,
    scale: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Gamma draws with mean `concentration * scale`."""
    shape, concentration, scale = shape_and_parameters("gamma", shape, dtype, concentration, scale)
    _require("gamma", scale >= 0, "`scale` must not be negative")
    return asarray(scale * _standard_gamma("gamma", shape, concentration, key), dtype)


def beta(
    shape: ShapeLike,
    a: ArrayLike,
    b: ArrayLike,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Beta draws with mean `a / (a + b)`."""
    shape, a, b = shape_and_parameters("beta", shape, dtype, a, b)
    keys = split(key_or_next(key))
    odds = _log_gamma("beta", shape, a, keys[0]) - _log_gamma("beta", shape, b, keys[1])
    return asarray(logistic(odds), dtype)


def dirichlet(
    shape: ShapeLike,
    concentration: ArrayLike,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Vectors that sum to one, along a last axis after `shape`."""
    if not asarray(concentration).ndim:
        raise ValueError("dirichlet: `concentration` must have an axis, got a scalar")
    shape, concentration = shape_and_parameters(
        "dirichlet", (*as_shape(shape), 1), dtype, concentration
    )
    logs = _log_gamma("dirichlet", shape, concentration, key)
    return asarray(exp(logs - logsumexp(logs, -1, keepdims=True)), dtype)


def student_t(
    shape: ShapeLike, df: ArrayLike, *, dtype: DTypeLike = float64, key: ArrayLike | None = None
) -> Tensor:
    """Draws from Student's t distribution with `df` degrees of freedom."""
    shape, df = shape_and_parameters("student_t", shape, dtype, df)
    keys = split(key_or_next(key))
    _require("student_t", df > 0, "`df` must be positive")
    precision = _standard_gamma("student_t", shape, df / 2, keys[0]) / (df / 2)
    return asarray(normal(shape, key=keys[1]) / sqrt(precision), dtype)


def bernoulli(shape: ShapeLike = (), p: ArrayLike = 0.5, *, key: ArrayLike | None = None) -> Tensor:
    """Booleans that are true with probability `p`."""
    shape, p = shape_and_parameters("bernoulli", shape, float64, p)
    _require("bernoulli", (p >= 0) & (p <= 1), "`p` must be between 0 and 1")
    return less(unit_interval(shape, float64, key), p)


def binomial(
    shape: ShapeLike, n: ArrayLike, p: ArrayLike, *, key: ArrayLike | None = None
) -> Tensor:
    """The number of successes in `n` trials that each succeed with probability `p`."""
    if (n := asarray(n)).dtype.kind not in "iu":
        raise TypeError(f"binomial: `n` must be an integer, got {n.type}")
    shape, p = shape_and_parameters(
        "binomial", broadcast_shapes(as_shape(shape), n._shape), float64, p
    )
    _require("binomial", n >= 0, "`n` must not be negative")
    _require("binomial", (p >= 0) & (p <= 1), "`p` must be between 0 and 1")
    parameters = broadcast_to(asarray(n, int64), shape), broadcast_to(p, shape)
    return draw("binomial", key_or_next(key), *parameters)


def poisson(shape: ShapeLike, rate: ArrayLike, *, key: ArrayLike | None = None) -> Tensor:
    """Poisson counts with mean `rate`."""
    shape, rate = shape_and_parameters("poisson", shape, float64, rate)
    _require("poisson", rate >= 0, "`rate` must not be negative")
    return draw("poisson", key_or_next(key), broadcast_to(rate, shape))


def categorical(
    shape: ShapeLike, logits: ArrayLike, *, axis: int = -1, key: ArrayLike | None = None
) -> Tensor:
    """Numbers of classes, with probabilities `softmax(logits)` along `axis`."""
    logits = asarray(logits, float64)
    logits = moveaxis(logits, one_axis("categorical", axis, logits.ndim), -1)
    shape, _ = shape_and_parameters("categorical", (*as_shape(shape), 1), float64, logits)
    largest = reductions.max(logits, -1)
    _require("categorical", largest > -math.inf, "`logits` must allow some class, and have no NaN")
    key, (*draws, classes) = key_or_next(key), shape
    count = math.prod(draws)
    is_many = (count * classes > _MAX_GUMBEL_DRAWS) & (count > _MANY_PER_ROW * largest.size)
    if is_many is False:
        return _by_gumbel_max(draws, logits, key)
    top = largest[..., None]
    searched = _by_search(draws, exp(where(logits == top, 0, logits - top)), key)
    if is_many is True:
        return searched
    # The sizes are known only at run time, and must pick the method that eager code picks.
    few = logits[..., : where(is_many, 1, classes)]
    return where(is_many, searched, _by_gumbel_max(draws, few, key))


def _by_gumbel_max(shape: Sequence[Dim], logits: Tensor, key: Tensor) -> Tensor:
    """It takes a number for each draw and class."""
    return reductions.argmax(logits + gumbel((*shape, logits._shape[-1]), key=key), -1)


def _by_search(shape: Sequence[Dim], weights: Tensor, key: Tensor) -> Tensor:
    """Invert the distribution function. Each row has a range of integers in one table."""
    *rows, classes = weights._shape
    row = reshape(iota(math.prod(rows)), rows)
    span = minimum(2**62 // maximum(row.size, 1), 2**52)
    totals = cumulative_sum(weights, axis=-1)
    table = row[..., None] * span + asarray(totals / totals[..., -1:] * span, int64)
    level = minimum(asarray(unit_interval(shape, float64, key) * span, int64), span - 1)
    found: Tensor = searchsorted(flatten(table), row * span + level, "right") - row * classes
    return found


def _population(x: Any) -> Tensor:
    tensor = asarray(x)
    return tensor if tensor.ndim else iota(x)


def permutation(x: ArrayLike, /, *, axis: int = 0, key: ArrayLike | None = None) -> Tensor:
    """A tensor shuffled along an axis; for an integer, `arange(x)` shuffled."""
    tensor = _population(x)
    axis = one_axis("permutation", axis, tensor.ndim)
    return take(tensor, argsort(bits([tensor._shape[axis]], key)), axis)


def choice(
    shape: ShapeLike,
    options: ArrayLike,
    *,
    replace: bool = True,
    p: ArrayLike | None = None,
    key: ArrayLike | None = None,
) -> Tensor:
    """Rows of `options`, or for an integer values of `arange(options)`, in proportion to `p`."""
    rows, shape = _population(options), as_shape(shape)
    size, count = rows._shape[0], math.prod(shape)
    raise_if((size == 0) & (count > 0), ValueError("choice: there are no `options`"))
    if p is not None:
        p = asarray(p, float64)
        error = ValueError(f"choice: `p` of {p.type} must have a weight for each of {rows.type}")
        raise_if(p.ndim != 1 or p._shape[0] != size, error)
        _require(
            "choice", reductions.all(p >= 0) & (p.sum() > 0), "`p` must be weights, not all zero"
        )
    if not replace:
        available = size if p is None else reductions.count_nonzero(p)
        raise_if(
            count > available, ValueError("choice: too few `options` to draw without `replace`")
        )
        # An exponential race: the first `count` to arrive are a weighted sample without repeats.
        delays = exponential([size], key=key) / (1 if p is None else p)
        return rows[reshape(argsort(delays)[:count], shape)]
    if p is None:
        return rows[asarray(bits(shape, key) % asarray(size, uint64), int64)]
    levels = cumulative_sum(p)
    return rows[searchsorted(levels / levels[-1], unit_interval(shape, float64, key), "right")]
