"""A built-in function, written in LLVM IR, that passes NumPy arrays to compiled code and back.

Through ctypes, the same costs ten times what a small function takes to run. One bridge serves all
functions, each of which describes its parameters and results in a table of words.

Compiled code gets one array of words: for each argument its address and open dimensions, then for
each result the address to store it at, or room for its address, allocation and dimensions.
"""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tigon.backends.native.emit.abi import INT, Context
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.toolchain.ir_builder import (
    BOOL,
    I64,
    WORD,
    Code,
    Module,
    Slot,
    Type,
    Val,
)
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType

_METH_FASTCALL = 0x80
_CONTIGUOUS_AND_ALIGNED = 0x101
_WRITABLE = 0x400
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # Positions in NumPy's table of C functions.
_HEAD = object.__basicsize__ // 8
_OBJECTS: dict[object, str] = {
    None: "python_none",
    NotImplemented: "python_not_implemented",
    np.ndarray: "array_type",
    Tensor: "tensor_type",
}


class _Array(enum.IntEnum):
    """The words of an ndarray, which NumPy 2 keeps as they are."""

    TYPE = _HEAD - 1
    DATA = _HEAD
    RANK = _HEAD + 1
    DIMS = _HEAD + 2
    DTYPE = _HEAD + 5
    FLAGS = _HEAD + 6


class _Table(enum.IntEnum):
    ENTRY = 0
    WORDS = 1
    PARAMETERS = 2
    RESULTS = 3
    VALUES = 4  # For each: its dtype, whether it is small, its rank, and its dimensions or -1.


class _Method(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("name", "function", "flags", "doc"))


def imports() -> dict[str, int]:
    """The addresses that the bridge needs. Its code holds none, so that it can be cached."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    table = get(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    functions = ctypes.cast(table, ctypes.POINTER(ctypes.c_int64))
    objects = {symbol: id(known) for known, symbol in _OBJECTS.items()}
    return {
        "new_array": functions[_NEW_FROM_DESCR],
        "set_base": functions[_SET_BASE_OBJECT],
    } | objects


class Bridge:
    """`call(context, args)` gives a tuple of arrays, or None if the compiled code fails.

    What Python raises within the call, in a signal handler or a host call, is raised from it.
    `args` is a tuple of arrays and tensors. The call gives NotImplemented, and runs nothing, unless
    each is contiguous and has the shape and the very dtype object of its parameter.
    """

    def __init__(
        self, bridge: int, entry: int, params: Sequence[TensorType], results: Sequence[TensorType]
    ) -> None:
        types = [*params, *results]
        self.dtypes = [np.dtype(type.dtype.str) for type in types]
        words = [entry, sum(2 + len(type.shape) for type in types), len(params), len(results)]
        for type, dtype in zip(types, self.dtypes, strict=True):
            words += [id(dtype), in_registers(type), len(type.shape)]
            words += [-1 if dim is None else dim for dim in type.shape]
        self._table = (ctypes.c_int64 * len(words))(*words)
        self._name = ctypes.create_string_buffer(b"compiled")
        self._method = _Method(ctypes.addressof(self._name), bridge, _METH_FASTCALL, 0)
        make = ctypes.PYFUNCTYPE(
            ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
        )
        # The function reads its method record until it dies, so it has to own that.
        owned = (ctypes.addressof(self._table), self._table, self._method, self._name)
        self.call: Callable[..., Any] = make(("PyCFunction_NewEx", ctypes.pythonapi))(
            ctypes.addressof(self._method), owned, None
        )


def _buffer_word() -> int:
    """Which word of a tensor points to its array."""
    tensor = wrap(np.zeros(0))
    words = (ctypes.c_int64 * (Tensor.__basicsize__ // 8)).from_address(id(tensor))
    return list(words).index(id(tensor._buffer))


def _object(code: Code, known: object) -> Val:
    code.module.declare(_OBJECTS[known], None, [])
    return code.address_of(_OBJECTS[known])


def _give(code: Code, singleton: object) -> None:
    code.call("Py_IncRef", None, _object(code, singleton))
    code.ret(_object(code, singleton))


@contextmanager
def _each(code: Code, count: Val, cursor: Slot) -> Iterator[tuple[Val, Val, Val, Val, Val]]:
    """Visit the next values in the table: position, dtype, smallness, rank and dimensions."""
    with code.count(0, count) as position:
        record = cursor.get()
        dtype, is_small, rank = (load(record, WORD, field) for field in range(3))
        yield position, dtype, is_small.ne(0), rank, record + 24
        cursor.set(record + 24 + 8 * rank)


def _append(words: Slot, word: Val) -> None:
    store(words.get(), word)
    words.set(words.get() + 8)


def _new_array(
    results: Val, position: Val, dtype: Val, rank: Val, dims: Val, data: int | Val
) -> Val:
    """Put an array in the tuple of results, or give 0. Without `data`, NumPy allocates it."""
    code = results.code
    code.call("Py_IncRef", None, dtype)
    flags = code.constant(0 if isinstance(data, int) else _CONTIGUOUS_AND_ALIGNED | _WRITABLE, INT)
    kind = _object(code, np.ndarray)
    array = code.call("new_array", WORD, kind, dtype, rank.to(INT.dtype), dims, 0, data, flags, 0)
    code.call("PyTuple_SetItem", INT, results, position, array)
    return array


def _give_up(results: Val) -> None:
    """Python holds the exception."""
    results.code.call("Py_DecRef", None, results)
    results.code.ret(0)


def _report_failure(context: Val, results: Val) -> None:
    """Raise what a signal handler raised, or else what a host call did; or else give None."""
    code = context.code
    code.call("Py_DecRef", None, results)
    raised = [load(context, WORD, Context.RAISED + n) for n in range(3)]
    for n in range(3):
        store(context, 0, Context.RAISED + n)
    with code.when(code.call("PyErr_Occurred", WORD).ne(0)):
        for part in raised:
            code.call("Py_DecRef", None, part)
        code.ret(0)
    with code.when(raised[0].ne(0)):
        code.call("PyErr_Restore", None, *raised)
        code.ret(0)
    _give(code, None)


def _adopt_blocks(results: Val, count: Val, cursor: Slot, words: Slot) -> None:
    """Make arrays of the large results. If Python runs out of memory, each is still freed."""
    code = results.code
    is_well = code.slot(code.constant(True, Type(BOOL)))
    with _each(code, count, cursor) as (position, dtype, is_small, rank, _):
        reply = words.get()
        with code.when(~is_small):
            allocation, owner = load(reply, WORD, 1), code.slot(code.word(0))
            with code.when(is_well.get()):
                array = _new_array(results, position, dtype, rank, reply + 16, load(reply))
                with code.when(array.ne(0)):
                    destructor = code.address_of("free_capsule")
                    owner.set(code.call("PyCapsule_New", WORD, allocation, 0, destructor))
                    with code.when(owner.get().ne(0)):
                        code.call("set_base", INT, array, owner.get())
            with code.when(owner.get().eq(0), rarely=True):
                is_well.set(False)
                code.call("recycle", None, allocation)
        words.set(reply + 8 * is_small.select(1, 2 + rank))
    with code.when(~is_well.get(), rarely=True):
        _give_up(results)


def _pass_arguments(code: Code, arrays: Val, count: Val, cursor: Slot, words: Slot) -> None:
    def decline_if(mismatch: Val) -> None:
        with code.when(mismatch, rarely=True):
            _give(code, NotImplemented)

    with _each(code, count, cursor) as (position, dtype, _, rank, dims):
        given = code.call("PyTuple_GetItem", WORD, arrays, position)
        is_tensor = load(given, WORD, _Array.TYPE).eq(_object(code, Tensor))
        array = is_tensor.select(load(given, WORD, _buffer_word(), is_tensor), given)
        decline_if(load(array, WORD, _Array.TYPE).ne(_object(code, np.ndarray)))
        flags = load(array + 8 * _Array.FLAGS, INT) & _CONTIGUOUS_AND_ALIGNED
        decline_if(flags.ne(_CONTIGUOUS_AND_ALIGNED) | load(array, WORD, _Array.DTYPE).ne(dtype))
        decline_if(load(array + 8 * _Array.RANK, INT).to(I64).ne(rank))
        _append(words, load(array, WORD, _Array.DATA))
        with code.count(0, rank) as axis:
            wanted, size = load(dims, WORD, axis), load(load(array, WORD, _Array.DIMS), WORD, axis)
            decline_if((wanted >= 0) & wanted.ne(size))
            with code.when(wanted < 0):
                _append(words, size)


def define(module: Module) -> None:
    with module.function("free_capsule", None, [WORD]) as code:
        code.call("recycle", None, code.call("PyCapsule_GetPointer", WORD, code.parameters[0], 0))
        code.ret()

    with module.function("tigon_bridge", WORD, [WORD] * 3, exported=True) as code:
        owned, args, _ = code.parameters
        arrays = load(args, WORD, 1)
        table = code.call("PyLong_AsLongLong", WORD, code.call("PyTuple_GetItem", WORD, owned, 0))
        entry, size, parameters, count = (
            load(table, WORD, field) for field in range(_Table.VALUES)
        )
        with code.when(code.call("PyTuple_Size", WORD, arrays).ne(parameters), rarely=True):
            _give(code, NotImplemented)
        room = code.emit(WORD, f"alloca i64, {size + 1}")
        data = code.emit(WORD, f"ptrtoint ptr {room.ref} to i64")
        cursor, words = code.slot(table + 8 * _Table.VALUES), code.slot(data)
        _pass_arguments(code, arrays, parameters, cursor, words)
        first_record, first_word = cursor.get(), words.get()
        results = code.call("PyTuple_New", WORD, count)
        with code.when(results.eq(0), rarely=True):
            code.ret(0)
        with _each(code, count, cursor) as (position, dtype, is_small, rank, dims):
            with code.when(is_small):
                array = _new_array(results, position, dtype, rank, dims, 0)
                with code.when(array.eq(0), rarely=True):
                    _give_up(results)
                store(words.get(), load(array, WORD, _Array.DATA))
            words.set(words.get() + 8 * is_small.select(1, 2 + rank))
        context = code.call("PyLong_AsLongLong", WORD, load(args))
        with code.when(code.call("tigon_enter", WORD, context, entry, data).ne(0), rarely=True):
            _report_failure(context, results)
        cursor.set(first_record)
        words.set(first_word)
        _adopt_blocks(results, count, cursor, words)
        code.ret(results)
