"""The Fourier transform, by NumPy's own FFT. Threads share the lines."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.access import store
from tigon.backends.native.emit.arrays import (
    NativeArray,
    Size,
    ceil_div,
    is_number,
    offset_of,
    product,
    smaller,
    times,
    unravel,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.lower.kernels.numpy_loops import Loop, Operand, call_routine
from tigon.backends.native.toolchain.ir_builder import Type, Val
from tigon.core.dtypes import real_dtype
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.math.fourier import fourier_p

_CYCLES_PER_ELEMENT = 20
_LINES = 32  # For each call, which makes its table of twiddle factors anew.


def _run_lines(
    frame: Frame,
    index: Size,
    loop: Loop,
    dims: tuple[Size, Size, Size],
    strides: tuple[Size, Size, Size],
    source: Val,
    result: Val,
) -> None:
    """The `dims` are those of the planes, the lines in each, and the elements of each line."""
    (planes, lines, length), (dtype, real) = dims, loop.inputs
    plane, share = unravel(index, [planes, ceil_div(lines, _LINES)])
    first = times(share, _LINES)
    start, factor = offset_of([plane, first], strides), frame.code.scratch(real.itemsize)
    store(factor, frame.code.constant(1, Type(real)))
    x, y = (
        Operand(data.offset(start, dtype), strides[1], [length], [strides[2]])
        for data in (source, result)
    )
    call_routine(frame, loop, smaller(lines - first, _LINES), [x, Operand(factor, 0), y])


def _fourier(frame: Frame, node: Node, z: NativeArray) -> Any:
    name, axis = "ifft" if node.attrs["inverse"] else "fft", node.attrs["axis"]
    loop = Loop("fft", name, (z.dtype, real_dtype(z.dtype)), (z.dtype,))
    if not loop.exists:
        return NotImplemented
    result = frame.workspace(node.outputs[0].type, z.dims)
    outer, length, inner = product(z.dims[:axis]), z.dims[axis], product(z.dims[axis + 1 :])
    dims: tuple[Size, ...]
    strides: tuple[Size, ...]
    if is_number(inner, 1):
        dims, strides = (1, outer, length), (0, length, 1)
    else:
        dims, strides = (outer, inner, length), (times(length, inner), 1, inner)
    count = times(dims[0], ceil_div(dims[1], _LINES))
    cycles = product([smaller(dims[1], _LINES), length, _CYCLES_PER_ELEMENT])
    with frame.code.when(frame.code.word(length) > 0):
        args = loop, dims, strides, frame.address(z), result.data
        outlining.parallel_for(frame, count, cycles, _run_lines, *args)
    return frame.coerce(result, node.outputs[0].type)


LOWERINGS: dict[Primitive, Callable[..., Any]] = {fourier_p: _fourier}
