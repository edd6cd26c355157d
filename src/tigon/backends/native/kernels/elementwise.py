"""Kernels whose result at each position depends on the operands at that position."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tigon.backends.native.arrays import Array, Registers, product
from tigon.backends.native.frame import Frame
from tigon.backends.native.host_calls import lower_host_call
from tigon.backends.native.kernels.lanewise import ON_COMPLEX, OPERATIONS, convert
from tigon.backends.native.llvm import Val
from tigon.backends.native.tiles import Tile, broadcast, broadcast_dims, pointwise, visit, whole
from tigon.backends.native.vecmath import FUNCTIONS
from tigon.core.primitive import PRIMITIVES, Primitive
from tigon.core.types import TensorType
from tigon.graph.ir import Node
from tigon.graph.stacks import bitcast_p
from tigon.ops import special  # noqa: F401  (registers the primitives that are looked up by name)
from tigon.ops.checks import check_p
from tigon.ops.conversion import convert_p

_MAX_EXPANSIONS = 12


def _map(
    frame: Frame, type: TensorType, operation: Callable[..., Val], inputs: Sequence[Array]
) -> Array:
    static = [x for x in inputs if all(isinstance(dim, int) for dim in x.dims)]
    same = len(static) == len(inputs) and all(product(x.dims) in (1, type.size) for x in static)
    if len(type.shape) > 1 and type.size and same:
        # One long loop wastes fewer lanes than a nest of short ones.
        flat: list[Any] = [x._replace(dims=(product(x.dims),)) for x in inputs]  # type: ignore[arg-type]
        return frame.settle(_map(frame, type.with_shape([type.size]), operation, flat), type)
    dims = broadcast_dims(frame, [x.dims for x in inputs])
    views = [broadcast(x, len(dims)) for x in inputs]

    def element(tile: Tile) -> Val:
        values = [tile.read(view) for view in views]
        lanes = max(value.lanes for value in values)
        return operation(*[value.splat(lanes) for value in values])

    return pointwise(frame, type, dims, element, [x.dtype for x in inputs])


def _elementwise(frame: Frame, node: Node, *inputs: Array) -> Array:
    if inputs[-1].dtype.kind == "c" and node.primitive.name not in ON_COMPLEX:
        return lower_host_call(frame, node, inputs)[0]
    name = node.primitive.name
    operation = partial(_long_operation, frame, name) if name in FUNCTIONS else OPERATIONS[name]
    return _map(frame, node.outputs[0].type, operation, inputs)


def _long_operation(frame: Frame, name: str, *operands: Val) -> Val:
    """Expand the first few in line, and call the rest: LLVM is quadratic in a function's length."""
    frame.expansions += 1
    if frame.expansions <= _MAX_EXPANSIONS:
        return OPERATIONS[name](*operands)
    type, module = operands[0].type, frame.code.module
    symbol = f"{name}.{type.dtype.name}.{type.lanes}"
    if symbol not in module:
        with module.function(symbol, type, [type] * len(operands), attributes="noinline") as code:
            code.ret(OPERATIONS[name](*code.parameters))
    return frame.code.call(symbol, type, *operands)


def _convert(frame: Frame, node: Node, x: Array) -> Array:
    type = node.outputs[0].type
    return _map(frame, type, lambda value: convert(value, type.dtype), [x])


def _bitcast(frame: Frame, node: Node, x: Array) -> Array:
    if isinstance(x, Registers):
        return x._replace(value=x.value.bitcast(node.attrs["dtype"]))
    return frame.retain(x._replace(dtype=node.attrs["dtype"]))


def _check(frame: Frame, node: Node, failed: Array) -> None:
    error = node.attrs["error"]
    if isinstance(failed, Registers):
        frame.raise_if(failed.value, error)
    else:
        visit(frame, failed.dims, 64, lambda tile: frame.raise_if(tile.read(whole(failed)), error))


LOWERINGS: dict[Primitive, Callable[..., Array | None]] = {
    **{PRIMITIVES[name]: _elementwise for name in OPERATIONS},
    convert_p: _convert,
    bitcast_p: _bitcast,
    check_p: _check,
}
