"""Factorisations and solves by LAPACK. Threads share a stack of small matrices.

The operands are in double precision, as NumPy's are: `expansion/factorisations.py` sees to that.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from numpy.linalg import LinAlgError

from tigon.backends.native.emit import outlining
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Size,
    at_least_one,
    ceil_div,
    estimated,
    in_registers,
    plus,
    product,
    smaller,
    strides_of,
    times,
)
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import Tile, pointwise, whole
from tigon.backends.native.lower.kernels.numpy_loops import Loop, Operand, call_routine
from tigon.backends.native.toolchain.ir_builder import Val
from tigon.core.errors import Location
from tigon.core.primitive import Primitive
from tigon.graph.ir import Node
from tigon.ops.linalg import factorisations as ops

_CALL_CYCLES = 2000  # NumPy allocates, and copies each matrix into Fortran's order.
_THREADED_CYCLES = 1 << 20  # From about here on, LAPACK starts threads of its own.

_NO_EIGENVALUES, _NO_SVD = "Eigenvalues did not converge", "SVD did not converge"
_NO_QR = "Incorrect argument found while performing QR factorization"

_ROUTINES: dict[Primitive, tuple[str, str | None]] = {
    ops.solve_p: ("solve", "Singular matrix"),
    ops.cholesky_p: ("cholesky_lo", "Matrix is not positive definite"),
    ops.det_p: ("det", None),
    ops.slogdet_p: ("slogdet", None),
    ops.eigh_p: ("eigh_lo", _NO_EIGENVALUES),
    ops.eigvalsh_p: ("eigvalsh_lo", _NO_EIGENVALUES),
    ops.eig_p: ("eig", _NO_EIGENVALUES),
    ops.svd_p: ("svd_s", _NO_SVD),
    ops.svdvals_p: ("svd", _NO_SVD),
}
"""The name of NumPy's ufunc, and its message if it can fail."""


def _cycles(rows: Size, columns: Size) -> Size:
    return plus(product([rows, columns, rows + columns]), _CALL_CYCLES)


def cycles_for_each_matrix(node: Node) -> int:
    """0 unless the node calls LAPACK, on large matrices of a static size."""
    if node.primitive not in _ROUTINES or in_registers(type := node.inputs[0].type):
        return 0
    rows, columns = type.shape[-2:]
    return estimated(_cycles(rows, columns)) if rows and columns else 0


def starts_threads(node: Node) -> bool:
    return cycles_for_each_matrix(node) >= _THREADED_CYCLES


def _allocate_results(frame: Frame, loop: Loop, inputs: Sequence[NativeArray]) -> list[Memory]:
    """By the ufunc's signature. A dimension that no input names is the smaller of the matrix's."""
    stack, sizes = inputs[0].dims[:-2], dict[object, Size]()
    for x, core in zip(inputs, loop.cores, strict=False):
        for name, dim in zip([*range(len(stack)), *core], x.dims, strict=True):
            message = f"{loop.name}: dimensions of {{}} and {{}} do not match"
            sizes[name] = frame.same_size(sizes.get(name, dim), dim, message)
    inner = smaller(*inputs[0].dims[-2:])
    return [
        frame.allocate([*stack, *[sizes.get(name, inner) for name in core]], dtype)
        for core, dtype in zip(loop.cores[len(inputs) :], loop.outputs, strict=True)
    ]


def _run_on_stack(
    frame: Frame, loop: Loop, message: str | None, inputs: Sequence[NativeArray]
) -> list[Memory]:
    results, (*stack, rows, columns) = _allocate_results(frame, loop, inputs), inputs[0].dims
    count, cycles = product(stack), _cycles(rows, columns)
    share = ceil_div(outlining.CHUNK_CYCLES, cycles)
    if isinstance(cycles, Val):
        share = (cycles < _THREADED_CYCLES).select(share, at_least_one(count))
    elif cycles >= _THREADED_CYCLES:
        share = at_least_one(count)
    operands = []
    for x in [*inputs, *results]:
        core = x.dims[len(stack) :]
        operands.append(Operand(frame.address(x), product(core), core, strides_of(core)))
    args = loop, message, frame.location, count, share, operands
    outlining.parallel_for(frame, ceil_div(count, share), times(share, cycles), _run_share, *args)
    return results


def _run_share(
    frame: Frame,
    index: Size,
    loop: Loop,
    message: str | None,
    location: Location | None,
    count: Size,
    share: Size,
    operands: Sequence[Operand],
) -> None:
    frame.location, first = location, times(index, share)
    moved = [
        x._replace(data=x.data.offset(times(first, x.step), dtype))
        for x, dtype in zip(operands, loop.inputs + loop.outputs, strict=True)
    ]
    error = None if message is None else LinAlgError(message)
    call_routine(frame, loop, smaller(count - first, share), moved, error)


def _factorise(frame: Frame, node: Node, *inputs: NativeArray) -> Any:
    (name, message), types = _ROUTINES[node.primitive], [y.type for y in node.outputs]
    loop = Loop("linalg", name, tuple(x.dtype for x in inputs), tuple(t.dtype for t in types))
    if not loop.exists:
        return NotImplemented
    results = list(map(frame.coerce, _run_on_stack(frame, loop, message, inputs), types))
    return results if node.primitive.multiple_results else results[0]


def _by_reflections(frame: Frame, name: str, a: NativeArray) -> tuple[Memory, Memory] | None:
    """Q, by the ufunc of this name; and a matrix with R in its upper triangle."""
    reflect = Loop("linalg", "qr_r_raw", (a.dtype,), (a.dtype,))
    multiply = Loop("linalg", name, (a.dtype, a.dtype), (a.dtype,))
    if not (reflect.exists and multiply.exists):
        return None
    packed = frame.allocate(a.dims, a.dtype)  # The first loop overwrites its input.
    frame.copy(packed.data, frame.address(a), product(a.dims), a.dtype)
    (scales,) = _run_on_stack(frame, reflect, _NO_QR, [packed])
    (q,) = _run_on_stack(frame, multiply, _NO_QR, [packed, scales])
    frame.release(scales)
    return q, packed


def _qr(frame: Frame, node: Node, a: NativeArray) -> Any:
    if (factors := _by_reflections(frame, "qr_reduced", a)) is None:
        return NotImplemented
    q, packed = factors

    def upper(tile: Tile) -> Val:
        return (tile.coordinate(-2) <= tile.coordinate(-1)).select(tile.read(whole(packed)), 0)

    r = pointwise(frame, node.outputs[1].type, (*a.dims[:-2], q.dims[-1], a.dims[-1]), upper)
    frame.release(packed)
    return frame.coerce(q, node.outputs[0].type), r


def _complete(frame: Frame, node: Node, basis: NativeArray) -> Any:
    rows, columns = basis.dims[-2:]
    frame.raise_if(frame.code.word(rows) < columns, ValueError("a basis has too many columns"))
    if (factors := _by_reflections(frame, "qr_complete", basis)) is None:
        return NotImplemented
    q, packed = factors

    def element(tile: Tile) -> Val:
        is_given = tile.coordinate(-1) < columns
        return is_given.select(tile.read(whole(basis), is_given), tile.read(whole(q)))

    full = pointwise(frame, node.outputs[0].type, q.dims, element)
    frame.release(packed)
    frame.release(q)
    return full


LOWERINGS: dict[Primitive, Callable[..., Any]] = dict.fromkeys(_ROUTINES, _factorise)
LOWERINGS |= {ops.qr_p: _qr, ops.complete_p: _complete}
