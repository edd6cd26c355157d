"""Random numbers. Eager, staged and batched code draw the same ones from the same seed.

Each function draws from the global generator, unless it is given a `key`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tigon.core.dtypes import as_dtype, float32, float64, int64, uint64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike, DTypeLike, ShapeLike, SizeLike
from tigon.ops.array.manipulation import broadcast_shapes
from tigon.ops.base.arguments import as_shape
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray, astype
from tigon.ops.base.elementwise import where
from tigon.ops.base.iota import iota
from tigon.ops.base.shaping import reshape
from tigon.ops.math.arithmetic import sqrt
from tigon.ops.math.transcendental import cos, log1p
from tigon.ops.random.generator import generator as generator
from tigon.ops.random.threefry import threefry

_GOLDEN = 0x9E3779B97F4A7C15  # Odd, so the generator visits all 2**64 states.
_FLOAT32_DIGITS, _FLOAT64_DIGITS = 24, 53


def key(seed: ArrayLike) -> Tensor:
    """The key for an integer seed: a uint64 scalar."""
    if type(seed) is int:
        seed = asarray(seed % 2**64, uint64)
    if (value := asarray(seed)).dtype.kind not in "iu" or value.ndim:
        raise TypeError(f"a seed must be an integer scalar, got {value.type}")
    return threefry(astype(value, uint64), 0)


def seed(seed: ArrayLike) -> None:
    """Restart the global generator."""
    generator.assign(key(seed))


def split(key: ArrayLike | None, num: SizeLike = 2) -> Tensor:
    """`num` new keys, independent of each other."""
    return bits([num], key)


def fold_in(key: ArrayLike | None, number: ArrayLike) -> Tensor:
    """A new key for each integer, such as the number of a step."""
    if (number := asarray(number)).dtype.kind not in "iu" or number.ndim:
        raise TypeError(f"fold_in: `number` must be an integer scalar, got {number.type}")
    # The inner call keeps these keys apart from those of `split`.
    return threefry(threefry(key_or_next(key), 2**64 - 1), astype(number, uint64))


def next_key() -> Tensor:
    current = generator.value()
    generator.assign(current + _GOLDEN)
    return current


def key_or_next(key: Any) -> Tensor:
    tensor = next_key() if key is None else asarray(key)
    if tensor.dtype != uint64 or tensor.ndim:
        raise TypeError(f"a key is a uint64 scalar, as made by `random.key`; got {tensor.type}")
    return tensor


def bits(shape: Any, key: Any) -> Tensor:
    shape = as_shape(shape)
    return threefry(key_or_next(key), astype(reshape(iota(math.prod(shape)), shape), uint64))


def shape_and_parameters(name: str, shape: Any, dtype: Any, *parameters: Any) -> tuple[Any, ...]:
    """The shape of the draws, which is `shape` broadcast with the parameters; and then the
    parameters, as tensors of `dtype`."""
    if (dtype := as_dtype(dtype)).kind != "f":
        raise TypeError(f"{name}: `dtype` must be a floating-point type, got {dtype}")
    if isinstance(shape, Tensor) and shape.type == (uint64, (), False):
        raise TypeError(f"{name}: the first argument is the shape; pass a key as `key=`")
    tensors = [asarray(parameter, dtype) for parameter in parameters]
    return broadcast_shapes(as_shape(shape), *[x._shape for x in tensors]), *tensors


def unit_interval(shape: Any, dtype: Any, key: Any, closed: bool = False) -> Tensor:
    """Draws between 0 and 1. They are never 1, and 0 only if `closed`."""
    digits = _FLOAT32_DIGITS if as_dtype(dtype) == float32 else _FLOAT64_DIGITS
    whole = astype(bits(shape, key) >> (64 - digits), int64)
    return astype(whole if closed else whole | 1, dtype) * 2.0**-digits


def uniform(
    shape: ShapeLike = (),
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Draws spread evenly from `low` to `high`."""
    shape, start, stop = shape_and_parameters("uniform", shape, dtype, low, high)
    draws: Tensor = start + (stop - start) * unit_interval(shape, dtype, key, closed=True)
    return draws


def normal(
    shape: ShapeLike = (),
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    *,
    dtype: DTypeLike = float64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Gaussian draws, by the Box-Muller transform."""
    shape, centre, spread = shape_and_parameters("normal", shape, dtype, mean, std)
    pairs = unit_interval((2, *shape), dtype, key, closed=True)
    draws: Tensor = centre + spread * (sqrt(-2 * log1p(-pairs[0])) * cos(2 * math.pi * pairs[1]))
    return draws


def integers(
    shape: ShapeLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    dtype: DTypeLike = int64,
    key: ArrayLike | None = None,
) -> Tensor:
    """Integers from `low` up to but not including `high`. The bias is `(high - low) / 2**64`."""
    if (dtype := as_dtype(dtype)).kind not in "iu":
        raise TypeError(f"integers: `dtype` must be an integer type, got {dtype}")
    for bound in (low, high):
        if type(bound) is not int and (given := asarray(bound)).dtype.kind not in "iu":
            raise TypeError(f"integers: `low` and `high` must be integers, got {given.type}")
    low, high = (bound if type(bound) is int else asarray(bound) for bound in (low, high))
    raise_if(high <= low, ValueError("integers: `high` must be above `low`"))
    outside = (low < np.iinfo(dtype).min) | (high > np.iinfo(dtype).max + 1)
    raise_if(outside, ValueError(f"integers: `low` or `high` is out of bounds for {dtype}"))
    start, stop = (
        asarray(bound % 2**64, uint64) if type(bound) is int else astype(bound, uint64)
        for bound in (low, high)
    )
    drawn = bits(broadcast_shapes(as_shape(shape), start._shape, stop._shape), key)
    return astype(where(start == stop, drawn, start + drawn % (stop - start)), dtype)
