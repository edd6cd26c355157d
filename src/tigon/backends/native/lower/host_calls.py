"""Lowers a primitive that has no native kernel to a call of its NumPy kernel."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from tigon.backends.native.emit.abi import HEADER_BYTES
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import Array, Memory
from tigon.backends.native.emit.frame import Frame
from tigon.backends.native.runtime.core import FUEL
from tigon.backends.native.runtime.python.host_calls import Request
from tigon.backends.native.toolchain.ir_builder import WORD, Val
from tigon.graph.ir import Node

_CALLS_BETWEEN_POLLS = 4  # A poll costs far less than Python does, and a kernel may be slow.


def lower_host_call(frame: Frame, node: Node, inputs: Sequence[Array]) -> list[Array]:
    code, nodes, count = frame.code, frame.program.host_nodes, len(node.outputs)
    nodes.append(node)
    code.module.declare("tigon_host", None, [])
    words: list[int | Val] = [frame.context, code.address_of("tigon_host"), len(nodes) - 1, count]
    words += [0, 0] * count
    words += [word for x in inputs for word in (frame.address(x), *x.dims)]
    request = code.scratch(8 * (len(words) + sum(len(y.type.shape) for y in node.outputs)))
    for position, word in enumerate(words):
        store(request, word, position)
    code.call("tigon_call_host", None, frame.context, request)
    sizes = (load(request, WORD, position) for position in itertools.count(len(words)))
    results = []
    for number, type in enumerate(output.type for output in node.outputs):
        block = load(request, WORD, Request.REPLIES + 2 * number)
        dims = tuple(word if n is None else n for n, word in zip(type.shape, sizes, strict=False))
        results.append(frame.settle(Memory(dims, type.dtype, block + HEADER_BYTES, block), type))
    frame.spend(FUEL // _CALLS_BETWEEN_POLLS)
    return results
