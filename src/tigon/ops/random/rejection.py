"""Distributions that need rejection sampling. NumPy draws them, seeded by a key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from tigon.core.dispatch import apply_one
from tigon.core.dtypes import Array, DType, float64, int64, uint64
from tigon.core.primitive import Members
from tigon.core.tensor import Tensor
from tigon.core.type_rules import (
    check_attribute,
    check_operands,
    check_shapes,
    may_agree,
)
from tigon.core.types import TensorType
from tigon.ops.base.elementwise import FLOATS, Elementwise, chain_p, where
from tigon.ops.base.linearised import Linearised
from tigon.ops.math import special_formulas

_NEARLY_NORMAL = 1e5

_METHODS: dict[str, tuple[list[DType], DType]] = {
    "binomial": ([int64, float64], int64),
    "poisson": ([float64], int64),
    "standard_gamma": ([float64], float64),
}
"""For each method of NumPy's generator, the dtypes of its parameters and that of its draws."""


def _gamma_slope(a: Array, x: Array) -> Array:
    """How a gamma draw `x` moves with the concentration `a`, if its quantile stays the same.

    That is `-(dP/da) / (dP/dx)` for the distribution function `P`, summed from the power series of
    the incomplete gamma function.
    """
    a, x = np.broadcast_arrays(a, x)
    # Where the series would take too long, `cbrt(x / a)` is nearly normal (Wilson and Hilferty).
    root = np.cbrt(x / a)
    cube = x / a + 3 * root**2 * (1 / (9 * a) - (root - 1 + 1 / (9 * a)) / 2)
    is_summed = (a > 0) & (a < _NEARLY_NORMAL) & (x > 0) & (x < 2 * a + 100)
    b, y = np.where(is_summed, a, 1), np.where(is_summed, x, 1)
    term, weight = y / b, special_formulas.digamma(np, b + 1) - np.log(y)
    total, sizes = term * weight, term
    while (term > 1e-17 * sizes).any():
        b = b + 1
        term, weight = term * y / b, weight + 1 / b
        total, sizes = total + term * weight, sizes + term
    return np.where(is_summed, total, np.where(x == 0, 0, cube))


def _no_second_derivative(*_: Tensor) -> NoReturn:
    raise NotImplementedError("gamma draws have no second derivative in their concentration")


gamma_slope_p = Elementwise(
    "gamma_slope",
    FLOATS,
    _no_second_derivative,
    _no_second_derivative,
    numpy=_gamma_slope,
    only=float64,
)


def _draw(key: Array, *parameters: Array, method: str) -> Array:
    """The key has an axis for each enclosing batch, and the parameters end in the same axes."""
    _, dtype = _METHODS[method]
    draws = np.empty(parameters[0].shape, dtype)
    for member in np.ndindex(key.shape):
        generator = np.random.Generator(np.random.Philox(key=int(key[member])))
        draws[..., *member] = getattr(generator, method)(*[x[..., *member] for x in parameters])
    return draws


def _infer_draw(key: TensorType, /, *parameters: TensorType, method: str) -> TensorType:
    check_attribute("draw", "method", type(method) is str and method in _METHODS)
    takes, gives = _METHODS[method]
    is_typed = key.dtype == uint64 and [x.dtype for x in parameters] == takes
    check_operands("draw", is_typed, key, *parameters)
    check_shapes("draw", may_agree(parameters[0].shape, parameters[-1].shape), *parameters)
    return TensorType(gives, parameters[0].shape)


def _batch_draw(members: Members, batched: Sequence[bool], *inputs: Tensor, method: str) -> Tensor:
    pairs = zip(inputs, batched, strict=True)
    key, *parameters = (x if flag else members.spread(x) for x, flag in pairs)
    if members.mask is not None:  # An idle member's parameters may be invalid.
        parameters = [where(members.mask, x, 1) for x in parameters]
    return draw(method, key, *parameters)


draw_p = Linearised(
    "draw",
    infer=_infer_draw,
    numpy=_draw,
    tangent=lambda x, key, a, _, da, *, method: chain_p(da, gamma_slope_p(a, x)),
    batch=_batch_draw,
    raises=True,
)


def draw(method: str, key: Tensor, *parameters: Tensor) -> Tensor:
    """Call a method of `numpy.random.Generator` on parameters of one shape."""
    return apply_one(draw_p, key, *parameters, method=method)
