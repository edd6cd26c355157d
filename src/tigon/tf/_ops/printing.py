"""`tf.print`."""

from __future__ import annotations

import builtins
import sys
from typing import Any

from tigon.core.typing import ArrayLike
from tigon.staging.python.calls import resolve


def print(
    *inputs: ArrayLike,
    output_stream: Any = None,
    summarize: int | None = None,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    """Python's `print`, to standard error by default.

    Tensors look as they do in NumPy, whose print options decide how much is shown, not `summarize`.
    """
    resolve(builtins.print)(*inputs, sep=sep, end=end, file=output_stream or sys.stderr)
