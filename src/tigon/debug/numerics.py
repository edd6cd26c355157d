"""Stops a program at its first NaN or infinity."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon.core.callbacks import OpCallback, current_origin
from tigon.core.tensor import Tensor


def check_numerics() -> OpCallback:
    """In this `with` block, raise `FloatingPointError` when an op gives a NaN or an infinity.

    The error names the op and your line; in a backward pass, the line of the forward op. Staged
    functions are checked too, and run op by op for it, which is slow.
    """
    return OpCallback(_check, "check_numerics")


def _check(name: str, inputs: Sequence[Tensor], attrs: Any, outputs: Sequence[Tensor]) -> None:
    for output in outputs:
        if output.type.differentiable and not np.isfinite(output._buffer).all():
            location, gradient_of = current_origin()
            what = "NaN" if np.isnan(output._buffer).any() else "an infinity"
            during = f" in the gradient of `{gradient_of}`" if gradient_of else ""
            lines = [f"`{name}` gave {what}{during}", *([location.excerpt()] if location else [])]
            lines += [f"input {n}: {_summary(x)}" for n, x in enumerate(inputs)]
            raise FloatingPointError("\n".join([*lines, f"result:  {_summary(output)}"]))


def _summary(x: Tensor) -> str:
    values = " ".join(np.array2string(x._buffer, threshold=8, edgeitems=2).split())
    bad = np.count_nonzero(~np.isfinite(x._buffer))
    return f"{x.type} {values}" + (f", with {bad} not finite" if bad and x.ndim else "")
