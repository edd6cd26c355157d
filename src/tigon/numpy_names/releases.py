"""Where releases of NumPy and SciPy differ. A counterpart does as the installed one does."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np


def _raises(function: Callable[..., Any], *args: Any) -> bool:
    try:
        function(*args)
    except (ValueError, OverflowError):
        return True
    return False


@functools.cache
def eigenvalues_are_always_complex() -> bool:
    return np.linalg.eigvals(np.eye(1)).dtype.kind == "c"


@functools.cache
def where_wraps_integers() -> bool:
    return not _raises(np.where, True, 300, np.int8(0))


@functools.cache
def cond_takes_nan() -> bool:
    return not _raises(np.linalg.cond, [[np.nan, 1.0], [1.0, 1.0]])


@functools.cache
def interp_needs_points() -> bool:
    """Even if there is nothing to interpolate."""
    return _raises(np.interp, [], [], [])


@functools.cache
def lstsq_marks_residuals_with_nan() -> bool:
    """SciPy's, for a tall matrix that lacks full rank. Before 1.18 it gave no residuals."""
    lstsq = importlib.import_module("scipy.linalg").lstsq
    return bool(np.size(lstsq(np.zeros((2, 1)), np.ones(2))[1]))
