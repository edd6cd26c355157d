"""What array functions accept as arguments. Users import these from `tigon.typing`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, SupportsIndex, TypeAlias

import numpy as np

from tigon.core.tensor import Tensor
from tigon.core.variable import Variable


class SupportsArray(Protocol):
    """Something that NumPy can convert: an array, a scalar of NumPy's, a column of a data frame."""

    def __array__(self) -> np.ndarray[Any, Any]: ...


ArrayLike: TypeAlias = (
    Tensor | Variable | SupportsArray | bool | int | float | complex | Sequence["ArrayLike"]
)
"""What `asarray` takes: a tensor, a variable, an array, a number, or nested lists of those."""

SizeLike: TypeAlias = SupportsIndex
"""An integer, or an integer scalar tensor, whose value may be known only at run time."""

ShapeLike: TypeAlias = SizeLike | Sequence[SizeLike]
"""The sizes of the axes. One size alone is the shape of a vector."""

DTypeLike: TypeAlias = (
    np.dtype[Any] | type[np.generic] | type[complex] | type[float] | type[int] | str
)
"""A dtype, its name, or a scalar type of NumPy's or Python's."""
