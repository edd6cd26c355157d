"""The additions of `sum`. From Python 3.12 on, it keeps what rounding takes from Python floats."""

from __future__ import annotations

import math
import sys
from typing import Any

from tigon.core.tensor import Tensor
from tigon.ops.base.conversion import is_weak
from tigon.ops.base.elementwise import where
from tigon.ops.math.arithmetic import isfinite
from tigon.staging.values.operators import binary
from tigon.staging.values.tensors import as_number

_COMPENSATES = sys.version_info >= (3, 12)
_COMPENSATES_INTEGERS = sys.version_info >= (3, 14)


def added(total: Any, lost: Any, item: Any) -> tuple[Any, Any]:
    """The new total, and all that has been lost from it. NumPy's floats are simply added."""
    if not (_COMPENSATES and _is_float(total)):
        return binary("add", total, item), lost
    if not (is_weak(item) and _kind(item) != "c"):
        return binary("add", restored(total, lost), item), 0.0
    new = binary("add", total, item)
    if _is_float(item) or _COMPENSATES_INTEGERS:
        lost = lost + _rounding_error(total, item, new)
    return new, lost


def restored(total: Any, lost: Any) -> Any:
    """Adding a zero would change -0.0, and an infinite total has made `lost` NaN."""
    if not _is_float(total):
        return total
    if not isinstance(lost, Tensor):
        return total + lost if lost and math.isfinite(lost) else total
    return where((lost != 0) & isfinite(lost), total + lost, total)._with_weak(True)


def _rounding_error(a: Any, b: Any, total: Any) -> Any:
    """Neumaier's, as in Python. It has no derivative."""
    if not isinstance(total, Tensor):
        return (a - total) + b if abs(a) >= abs(b) else (b - total) + a
    a, b, total = (as_number(x * 1.0) for x in (a, b, total))
    return where(abs(a) >= abs(b), (a - total) + b, (b - total) + a)._with_weak(True)


def _kind(number: Any) -> str:
    if isinstance(number, Tensor):
        return number.dtype.kind
    return {float: "f", complex: "c"}.get(type(number), "i")


def _is_float(value: Any) -> bool:
    return is_weak(value) and _kind(value) == "f"
