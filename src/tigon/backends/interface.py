"""What a back end gives its callers, and helpers for those whose calls pass through Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from tigon.core.dtypes import Array
from tigon.core.types import TensorType
from tigon.graph.ir import Library

Arrays: TypeAlias = Sequence[Array]


class Executable(Protocol):
    """A compiled function. Each back end has a class of this name, made from the traced IR."""

    @property
    def library(self) -> Library:
        """The IR that runs, after all the passes."""

    @property
    def host_calls(self) -> Sequence[str]:
        """The ops that compiled code leaves to Python."""

    def __call__(self, args: Arrays) -> Arrays:
        """The arguments are left as they are, and the results share no memory with them."""

    def try_call(self, args: tuple[Any, ...]) -> Any:
        """A quicker call, on arrays or tensors, valid while this object lives.

        It may give NotImplemented and do nothing, and must if the arguments do not fit.
        """


def check_arguments(args: Sequence[Array], types: Sequence[TensorType]) -> None:
    for arg, type in zip(args, types, strict=True):
        if not type.admits(TensorType(arg.dtype, arg.shape)):
            raise TypeError(f"expected {type}, got {TensorType(arg.dtype, arg.shape)}")


def is_handed_over(result: Array) -> bool:
    """Whether it is sure that nothing else has its memory, as native code gives each a block."""
    return type(result.base).__name__ == "PyCapsule" and result.flags.writeable


def unshared(results: Sequence[Array], args: Sequence[Array]) -> list[Array]:
    """The results, with a copy of each that may share memory with an argument."""
    return [y.copy() if any(np.may_share_memory(y, x) for x in args) else y for y in results]
