"""Kernels whose result at each position depends on the operands at that position."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any

from tigon.backends.native.emit.arrays import NativeArray, Registers, scalar
from tigon.backends.native.emit.complex_lanes import splat
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.tiles import (
    Tile,
    broadcast,
    broadcast_dims,
    pointwise,
    visit,
    whole,
)
from tigon.backends.native.emit.vecmath.logistic import PARTS
from tigon.backends.native.emit.vecmath.powers import fractional_power, is_small_fraction
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.lower.kernels.complex_functions import BY_NUMPY
from tigon.backends.native.lower.kernels.lanewise import ON_COMPLEX, OPERATIONS, convert, truncated
from tigon.backends.native.lower.kernels.numpy_loops import Loop
from tigon.backends.native.lower.kernels.private import (
    checks_p,
    count_p,
    fits_int64_p,
    multiply_add_p,
    rounded_difference_p,
    rounded_product_p,
    rounded_sum_p,
)
from tigon.backends.native.toolchain.ir_builder import BOOL, Val
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.graph.stacks import bitcast_p
from tigon.ops.base.checks import check_p
from tigon.ops.base.conversion import convert_p
from tigon.ops.math import special  # noqa: F401  (registers primitives that are looked up by name)

_MAX_EXPANSIONS = 12
_CHECKED_LANES = 64


def _multiply_add(a: Val, b: Val, c: Val) -> Val:
    return a.intrinsic("fma", b, c) if a.code.target.has_multiply_add else a * b + c


_ROUNDED: dict[Primitive, Callable[..., Val]] = {
    rounded_product_p: operator.mul,
    rounded_sum_p: operator.add,
    rounded_difference_p: operator.sub,
    multiply_add_p: _multiply_add,
}
_ROUNDED_BY_NAME = {primitive.name: operation for primitive, operation in _ROUNDED.items()}


def _map(
    frame: Frame, type: TensorType, operation: Callable[..., Val], inputs: Sequence[NativeArray]
) -> NativeArray:
    dims = broadcast_dims(frame, [x.dims for x in inputs])
    views = [broadcast(x, len(dims)) for x in inputs]

    def element(tile: Tile) -> Val:
        return operation([tile.read(view) for view in views])

    return pointwise(frame, type, dims, element, [x.dtype for x in inputs])


def is_lanewise(node: Node) -> bool:
    """Whether `operate` or `convert` computes the node."""
    name = node.primitive.name
    if name not in OPERATIONS or node.primitive is not PRIMITIVES.get(name):
        return node.primitive is convert_p or node.primitive in _ROUNDED
    dtypes = tuple(x.type.dtype for x in node.inputs)
    if dtypes[-1].kind != "c":
        return True
    return Loop("core", name, dtypes, dtypes[:1]).exists if name in BY_NUMPY else name in ON_COMPLEX


def _elementwise(frame: Frame, node: Node, *inputs: NativeArray) -> Any:
    if not is_lanewise(node):
        return NotImplemented
    if node.notes.get("in_any_order"):  # A term of a loop's sum, which LLVM may then vectorise.
        opcode = "fadd" if node.primitive.name == "add" else "fsub"
        left, right = map(scalar, inputs)
        return Registers((), left.contracting(f"{opcode} reassoc", right))
    return _map(frame, node.outputs[0].type, partial(operate, frame, node.primitive.name), inputs)


def operate(frame: Frame, name: str, operands: Sequence[Val]) -> Val:
    """Apply an elementwise op to vectors of one length, and scalars."""
    lanes = max(value.lanes for value in operands)
    if name in _ROUNDED_BY_NAME:
        return _ROUNDED_BY_NAME[name](*[value.splat(lanes) for value in operands])
    table = ON_COMPLEX if operands[-1].dtype.kind == "c" else OPERATIONS
    operation = PARTS[name] if name in PARTS else table[name]
    if name == "power" and is_small_fraction(exponent := operands[1].literal_float):
        symbol = f"power.{operands[1].ref}"
        return _long_operation(frame, symbol, partial(fractional_power, y=exponent), operands[0])
    if name in FUNCTIONS:
        operation = partial(_long_operation, frame, name, operation)
    may_fold = operands[0].dtype != BOOL and any(value.is_constant for value in operands)
    with frame.code.plain_masks() if may_fold else nullcontext():
        return operation(*[splat(value, lanes) for value in operands])


def _long_operation(frame: Frame, name: str, operation: Callable[..., Val], *operands: Val) -> Val:
    """Expand the first few in line, and call the rest: LLVM is quadratic in a function's length."""
    frame.expansions += 1
    if frame.expansions <= _MAX_EXPANSIONS:
        return operation(*operands)
    type, module = operands[0].type, frame.code.module
    symbol = f"{name}.{type.dtype.name}.{type.lanes}"
    if symbol not in module:
        with module.function(symbol, type, [type] * len(operands), attributes="noinline") as code:
            code.ret(operation(*code.parameters))
    return frame.code.call(symbol, type, *operands)


def _convert(frame: Frame, node: Node, x: NativeArray) -> NativeArray:
    type = node.outputs[0].type
    return _map(frame, type, lambda values: convert(values[0], type.dtype), [x])


def _bitcast(frame: Frame, node: Node, x: NativeArray) -> NativeArray:
    if isinstance(x, Registers):
        return x._replace(value=x.value.bitcast(node.attrs["dtype"]))
    return frame.retain(x._replace(dtype=node.attrs["dtype"]))


def _check(frame: Frame, node: Node, failed: NativeArray) -> None:
    error = node.attrs["error"]
    if isinstance(failed, Registers):
        frame.raise_if(failed.value, error)
    else:
        visit(
            frame,
            failed.dims,
            _CHECKED_LANES,
            lambda tile: frame.raise_if(tile.read(whole(failed)), error),
        )


def _checks(frame: Frame, node: Node, *failed: NativeArray) -> None:
    flags = [scalar(flag) for flag in failed]
    with frame.code.when(reduce(operator.or_, flags), unlikely=True):
        for flag, error in zip(flags, node.attrs["errors"], strict=True):
            frame.raise_if(flag, error)


LOWERINGS: dict[Primitive, Callable[..., NativeArray | None]] = {
    **{PRIMITIVES[name]: _elementwise for name in OPERATIONS},
    **dict.fromkeys(_ROUNDED, _elementwise),
    count_p: lambda frame, node, mask: Registers((), scalar(mask).as_bits().intrinsic("ctpop")),
    convert_p: _convert,
    bitcast_p: _bitcast,
    check_p: _check,
    checks_p: _checks,
    fits_int64_p: lambda frame, node, x: Registers((), truncated(scalar(x))[1]),
}
