"""Arrays that compiled code reads where they lie, too large to be written into it.

The code knows each by a symbol and not by its address, so that another process can use it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.toolchain.ir_builder import Code, Val
from tigon.core.dtypes import Array


def _symbol(number: int) -> str:
    return f"tigon_constant{number}"


class Constants:
    """The arrays that a module asks for."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def address(self, code: Code, array: Array) -> Val:
        assert array.flags.c_contiguous
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return code.imported(_symbol(self._numbers[id(array)]), constant=True)


class BoundConstants:
    """The addresses to link with. It must live as long as the code does."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._arrays = [x if _is_ready(x) else x.copy() for x in arrays]
        self.imports = {_symbol(n): array.ctypes.data for n, array in enumerate(self._arrays)}


def _is_ready(array: Array) -> bool:
    return array.flags.c_contiguous and array.flags.aligned
