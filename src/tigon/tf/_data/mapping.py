"""Runs the function of `Dataset.map`: staged where it can be, and compiled once that pays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.core import tree
from tigon.core.errors import StagingError
from tigon.core.tensor import Tensor
from tigon.staging.api.function import StagedFunction
from tigon.tf._data.elements import call_with

# Work is counted in the numbers that have gone in, and not in seconds, so that runs repeat exactly.
_WORK_OF_A_CALL = 2**11
_WORK_BEFORE_COMPILING = 2**21
_MAX_TRACES = 6


class _Staged(StagedFunction[..., Any]):
    ran_eagerly = False

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        self.ran_eagerly = True
        return super()._eagerly(args, kwargs)


class Mapper:
    """The first elements are interpreted. A function that cannot be staged runs as plain Python."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._work = function, 0
        self._staged: _Staged | None = _Staged(function, None, "numpy")

    def __call__(self, element: Any) -> Any:
        if self._work < _WORK_BEFORE_COMPILING and self._staged is not None:
            self._count(element)
        if (staged := self._staged) is None:
            return call_with(self._function, element)
        try:
            result = call_with(staged, element)
        except StagingError:
            self._staged = None
            return call_with(self._function, element)
        if staged.ran_eagerly or staged.trace_count >= _MAX_TRACES:
            self._staged = None
        return result

    def _count(self, element: Any) -> None:
        leaves = [leaf for leaf in tree.flatten(element)[0] if leaf is not None]
        if not all(isinstance(leaf, Tensor) for leaf in leaves):  # A window holds datasets.
            self._staged = None
            return
        self._work += _WORK_OF_A_CALL + sum(leaf.size for leaf in leaves)
        if self._work >= _WORK_BEFORE_COMPILING:
            self._staged = _Staged(self._function, None, "native")
