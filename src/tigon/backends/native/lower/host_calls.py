"""Lowers a primitive that has no native kernel to a call of its NumPy kernel."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.abi import FUEL, data_of
from tigon.backends.native.emit.arrays import Memory, NativeArray
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.emit.records import RecordCursor, new_record
from tigon.backends.native.emit.timers import HOST_CALL
from tigon.backends.native.runtime.python.host_calls import (
    CALL_HOST,
    SERVER,
    Reply,
    reply_position,
)
from tigon.backends.native.toolchain.ir_builder import I64, Val
from tigon.graph.ir import Node

_CALLS_BETWEEN_POLLS = 4  # A poll costs far less than Python does, and a kernel may be slow.


def lower_host_call(frame: Frame, node: Node, inputs: Sequence[NativeArray]) -> list[NativeArray]:
    """Fill in a `Request`, have Python serve it, and take over the blocks that it replies with."""
    code, nodes, count = frame.code, frame.unit.host_nodes, len(node.outputs)
    nodes.append(node)
    fields: list[int | Val] = [frame.context, code.imported(SERVER), len(nodes) - 1, count]
    fields += [code.null, 0] * count
    fields += [field for x in inputs for field in (frame.address(x), *x.dims)]
    types = [output.type for output in node.outputs]
    request = new_record(code, fields, spare_fields=sum(len(type.shape) for type in types))
    with frame.marked(HOST_CALL):
        CALL_HOST(code, frame.context, request)
    result_dims, results = RecordCursor(request, len(fields)), []
    for number, type in enumerate(types):
        block = Reply.DATA.get(request.offset(reply_position(number), I64))
        dims = result_dims.read_dims(type.shape)
        results.append(frame.coerce(Memory(dims, type.dtype, data_of(block), block), type))
    frame.spend_fuel(FUEL // _CALLS_BETWEEN_POLLS)
    return results
