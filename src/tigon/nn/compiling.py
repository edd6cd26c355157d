"""Compiles a large op of eager code, as if it were a staged function.

NumPy makes a pass over memory for each step of an op, and has to copy out a convolution's windows.
Compiled code does neither, but takes a while to make. So an op is compiled for the shapes of its
operands once NumPy would have spent about that long on them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from tigon.core.dispatch import is_staging
from tigon.core.placement import open_placements
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph.builder import build
from tigon.staging.trace.callee import StagedCallee

F = TypeVar("F", bound=Callable[..., Tensor])

# Work is counted in elements that NumPy writes, and not in seconds, so that runs repeat exactly.
_MIN_WORK = 2**16
_WORK_BEFORE_COMPILING = 2**25
_MAX_VARIANTS = 512


@dataclass
class _Variant:
    """An op with its options and the types of its operands."""

    work: int = 0
    callee: StagedCallee | None = None


@functools.lru_cache(maxsize=_MAX_VARIANTS)
def _variant(function: Callable[..., Tensor], *signature: Hashable) -> _Variant:
    return _Variant()


def _traced(function: Callable[..., Tensor], signature: Sequence[Any]) -> StagedCallee:
    def body(*operands: Tensor) -> list[Tensor]:
        given = iter(operands)
        return [function(*[next(given) if type(x) is TensorType else x for x in signature])]

    types = [x for x in signature if type(x) is TensorType]
    return StagedCallee(build(function.__name__.strip("_"), types, body))


def compiled_if_large(work: Callable[..., int]) -> Callable[[F], F]:
    """For a pure function of tensors and hashable options, all by position, that gives a tensor.

    `work` takes the same arguments, and estimates how many elements NumPy would write.
    """

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def call(*args: Any) -> Tensor:
            if open_placements or is_staging() or (amount := work(*args)) < _MIN_WORK:
                return function(*args)
            signature = [x.type if isinstance(x, Tensor) else x for x in args]
            variant = _variant(function, *signature)
            variant.work += amount
            if variant.work < _WORK_BEFORE_COMPILING:
                return function(*args)
            variant.callee = variant.callee or _traced(function, signature)
            return variant.callee([x for x in args if isinstance(x, Tensor)])[0]

        return cast(F, call)

    return decorate


def passes(count: int) -> Callable[..., int]:
    """The work of an op that writes so many arrays of its first operand's size."""
    return lambda x, *_: count * x.size
