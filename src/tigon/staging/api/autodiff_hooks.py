"""What `grad` and its kin need of staging, which is written over them.

This is all of staging that `import tigon` asks for. The rest is loaded when it is first needed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.autodiff.forward_choice import fallbacks
from tigon.autodiff.functional import TransformedCall, callers
from tigon.autodiff.jacobian_rows import Row, batchers
from tigon.core.dispatch import EAGER, is_staging
from tigon.core.tensor import Tensor
from tigon.staging.trace.eager_needs import is_carrying, needs_of


def _call_differentiated(call: TransformedCall) -> Any:
    """Eager code runs as it is, unless it uses `math` or updates arrays."""
    if not is_staging():
        needs = needs_of(call.f, call.given, call.kwargs)
        if not (needs.math or needs.arrays or is_carrying.get()):
            return EAGER.call(call.f, call.args, call.kwargs)
    from tigon.staging.api.transformed import call_with_own_arrays
    from tigon.staging.python.calls import call_carrying

    if is_staging() or needs.arrays:
        return call_with_own_arrays(call)
    return call_carrying(call.f, call.args, call.kwargs)


def _batch(row: Row) -> Row:
    from tigon.staging.api.batch import batch

    return batch(row)


def _with_fallback(value: Tensor, fallback: Callable[[], Tensor]) -> Tensor:
    from tigon.staging.trace.callee import apply_control
    from tigon.transforms.mode_choice import with_fallback

    return with_fallback(value, fallback, apply_control)


fallbacks.append(_with_fallback)
callers.append(_call_differentiated)
batchers.append(_batch)
