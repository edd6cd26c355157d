"""Calls from compiled code back into Python, for a primitive that has no native kernel.

A request is an array of words: the outcome, the number of the node, then the address and the
dimensions of each input, and room for those of each result.
"""

from __future__ import annotations

import ctypes
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tigon.backends.native import runtime
from tigon.backends.native.access import load, store
from tigon.backends.native.arrays import Array, product
from tigon.backends.native.frame import Frame
from tigon.backends.native.libc import libc
from tigon.backends.native.llvm import WORD
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Node

_DONE, _LOST = 0, -1  # Any other outcome is the key of an exception.
_CALLS_BETWEEN_POLLS = 4  # A poll costs far less than Python does, and a kernel may be slow.


def lower_host_call(frame: Frame, node: Node, inputs: Sequence[Array]) -> list[Array]:
    code, nodes = frame.code, frame.program.host_nodes
    nodes.append(node)
    words = [_LOST, len(nodes) - 1, *[w for x in inputs for w in (frame.address(x), *x.dims)]]
    request = code.scratch(8 * (len(words) + sum(1 + len(y.type.shape) for y in node.outputs)))
    for position, word in enumerate(words):
        store(request, word, position)
    code.module.declare("tigon_host", None, [WORD])
    code.call("tigon_at_home", None, frame.context, code.address_of("tigon_host"), request)
    outcome = load(request)
    with code.when(outcome.ne(_DONE), rarely=True):
        runtime.fail(frame.context, runtime.Failure.HOST, [outcome])
    replies = (load(request, WORD, position) for position in itertools.count(len(words)))
    results = []
    for output in node.outputs:
        data, shape = next(replies), output.type.shape
        dims = [word if n is None else n for n, word in zip(shape, replies, strict=False)]
        result = frame.workspace(output.type, dims)
        frame.copy(result.data, data, product(dims), result.dtype)
        code.call("free", None, data)
        results.append(frame.settle(result, output.type))
    frame.spend(runtime.FUEL // _CALLS_BETWEEN_POLLS)
    return results


class Host:
    """The Python side. Any thread may call it."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._nodes = nodes
        self._errors: dict[int, BaseException] = {}
        self._keys = itertools.count(1)
        self._callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))(self._serve)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def error(self, outcome: int) -> BaseException:
        # ctypes drops a KeyboardInterrupt that arrives just outside the `try` below.
        return KeyboardInterrupt() if outcome == _LOST else self._errors.pop(outcome)

    def _serve(self, request: ctypes._Pointer[ctypes.c_int64]) -> None:
        node = self._nodes[request[1]]
        try:
            _run(node, request)
            request[0] = _DONE
        except BaseException as error:
            key = next(self._keys)
            self._errors[key], request[0] = located(error, node.location), key


def _run(node: Node, request: ctypes._Pointer[ctypes.c_int64]) -> None:
    positions, inputs = itertools.count(2), []
    for value in node.inputs:
        address, dtype = request[next(positions)], value.type.dtype
        shape = [request[next(positions)] for _ in value.type.shape]
        array = np.empty(shape, dtype)  # A copy, since the kernel might keep it.
        ctypes.memmove(array.ctypes.data, address, math.prod(shape) * dtype.itemsize)
        inputs.append(array)
    with np.errstate(all="ignore"):
        results = node.compute(inputs)
    for result, output in zip(results, node.outputs, strict=True):
        if not output.type.admits(got := TensorType(result.dtype, result.shape)):
            raise TypeError(
                f"{node.primitive} gave {got}, where compiled code expects {output.type}"
            )
        contiguous = np.asarray(result, order="C")
        if not (data := libc.malloc(max(1, contiguous.nbytes))):
            raise MemoryError
        ctypes.memmove(data, contiguous.ctypes.data, contiguous.nbytes)
        for word in (data, *contiguous.shape):
            request[next(positions)] = word
