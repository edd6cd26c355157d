"""What `grad` and its kin need of staging, which is written over them.

This is all of staging that `import tigon` asks for. The rest is loaded when it is first needed.
"""

from __future__ import annotations

from typing import Any

from tigon.autodiff.functional import DifferentiatedCall, callers
from tigon.autodiff.jacobian_rows import Row, batchers
from tigon.core.dispatch import EAGER, is_staging
from tigon.staging.trace.math_mentions import is_carrying, mentions_math


def _call_differentiated(call: DifferentiatedCall) -> Any:
    """Eager code runs as it is, unless it uses `math` or updates arrays."""
    _, f, args, kwargs, _ = call
    if not (is_staging() or is_carrying.get() or mentions_math(f, args, kwargs)):
        return EAGER.call(f, args, kwargs)
    from tigon.staging.api.differentiated import call_converted

    return call_converted(call)


def _batch(row: Row) -> Row:
    from tigon.staging.api.batch import batch

    return batch(row)


callers.append(_call_differentiated)
batchers.append(_batch)
