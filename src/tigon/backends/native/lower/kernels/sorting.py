"""Stable sorts along the last axis: by a network across lanes, or by NumPy's own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.abi import Failure, fail
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import NativeArray, Size, product, times
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.vecmath.floats import bits
from tigon.backends.native.lower.kernels.searching import sorts_before
from tigon.backends.native.lower.kernels.small_matrices import exchange
from tigon.backends.native.lower.kernels.unrolled import Elements, Unrolled
from tigon.backends.native.runtime.python import numpy_code
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, INT, DType, Type, Val
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.array.sorting import argsort_p, sort_p

_CYCLES_PER_ELEMENT = 30


def _network(x: Elements) -> tuple[Elements, Elements]:
    """Odd-even transposition. It swaps only neighbours, and so is stable."""
    positions = [x[0].code.constant(i, Type(I64, x[0].lanes)) for i in range(len(x))]
    rows = np.array([x, positions]).T
    for turn in range(len(x)):
        for i in range(turn % 2, len(x) - 1, 2):
            exchange(sorts_before(rows[i + 1, 0], rows[i, 0]), rows[i], rows[i + 1])
    return rows[:, 0], rows[:, 1]


small_sort_p = Unrolled("small_sort", lambda x: _network(x)[:1], [1], lambda x: [x])
small_argsort_p = Unrolled(
    "small_argsort", lambda x: _network(x)[1:], [1], lambda x: [x._replace(dtype=I64)]
)


def _symbol(name: str, dtype: DType, kind: str) -> str:
    return f"numpy.{name}.{dtype.name}.{kind}"


def _call(frame: Frame, symbol: str, *arguments: Size) -> None:
    with frame.code.when(frame.code.call(symbol, INT, *arguments, frame.code.null) < 0):
        fail(frame.context, Failure.OUT_OF_MEMORY)


def _sort_row(frame: Frame, row: Size, dtype: DType, length: Size, x: Val, result: Val) -> None:
    """The stable sort is many times slower, and only the signs of zeros tell the two apart."""
    code, (source, data) = frame.code, (y.offset(times(row, length), dtype) for y in (x, result))
    frame.copy(data, source, length, dtype)
    needs_stable = code.local(code.constant(dtype.kind == "c", Type(BOOL)))
    if dtype.kind == "f":
        with code.for_range(0, length) as i:
            value = load(data, Type(dtype), i)
            needs_stable.set(needs_stable.get() | bits(value).eq(bits(value.like(-0.0))))

    def by(kind: str) -> Callable[[], None]:
        return lambda: _call(frame, _symbol("sort", dtype, kind), data, length)

    code.switch(needs_stable.get(), [by("quick"), by("stable")])


def _argsort_row(frame: Frame, row: Size, dtype: DType, length: Size, x: Val, result: Val) -> None:
    start = times(row, length)
    order = result.offset(start, I64)
    with frame.code.for_range(0, length) as i:
        store(order, i, i)
    _call(frame, _symbol("argsort", dtype, "stable"), x.offset(start, dtype), order, length)


def _sort(frame: Frame, node: Node, x: NativeArray) -> Any:
    *rows, length = x.dims
    symbols = [_symbol(node.primitive.name, x.dtype, kind) for kind in ("quick", "stable")]
    if node.attrs["axis"] != len(rows) or not all(map(numpy_code.address, symbols)):
        return NotImplemented
    result = frame.workspace(node.outputs[0].type, x.dims)
    body = _sort_row if node.primitive is sort_p else _argsort_row
    args = x.dtype, length, frame.address(x), result.data
    with frame.code.when(frame.code.word(length) > 0):
        cycles = times(length, _CYCLES_PER_ELEMENT)
        outlining.parallel_for(frame, product(rows), cycles, body, *args)
    return frame.coerce(result, node.outputs[0].type)


LOWERINGS: dict[Primitive, Callable[..., Any]] = {sort_p: _sort, argsort_p: _sort}
