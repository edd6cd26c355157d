"""Calls from compiled code back into Python, for a primitive that has no native kernel.

Any thread of a call may make one. What Python raises is kept in the context of the thread that
called the compiled code, until the bridge raises it there.
"""

from __future__ import annotations

import ctypes
import enum
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from tigon.backends.native.emit.abi import HEADER_BYTES, INT, Context, Failure, fail
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.toolchain.ir_builder import WORD, Module, Val
from tigon.core import dtypes
from tigon.core.errors import located
from tigon.core.types import TensorType
from tigon.graph.ir import Node

_Words = ctypes.c_int64 * (1 << 32)  # More than any request has.


class Request(enum.IntEnum):
    """The words that compiled code and `serve` exchange."""

    CONTEXT = 0
    SERVER = 1
    NODE = 2
    RESULTS = 3
    REPLIES = 4
    """For each result, its address and its size in bytes; the runtime turns the first to a block.

    The address and the dimensions of each input follow, then the dimensions of each result.
    """


def serve(nodes: Sequence[Node], address: int) -> object:
    """The Python side. What it gives keeps the results alive until they have been copied."""
    request = _Words.from_address(address)
    node = nodes[request[Request.NODE]]
    try:
        return _run(node, request)
    except BaseException as error:
        raise located(error, node.location) from None


def _run(node: Node, request: ctypes.Array[ctypes.c_int64]) -> list[dtypes.Array]:
    positions, inputs = itertools.count(Request.REPLIES + 2 * len(node.outputs)), []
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
        reply = Request.REPLIES + 2 * number
        request[reply], request[reply + 1] = result.ctypes.data, result.nbytes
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
    with module.function("copy_replies", None, [WORD] * 3) as code:
        context, request, _ = code.parameters
        with code.count(0, load(request, WORD, Request.RESULTS)) as number:
            reply = request + 8 * (2 * number + Request.REPLIES)
            size = load(reply, WORD, 1)
            block = code.call("tigon_allocate", WORD, context, size)
            code.call("memcpy", WORD, block + HEADER_BYTES, load(reply), size)
            store(reply, block)
        code.ret()

    with module.function("call_python", None, [WORD] * 4) as code:
        request = code.parameters[0]
        context, server = (load(request, WORD, n) for n in (Request.CONTEXT, Request.SERVER))
        with _holding_the_gil(context):
            address, kept = code.call("PyLong_FromLongLong", WORD, request), code.slot(code.word(0))
            with code.when(address.ne(0)):
                kept.set(code.call("PyObject_CallOneArg", WORD, server, address))
                code.call("Py_DecRef", None, address)

            def succeeded() -> None:
                code.call("guard", None, context, code.address_of("copy_replies"), request, 0)
                code.call("Py_DecRef", None, kept.get())

            code.switch(kept.get().eq(0), [succeeded, lambda: _keep_exception(context)])
        code.ret()

    with module.function("tigon_call_host", None, [WORD] * 2, exported=True) as code:
        context, request = code.parameters
        code.call("at_home", None, context, code.address_of("call_python"), request)
        with code.when((error := load(context, WORD, Context.ERROR)).ne(0)):
            fail(context, error)
        code.ret()


@contextmanager
def _holding_the_gil(context: Val) -> Iterator[None]:
    code, thread = context.code, load(context, WORD, Context.PYTHON_THREAD)

    def as_a_worker() -> None:
        # A daemon thread's call may outlast the interpreter.
        with code.loop() as go_on_if:
            go_on_if(code.call("Py_IsInitialized", INT).eq(0))
            code.call("pause", INT)
        state.set(code.call("PyGILState_Ensure", INT))

    def as_the_caller() -> None:
        code.call("PyEval_RestoreThread", None, thread)

    state = code.slot(code.constant(0, INT))
    code.switch(thread.ne(0), [as_a_worker, as_the_caller])
    yield
    with code.when(thread.eq(0)):
        code.call("PyGILState_Release", None, state.get())
    with code.when(thread.ne(0)):
        code.call("PyEval_SaveThread", WORD)


def _keep_exception(context: Val) -> None:
    """The first one stays, unless the caller has its own, which may be from Ctrl-C."""
    code, caller = context.code, load(context, WORD, Context.CALLER)
    store(context, Failure.HOST, Context.ERROR)
    fetched, kept = code.scratch(24), caller + 8 * Context.RAISED
    code.call("PyErr_Fetch", None, fetched, fetched + 8, fetched + 16)
    is_kept = load(kept).eq(0) | caller.eq(context)
    parts = [(load(fetched, WORD, n), load(kept, WORD, n)) for n in range(3)]
    for n, (new, old) in enumerate(parts):
        store(kept, is_kept.select(new, old), n)
    for new, old in parts:  # Only now, since this may let another thread run.
        code.call("Py_DecRef", None, is_kept.select(old, new))
