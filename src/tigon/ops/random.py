"""Random numbers. Eager, staged and batched code draw the same ones from the same seed.

Each function draws from the global generator, unless it is given a `key`.
"""

from __future__ import annotations

import math
import os
from typing import Any

import tigon.ops.methods  # noqa: F401  (the generator is a variable, which needs its methods)
from tigon.core.dtypes import as_dtype, float32, float64, int64, uint64
from tigon.core.tensor import Tensor
from tigon.core.variable import Variable
from tigon.ops.arithmetic import sqrt
from tigon.ops.checks import raise_if
from tigon.ops.conversion import asarray, astype
from tigon.ops.creation import iota
from tigon.ops.shaping import as_shape, reshape
from tigon.ops.threefry import threefry
from tigon.ops.transcendental import cos, log1p

generator = Variable(int.from_bytes(os.urandom(8)), uint64, trainable=False, name="generator")

_GOLDEN = 0x9E3779B97F4A7C15  # Odd, so the generator visits all 2**64 states.


def key(seed: Any) -> Tensor:
    """The key for an integer seed: a uint64 scalar."""
    if type(seed) is int:
        seed = asarray(seed % 2**64, uint64)
    if (value := asarray(seed)).dtype.kind not in "iu" or value.ndim:
        raise TypeError(f"a seed must be an integer scalar, got {value.type}")
    return threefry(astype(value, uint64), 0)


def seed(seed: Any) -> None:
    """Restart the global generator."""
    generator.assign(key(seed))


def split(key: Any, num: Any = 2) -> Tensor:
    """`num` new keys, independent of each other."""
    return _bits([num], key)


def next_key() -> Tensor:
    current = generator.value()
    generator.assign(current + _GOLDEN)
    return current


def _bits(shape: Any, key: Any) -> Tensor:
    key, shape = next_key() if key is None else asarray(key), as_shape(shape)
    if key.dtype != uint64 or key.ndim:
        raise TypeError(f"a key is a uint64 scalar, as made by `random.key`; got {key.type}")
    return threefry(key, astype(reshape(iota(math.prod(shape)), shape), uint64))


def _unit_interval(bits: Tensor, dtype: Any) -> Tensor:
    if (dtype := as_dtype(dtype)).kind != "f":
        raise TypeError(f"expected a floating-point dtype, got {dtype}")
    digits = 24 if dtype == float32 else 53
    return astype(astype(bits >> (64 - digits), int64), dtype) * 2.0**-digits


def uniform(
    shape: Any = (), low: Any = 0.0, high: Any = 1.0, *, dtype: Any = float64, key: Any = None
) -> Tensor:
    """Draws spread evenly from `low` to `high`."""
    start, stop = asarray(low, dtype), asarray(high, dtype)
    return start + (stop - start) * _unit_interval(_bits(shape, key), dtype)


def normal(
    shape: Any = (), mean: Any = 0.0, std: Any = 1.0, *, dtype: Any = float64, key: Any = None
) -> Tensor:
    """Gaussian draws."""
    pairs = _unit_interval(_bits((2, *as_shape(shape)), key), dtype)
    standard = sqrt(-2 * log1p(-pairs[0])) * cos(2 * math.pi * pairs[1])
    return asarray(mean, dtype) + asarray(std, dtype) * standard


def integers(shape: Any, low: Any, high: Any, *, dtype: Any = int64, key: Any = None) -> Tensor:
    """Integers from `low` up to but not including `high`. The bias is `(high - low) / 2**64`."""
    raise_if(asarray(high <= low), ValueError("integers: `high` must be above `low`"))
    low, high = asarray(low, int64), asarray(high, int64)
    return astype(low + astype(_bits(shape, key) % astype(high - low, uint64), int64), dtype)
