"""Where compiled code keeps a tensor: in registers if it is small and static, else in memory.

Either way the elements are in row-major order, without gaps.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, overload

from tigon.backends.native.emit import complex_lanes
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Code, DType, Type, Val
from tigon.core.dtypes import real_dtype
from tigon.core.types import TensorType

Size: TypeAlias = int | Val
"""A dimension, stride or index: known while compiling, or only at run time."""

MAX_LANES = 128
"""The most elements that a tensor in registers has."""

# LLVM is slow to compile a long vector that does not fill whole registers.
_WHOLE_REGISTER_LANES, _MAX_RAGGED_LANES = 8, 32

_ESTIMATED_SIZE = 960  # Large, and a multiple of every vector width and most tile heights.

MIN_LANE_BYTES = 4
"""In choosing a vector's length, narrower elements count as this wide, as their masks do."""


def in_registers(type: TensorType) -> bool:
    """Whether a tensor is one LLVM vector."""
    size = type.size
    if not size:
        return False
    return size <= (MAX_LANES if size % _WHOLE_REGISTER_LANES == 0 else _MAX_RAGGED_LANES)


class Registers(NamedTuple):
    """A tensor that is one LLVM vector, or a scalar."""

    dims: tuple[int, ...]
    value: Val

    @property
    def dtype(self) -> DType:
        return self.value.dtype


class Memory(NamedTuple):
    """A tensor at an address."""

    dims: tuple[Size, ...]
    dtype: DType
    data: Val
    block: Val
    """The reference-counted block that holds the data, or null if someone else keeps it alive."""
    is_own: bool = False
    """Whether updates go straight to this memory, with no test. `native/in_place.py` decides."""


NativeArray: TypeAlias = Registers | Memory
"""A tensor while code is emitted."""


def is_own(array: NativeArray) -> bool:
    return isinstance(array, Memory) and array.is_own


def scalar(array: NativeArray) -> Val:
    assert isinstance(array, Registers)
    return array.value


def times(a: Size, b: Size) -> Size:
    """Multiply, and stay static where that is possible."""
    for static, other in ((a, b), (b, a)):
        if isinstance(static, int) and static in (0, 1):
            return other if static else 0
    return a * b


def plus(a: Size, b: Size) -> Size:
    """Add, and stay static where that is possible."""
    if is_number(a, 0):
        return b
    return a if is_number(b, 0) else a + b


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = times(total, size)
    return total


def strides_of(dims: Sequence[Size]) -> list[Size]:
    return [product(reversed(dims[axis + 1 :])) for axis in range(len(dims))]


def is_number(size: Size, number: int) -> bool:
    """Whether a size is known to be this number."""
    return isinstance(size, int) and size == number


def known_equal(a: Size, b: Size) -> bool:
    if isinstance(a, Val) and isinstance(b, Val):
        return a.ref == b.ref
    return isinstance(a, int) and is_number(b, a)


def smaller(a: Size, b: Size) -> Size:
    if isinstance(a, Val):
        return a.intrinsic("smin", b)
    return min(a, b) if isinstance(b, int) else b.intrinsic("smin", a)


def at_least_one(size: Size) -> Size:
    return max(size, 1) if isinstance(size, int) else size.intrinsic("smax", 1)


@overload
def ceil_div(size: int, piece: int) -> int: ...
@overload
def ceil_div(size: Size, piece: Size) -> Size: ...
def ceil_div(size: Size, piece: Size) -> Size:
    """How many pieces cover a size."""
    if is_number(piece, 1):
        return size
    total = size + (piece - 1)
    if isinstance(total, Val):
        return total // piece
    return total // piece if isinstance(piece, int) else piece.like(total) // piece


def extent(size: Size, start: Size, piece: Size) -> Size:
    """How much of a piece lies within the size, if it starts at a multiple of its length."""
    if isinstance(size, int) and isinstance(piece, int) and (size <= piece or size % piece == 0):
        return min(size, piece)
    return smaller(size - start, piece)


def estimated(size: Size) -> int:
    """A size to plan for. One that is known only at run time is taken to be large."""
    return size if isinstance(size, int) else _ESTIMATED_SIZE


def unravel(index: Size, dims: Sequence[Size]) -> list[Size]:
    """The coordinates of a row-major position, which is not negative."""
    coordinates: list[Size] = [0] * len(dims)
    non_unit = [axis for axis, dim in enumerate(dims) if not is_number(dim, 1)]
    if is_number(index, 0) or not non_unit:
        return coordinates
    assert isinstance(index, Val)
    for axis in reversed(non_unit[1:]):
        divisor = index.like(at_least_one(dims[axis]))
        coordinates[axis], index = index.binary("urem", divisor), index.binary("udiv", divisor)
    coordinates[non_unit[0]] = index
    return coordinates


def offset_of(coordinates: Iterable[Size], strides: Iterable[Size]) -> Size:
    terms: list[Size] = [0, *map(times, coordinates, strides)]
    return functools.reduce(plus, terms)


def part_types(type: TensorType) -> list[Type]:
    """The LLVM values that stand for a tensor when it is passed, returned or carried."""
    if in_registers(type) and type.dtype.kind == "c":
        return [Type(real_dtype(type.dtype), type.size or 0)] * 2
    if in_registers(type):
        return [Type(type.dtype, type.size or 0)]
    return [PTR, PTR, *[WORD] * type.shape.count(None)]


def parts_of(code: Code, array: NativeArray, type: TensorType) -> list[Val]:
    """The values that `part_types` describes."""
    if isinstance(array, Registers):
        return list(complex_lanes.parts(array.value)) if type.dtype.kind == "c" else [array.value]
    open_dims = [dim for dim, static in zip(array.dims, type.shape, strict=True) if static is None]
    return [array.data, array.block, *map(code.word, open_dims)]


def from_parts(type: TensorType, parts: Iterator[Val]) -> NativeArray:
    """The inverse of `parts_of`. It takes as many values as it needs."""
    if in_registers(type):
        value = next(parts)
        if type.dtype.kind == "c":
            value = complex_lanes.joined(value, next(parts))
        return Registers(type.static_shape, value)
    data, block = next(parts), next(parts)
    dims = tuple(next(parts) if dim is None else dim for dim in type.shape)
    return Memory(dims, type.dtype, data, block)
