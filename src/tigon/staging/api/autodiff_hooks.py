"""What `grad` and its kin need of staging, which is written over them.

This is all of staging that `import tigon` asks for. The rest is loaded when it is first needed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tigon.autodiff.functional import eager_callers
from tigon.autodiff.jacobian_rows import Row, batchers
from tigon.core.dispatch import EAGER
from tigon.staging.trace.math_mentions import is_carrying, mentions_math


def _call_differentiated(f: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call a function under an eager `grad`: converted, if derivatives must pass through `math`."""
    if is_carrying.get() or not mentions_math(f, args, kwargs):
        return EAGER.call(f, args, kwargs)
    from tigon.staging.python.calls import call_carrying

    return call_carrying(f, args, kwargs)


def _batch(row: Row) -> Row:
    from tigon.staging.api.batch import batch

    return batch(row)


eager_callers.append(_call_differentiated)
batchers.append(_batch)
