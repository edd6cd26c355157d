"""Arrays that compiled code reads where they lie, too large to be written into it."""

from __future__ import annotations

from tigon.backends.native.llvm import Code, Val
from tigon.core.dtypes import Array


class Constants:
    """It must live as long as the code does."""

    def __init__(self) -> None:
        self._arrays: list[Array] = []

    def address(self, code: Code, array: Array) -> Val:
        self._arrays.append(array)
        return code.word(array.ctypes.data)
