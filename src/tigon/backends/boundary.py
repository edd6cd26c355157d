"""What an executable owes its caller, for the back ends whose calls pass through Python."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.types import TensorType


def check_arguments(args: Sequence[Array], types: Sequence[TensorType]) -> None:
    for arg, type in zip(args, types, strict=True):
        if not type.admits(TensorType(arg.dtype, arg.shape)):
            raise TypeError(f"expected {type}, got {TensorType(arg.dtype, arg.shape)}")


def unshared(results: Sequence[Array], args: Sequence[Array]) -> list[Array]:
    """The results, with a copy of each that may share memory with an argument."""
    return [y.copy() if any(np.may_share_memory(y, x) for x in args) else y for y in results]
