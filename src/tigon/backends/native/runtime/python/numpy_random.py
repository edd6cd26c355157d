"""The C functions behind `numpy.random.Generator`, which its extension module exports."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Mapping

_NAMES = """
    beta binomial bounded_uint64 chisquare geometric gumbel interval laplace logistic poisson
    standard_exponential standard_gamma standard_normal standard_t
"""


def addresses() -> Mapping[str, int]:
    """By symbol. There are none before the user imports `numpy.random`, which takes long."""
    module = sys.modules.get("numpy.random._generator")
    return {} if module is None else _exported_by(module.__file__)


@functools.cache
def _exported_by(path: str) -> Mapping[str, int]:
    library, symbols = ctypes.CDLL(path), [f"random_{name}" for name in _NAMES.split()]
    found = {symbol: getattr(library, symbol) for symbol in symbols if hasattr(library, symbol)}
    return {symbol: ctypes.cast(f, ctypes.c_void_p).value or 0 for symbol, f in found.items()}
