"""The methods of `scipy.stats.norm`."""

from __future__ import annotations

import math
from collections.abc import Callable

from tigon import special
from tigon.core.dtypes import float64
from tigon.core.tensor import Tensor
from tigon.core.typing import ArrayLike
from tigon.numpy_names.common import require
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.math.arithmetic import log
from tigon.ops.math.transcendental import exp

_LOG_ROOT_OF_TAU = math.log(math.tau) / 2


def _doubles(*operands: ArrayLike) -> list[Tensor]:
    """Which dtype SciPy gives for narrower floats depends on its version."""
    tensors = list(map(asarray, operands))
    require(all(x.dtype == float64 or x.dtype.kind in "iu" for x in tensors), "this dtype")
    return [asarray(x, float64) for x in tensors]


def _of_value(formula: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    """`formula` takes the standard score and the scale."""

    def method(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Tensor:
        x, loc, scale = _doubles(x, loc, scale)
        return where(scale > 0, formula((x - loc) / scale, scale), math.nan)

    return method


def _of_probability(sign: int) -> Callable[..., Tensor]:
    def method(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Tensor:
        q, loc, scale = _doubles(q, loc, scale)
        return where(scale > 0, sign * special.ndtri(q) * scale + loc, math.nan)

    return method


pdf = _of_value(lambda z, scale: exp(-z * z / 2) / math.sqrt(math.tau) / scale)
logpdf = _of_value(lambda z, scale: -z * z / 2 - _LOG_ROOT_OF_TAU - log(scale))
cdf = _of_value(lambda z, _: special.ndtr(z))
logcdf = _of_value(lambda z, _: special.log_ndtr(z))
sf = _of_value(lambda z, _: special.ndtr(-z))
logsf = _of_value(lambda z, _: special.log_ndtr(-z))
ppf, isf = _of_probability(1), _of_probability(-1)
