"""Text as numbers, by TensorFlow's rules. Python's are looser: it takes `1_000`, for one."""

from __future__ import annotations

import re

import numpy as np

from tigon.core.dtypes import DType

_INTEGER = re.compile(rb"\s*-?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[-+]?0[xX][\da-fA-F]+\s*")


def parse_number(text: bytes, dtype: DType) -> int | float:
    """Raises ValueError unless all the text is one number that fits the dtype."""
    if dtype.kind == "f":
        if b"_" in text:
            raise ValueError(text)
        return float.fromhex(text.decode()) if _HEXADECIMAL.fullmatch(text) else float(text)
    limit = 1 << (8 * dtype.itemsize - (dtype.kind == "i"))
    if not _INTEGER.fullmatch(text) or not -limit * (dtype.kind == "i") <= int(text) < limit:
        raise ValueError(text)
    return int(text)


def number_array(numbers: object, dtype: DType) -> np.ndarray:
    """A float that is too large for the dtype becomes infinite, without a warning."""
    with np.errstate(over="ignore"):
        return np.array(numbers, dtype)
