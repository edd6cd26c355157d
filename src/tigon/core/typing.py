"""What array functions accept as arguments. Users import these from `tigon.typing`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from tigon.core.dtypes import DTypeLike as DTypeLike
from tigon.core.tensor import Tensor


class SupportsArray(Protocol):
    """Something that NumPy can convert: a variable, an array, a NumPy scalar, a data frame."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


ArrayLike: TypeAlias = Tensor | SupportsArray | bool | int | float | complex | Sequence["ArrayLike"]
"""What `asarray` takes: a tensor, a variable, an array, a number, or nested lists of those."""

SizeLike: TypeAlias = int | np.integer[Any] | Tensor
"""An integer, or an integer scalar tensor, whose value may be known only at run time."""

ShapeLike: TypeAlias = SizeLike | Sequence[SizeLike] | np.ndarray[Any, Any]
"""The sizes of the axes. One size alone is the shape of a vector."""

Nest: TypeAlias = Any
"""Array-like values, alone or in nested tuples, lists, dicts, named tuples and dataclasses."""
