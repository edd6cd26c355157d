"""Elementwise ops on complex vectors that take more than a line, with NumPy's special values."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tigon.backends.native.emit.complex_lanes import joined, parts
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.lower.kernels.numpy_loops import lane_by_lane
from tigon.backends.native.toolchain.ir_builder import Val


def divide(a: Val, b: Val) -> Val:
    """Smith's method, in which no square can overflow."""
    (p, q), (r, s) = parts(a), parts(b)
    is_flat, is_zero = abs(r) >= abs(s), r.eq(0) & s.eq(0)
    longer, shorter = is_flat.select(r, s), is_flat.select(s, r)
    ratio = shorter / longer
    scale = 1 / (longer + shorter * ratio)
    re = is_flat.select(p + q * ratio, p * ratio + q) * scale
    im = is_flat.select(q - p * ratio, q * ratio - p) * scale
    return joined(is_zero.select(p * math.inf, re), is_zero.select(q * math.inf, im))


def exp(z: Val) -> Val:
    (x, y), code = parts(z), z.code
    size = FUNCTIONS["exp"](x)
    results = [code.local(size * FUNCTIONS[name](y)) for name in ("cos", "sin")]
    is_ordinary = (x < math.log(np.finfo(x.dtype).max) - 1) & (abs(y) < math.inf)
    with code.when((~is_ordinary).any(), unlikely=True):
        for result, part in zip(results, parts(lane_by_lane("exp", z)), strict=True):
            result.set(is_ordinary.select(result.get(), part))
    return joined(*[result.get() for result in results])


BY_NUMPY: dict[str, Callable[..., Val]] = {
    **{name: partial(lane_by_lane, name) for name in (*FUNCTIONS, "sqrt")},
    "exp": exp,
}
"""These need NumPy's loop of the same name, for some values at least."""
