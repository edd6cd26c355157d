"""`np.errstate` and `np.seterr`. Compiled code cannot trap a floating-point error, as NumPy can."""

from __future__ import annotations

import numpy as np

from tigon.staging.arrays.inputs import inputs_of
from tigon.staging.trace.refusals import run_eagerly
from tigon.staging.trace.regions import Trace

_QUIET = frozenset({"ignore", "warn"})


def _is_quiet(*_: object) -> bool:
    return _QUIET.issuperset(np.geterr().values())


def is_numpy_code(trace: Trace) -> bool:
    """Operations on tensors never trap or warn, in plain Python either."""
    trace.sees_types = True
    return trace.strategy.returns_numpy or bool(inputs_of(trace).storages)


def require_no_float_traps(trace: Trace) -> None:
    if is_numpy_code(trace) and not _is_quiet():
        raise run_eagerly(
            "NumPy is set to trap floating-point errors", "test the results with `np.isfinite`"
        )


def guard_float_traps(trace: Trace) -> None:
    require_no_float_traps(trace)
    trace.sources.require("whether NumPy traps floating-point errors", _is_quiet)
