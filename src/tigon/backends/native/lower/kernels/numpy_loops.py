"""Calls the inner loops of NumPy's ufuncs, as NumPy does once it has released the GIL.

Through them compiled code reaches whichever LAPACK and FFT NumPy was built with, and so gets
NumPy's very results.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tigon.backends.native.emit.abi import Failure, fail
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Size, product, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.records import new_record
from tigon.backends.native.runtime.python import numpy_code
from tigon.backends.native.toolchain.ir_builder import INT, PTR, WORD, Code, DType, Type, Val
from tigon.backends.native.toolchain.system import calls as system

_UNWRITTEN = 0x7FF4_7469_7FA0_6E21  # A signalling NaN, as one float64 and as two float32.


class Loop(NamedTuple):
    """One ufunc, for operands and results of these dtypes."""

    family: str
    name: str
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]

    @property
    def symbol(self) -> str:
        codes = ["".join(dtype.char for dtype in side) for side in (self.inputs, self.outputs)]
        return ".".join(["numpy.loop", self.family, self.name, *codes])

    @property
    def exists(self) -> bool:
        return numpy_code.address(self.symbol) != 0

    @property
    def cores(self) -> list[list[str]]:
        """For a generalised ufunc, the names of the dimensions of each input and each output."""
        signature = getattr(numpy_code.ufunc(self.family, self.name), "signature", None) or ""
        return [re.findall(r"\w+", core) for core in re.findall(r"\(.*?\)", signature)]


class Operand(NamedTuple):
    """An input or an output of a loop. Distances are in elements."""

    data: Val
    step: Size
    """From one item to the next."""
    dims: Sequence[Size] = ()
    """Of each item, for a generalised ufunc."""
    strides: Sequence[Size] = ()


def call_loop(code: Code, loop: Loop, count: Size, operands: Sequence[Operand]) -> None:
    """Run the loop on `count` items. The operands are its inputs, and then its outputs."""
    names = [name for core in loop.cores for name in core]
    sizes = dict(zip(names, [dim for x in operands for dim in x.dims], strict=True))
    pairs = list(zip(operands, loop.inputs + loop.outputs, strict=True))
    steps = [times(x.step, dtype.itemsize) for x, dtype in pairs]
    steps += [times(stride, dtype.itemsize) for x, dtype in pairs for stride in x.strides]
    fields = [x.data for x in operands], [count, *sizes.values()], steps
    record = code.imported(loop.symbol)
    records = [new_record(code, each) for each in fields]
    code.call_pointer(load(record, PTR), *records, load(record, PTR, 1))


def call_routine(
    frame: Frame,
    loop: Loop,
    count: Size,
    operands: Sequence[Operand],
    error: Exception | None = None,
) -> None:
    """Run a loop that allocates, and may fail with `error`. `count` is at least one.

    Such a loop reports a failure by the floating-point flag for an invalid operation. Without
    memory it tells only Python, so the sign of that is that it has written nothing.
    """
    code, last = frame.code, operands[-1]
    invalid, has_result = code.constant(system.FE_INVALID, INT), code.word(product(last.dims)) > 0
    store(last.data, _UNWRITTEN, mask=has_result)
    if error is not None:
        with code.when(code.call("fetestexcept", INT, invalid).ne(0)):
            code.call("feclearexcept", INT, invalid)
    call_loop(code, loop, count, operands)
    with code.when(load(last.data, WORD, mask=has_result).eq(_UNWRITTEN), unlikely=True):
        fail(frame.context, Failure.OUT_OF_MEMORY)
    if error is not None:
        frame.raise_if(code.call("fetestexcept", INT, invalid).ne(0), error)


def lane_by_lane(name: str, *operands: Val) -> Val:
    """An elementwise ufunc on vectors of one type, by way of memory."""
    code, (dtype, lanes) = operands[0].code, operands[0].type
    buffers = [code.scratch(lanes * dtype.itemsize) for _ in range(len(operands) + 1)]
    for buffer, value in zip(buffers, operands, strict=False):
        store(buffer, value)
    loop = Loop("core", name, (dtype,) * len(operands), (dtype,))
    call_loop(code, loop, lanes, [Operand(buffer, 1) for buffer in buffers])
    return load(buffers[-1], Type(dtype, lanes))
