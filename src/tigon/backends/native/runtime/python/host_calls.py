"""Calls from compiled code back into Python, for a primitive that has no native kernel.

Any thread of a call may make one. What Python raises is kept in the context of the thread that
called the compiled code, until the bridge raises it there.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from tigon.backends.native.emit.abi import (
    ALLOCATE,
    TASK_PARAMETERS,
    Context,
    Failure,
    data_of,
)
from tigon.backends.native.emit.access import load
from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.runtime.contexts import STACK_SWITCHED_PARAMETERS, call_on_thread_stack
from tigon.backends.native.runtime.errors import fail_if_set, try_task
from tigon.backends.native.runtime.python.embedding import (
    RAISED_FIELDS,
    PythonState,
    holding_the_gil,
)
from tigon.backends.native.toolchain.ir_builder import (
    I64,
    PTR,
    WORD_BYTES,
    Module,
    Prototype,
    Val,
)
from tigon.core import dtypes, subnormals
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Node

_Words = ctypes.c_int64 * (1 << 32)  # More than any request has.


CALL_HOST = Prototype("tigon_call_host", None, (PTR, PTR))
"""`(context, request)`."""

SERVER = "tigon_host"
"""The symbol of a Python callable: `serve`, bound to the nodes of one compiled function."""


class Request:
    """The record that compiled code and `serve` exchange.

    After the replies come the address and dimensions of each input, then the dimensions of each
    result.
    """

    CONTEXT = RecordField(0, PTR)
    SERVER = RecordField(1, PTR)
    NODE = RecordField(2)
    RESULTS = RecordField(3)
    REPLIES = RecordField(4)


class Reply:
    """One result. `serve` gives the address of its array, which the runtime copies to a block."""

    DATA = RecordField(0, PTR)
    BYTES = RecordField(1)
    SIZE = 2


def reply_position(number: Any) -> Any:
    """Where in a request the reply with this number, an int or a `Val`, begins."""
    return Reply.SIZE * number + Request.REPLIES


def serve(nodes: Sequence[Node], address: int) -> object:
    """The Python side. What it gives keeps the results alive until they have been copied."""
    request = _Words.from_address(address)
    node = nodes[request[Request.NODE]]
    try:
        return subnormals.keeping(_run, node, request)
    except BaseException as error:
        raise located(error, node.location) from None


def _run(node: Node, request: ctypes.Array[ctypes.c_int64]) -> list[dtypes.Array]:
    """Read the inputs from a request, run the node's NumPy kernel, and write the replies."""
    positions, inputs = itertools.count(reply_position(len(node.outputs))), []
    for value in node.inputs:
        address = request[next(positions)]
        shape = tuple(request[next(positions)] for _ in value.type.shape)
        inputs.append(_copied(address, shape, value.type.dtype))  # The kernel might keep it.
    with np.errstate(all="ignore"):
        results = [np.asarray(result, order="C") for result in node.compute(inputs)]
    for number, (result, output) in enumerate(zip(results, node.outputs, strict=True)):
        if not output.type.admits(got := TensorType(result.dtype, result.shape)):
            raise TypeError(
                f"{node.primitive} gave {got}, where compiled code expects {output.type}"
            )
        reply = reply_position(number)
        request[reply + Reply.DATA] = result.ctypes.data
        request[reply + Reply.BYTES] = result.nbytes
        for size in result.shape:
            request[next(positions)] = size
    return results


def _copied(address: int, shape: tuple[int, ...], dtype: dtypes.DType) -> dtypes.Array:
    """Not by `ctypes.memmove`, which would turn a MemoryError into an error of its own."""
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {"version": 3, "data": (address, True), "shape": shape, "typestr": dtype.str}
    return np.array(SimpleNamespace(__array_interface__=interface))


def define(module: Module) -> None:
    """The runtime's side. With a ctypes callback, an error just outside a `try` would be lost."""
    with module.function("copy_replies", None, TASK_PARAMETERS) as code:
        context, request, _ = code.parameters
        with code.for_range(0, Request.RESULTS.get(request)) as number:
            reply = request.offset(reply_position(number), I64)
            size = Reply.BYTES.get(reply)
            block = ALLOCATE(code, context, size)
            code.call("memcpy", PTR, data_of(block), Reply.DATA.get(reply), size)
            Reply.DATA.set(reply, block)
        code.ret()

    with module.function("call_python", None, STACK_SWITCHED_PARAMETERS) as code:
        request = code.parameters[0]
        context, server = Request.CONTEXT.get(request), Request.SERVER.get(request)
        with holding_the_gil(context):
            address, results = code.call("PyLong_FromVoidPtr", PTR, request), code.local(code.null)
            with code.when(address.ne(0)):
                results.set(code.call("PyObject_CallOneArg", PTR, server, address))
                code.call("Py_DecRef", None, address)

            def succeeded() -> None:
                try_task(context, "copy_replies", request)
                code.call("Py_DecRef", None, results.get())

            code.switch(results.get().eq(0), [succeeded, lambda: _keep_exception(context)])
        code.ret()

    with CALL_HOST.define(module) as code:
        context, request = code.parameters
        call_on_thread_stack(context, "call_python", request)
        fail_if_set(context)
        code.ret()


def _keep_exception(context: Val) -> None:
    """Move Python's exception to the caller's context.

    If several threads raise, the first one's stays. The caller's own replaces it, though, since
    that may be from Ctrl-C.
    """
    code, caller = context.code, Context.CALLER.get(context)
    Context.ERROR.set(context, Failure.HOST)
    fetched = [code.scratch(WORD_BYTES) for _ in RAISED_FIELDS]
    code.call("PyErr_Fetch", None, *fetched)
    replaces = PythonState.RAISED_TYPE.get(caller).eq(0) | caller.eq(context)
    dropped = []
    for address, field in zip(fetched, RAISED_FIELDS, strict=True):
        new, old = load(address, PTR), field.get(caller)
        field.set(caller, replaces.select(new, old))
        dropped.append(replaces.select(old, new))
    for part in dropped:  # Only now, since this may let another thread run.
        code.call("Py_DecRef", None, part)
