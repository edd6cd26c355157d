"""A built-in function, written in LLVM IR, that passes NumPy arrays to compiled code and back.

Through ctypes, the same costs ten times what a small function takes to run. One bridge serves all
functions, each of which describes its parameters and results in a table. From that and the
arguments, the bridge fills in the record that an entry point takes.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import in_registers
from tigon.backends.native.emit.records import RecordField
from tigon.backends.native.runtime.blocks import FREE
from tigon.backends.native.runtime.python.embedding import RAISED_FIELDS, run_without_the_gil
from tigon.backends.native.runtime.python.numpy_code import api_function
from tigon.backends.native.toolchain.ir_builder import (
    BOOL,
    I32,
    I64,
    INT,
    PTR,
    WORD,
    WORD_BYTES,
    Code,
    Local,
    Module,
    Prototype,
    Type,
    Val,
)
from tigon.core.tensor import Tensor, wrap
from tigon.core.types import TensorType

_METH_FASTCALL = 0x80
_CONTIGUOUS_AND_ALIGNED = 0x101
_WRITABLE = 0x400
_NEW_FROM_DESCR, _SET_BASE_OBJECT = 94, 282  # Positions in NumPy's table of C functions.
_HEAD = object.__basicsize__ // WORD_BYTES
BRIDGE = Prototype("tigon_bridge", PTR, (PTR, PTR, WORD))
_OBJECTS: dict[object, str] = {
    None: "python_none",
    NotImplemented: "python_not_implemented",
    np.ndarray: "array_type",
    Tensor: "tensor_type",
}


class _NdArray:
    """The fields of an ndarray, which NumPy 2 keeps as they are."""

    TYPE = RecordField(_HEAD - 1, PTR)  # As in any object.
    DATA = RecordField(_HEAD, PTR)
    RANK = RecordField(_HEAD + 1, INT)
    DIMS = RecordField(_HEAD + 2, PTR)
    DTYPE = RecordField(_HEAD + 5, PTR)
    FLAGS = RecordField(_HEAD + 6, INT)


class _Table:
    """What the bridge knows of one compiled function."""

    ENTRY = RecordField(0, PTR)
    RECORD_FIELDS = RecordField(1)  # At most.
    PARAMETERS = RecordField(2)
    RESULTS = RecordField(3)
    ROWS = RecordField(4)  # One for each parameter, then one for each result.


class _Row:
    DTYPE = RecordField(0, PTR)
    IN_REGISTERS = RecordField(1)
    RANK = RecordField(2)
    DIMS = RecordField(3)  # One for each axis: its size, or -1 if that is open.


class _Result:
    """Where an entry point leaves a result. One that lives in registers has only the first."""

    DATA = RecordField(0, PTR)
    ALLOCATION = RecordField(1, PTR)
    DIMS = RecordField(2)


class _Described(NamedTuple):
    """A parameter or a result, as its row describes it."""

    position: Val
    dtype: Val
    in_registers: Val
    rank: Val
    dims: Val

    @property
    def result_fields(self) -> Val:
        return self.in_registers.select(1, _Result.DIMS + self.rank)


class _Method(ctypes.Structure):
    """CPython's `PyMethodDef`."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("name", "function", "flags", "doc"))


def imports() -> dict[str, int]:
    """The addresses that the bridge needs. Its code holds none, so that it can be cached."""
    objects = {symbol: id(known) for known, symbol in _OBJECTS.items()}
    return {
        "new_array": api_function(_NEW_FROM_DESCR),
        "set_base": api_function(_SET_BASE_OBJECT),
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
        fields = sum(_Result.DIMS + len(type.shape) for type in types)
        words = [entry, fields, len(params), len(results)]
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
    words = (ctypes.c_int64 * (Tensor.__basicsize__ // WORD_BYTES)).from_address(id(tensor))
    return list(words).index(id(tensor._buffer))


def _object(code: Code, known: object) -> Val:
    return code.imported(_OBJECTS[known])


def _return(code: Code, singleton: object) -> None:
    code.call("Py_IncRef", None, _object(code, singleton))
    code.ret(_object(code, singleton))


def _return_exception(results: Val) -> None:
    """Drop the tuple of results, and raise the exception that Python holds."""
    results.code.call("Py_DecRef", None, results)
    results.code.ret(results.code.null)


def _advance(cursor: Local, fields: int | Val) -> None:
    cursor.set(cursor.get().offset(fields, I64))


def _append(record: Local, value: Val) -> None:
    store(record.get(), value)
    _advance(record, 1)


@contextmanager
def _each_row(rows: Local, count: Val) -> Iterator[_Described]:
    """Repeat the block for the next `count` rows of the table."""
    with rows.code.for_range(0, count) as position:
        row = rows.get()
        dtype, in_registers, rank = (f.get(row) for f in (_Row.DTYPE, _Row.IN_REGISTERS, _Row.RANK))
        yield _Described(position, dtype, in_registers.ne(0), rank, _Row.DIMS.address(row))
        _advance(rows, _Row.DIMS + rank)


def _new_array(results: Val, result: _Described, dims: Val, data: Val) -> Val:
    """Put an array in the tuple of results, or give null. If `data` is null, NumPy allocates it."""
    code = results.code
    code.call("Py_IncRef", None, result.dtype)
    flags = code.constant(0 if data.is_null else _CONTIGUOUS_AND_ALIGNED | _WRITABLE, INT)
    kind, rank, strides = _object(code, np.ndarray), result.rank.to(I32), code.null
    array = code.call(
        "new_array", PTR, kind, result.dtype, rank, dims, strides, data, flags, code.null
    )
    code.call("PyTuple_SetItem", INT, results, result.position, array)
    return array


def _pass_arguments(arrays: Val, count: Val, rows: Local, record: Local) -> None:
    """Check each argument against its row, and append its address and its open dimensions."""
    code = arrays.code

    def decline_if(mismatch: Val) -> None:
        with code.when(mismatch, unlikely=True):
            _return(code, NotImplemented)

    with _each_row(rows, count) as parameter:
        given = code.call("PyTuple_GetItem", PTR, arrays, parameter.position)
        is_tensor = _NdArray.TYPE.get(given).eq(_object(code, Tensor))
        array = is_tensor.select(load(given, PTR, _buffer_word(), is_tensor), given)
        decline_if(_NdArray.TYPE.get(array).ne(_object(code, np.ndarray)))
        flags = _NdArray.FLAGS.get(array) & _CONTIGUOUS_AND_ALIGNED
        dtype = _NdArray.DTYPE.get(array)
        decline_if(flags.ne(_CONTIGUOUS_AND_ALIGNED) | dtype.ne(parameter.dtype))
        decline_if(_NdArray.RANK.get(array).to(I64).ne(parameter.rank))
        _append(record, _NdArray.DATA.get(array))
        with code.for_range(0, parameter.rank) as axis:
            wanted = load(parameter.dims, WORD, axis)
            size = load(_NdArray.DIMS.get(array), WORD, axis)
            decline_if((wanted >= 0) & wanted.ne(size))
            with code.when(wanted < 0):
                _append(record, size)


def _allocate_small_results(results: Val, count: Val, rows: Local, record: Local) -> None:
    """Make an array for each result that lives in registers, for the entry point to store to."""
    code = results.code
    with _each_row(rows, count) as result:
        with code.when(result.in_registers):
            array = _new_array(results, result, result.dims, code.null)
            with code.when(array.eq(0), unlikely=True):
                _return_exception(results)
            _Result.DATA.set(record.get(), _NdArray.DATA.get(array))
        _advance(record, result.result_fields)


def _adopt_large_results(results: Val, count: Val, rows: Local, record: Local) -> None:
    """Make arrays that own the results in memory. If Python runs out of it, each is still freed."""
    code = results.code
    has_failed = code.local(code.constant(False, Type(BOOL)))
    with _each_row(rows, count) as result:
        reply = record.get()
        with code.when(~result.in_registers):
            allocation, owner = _Result.ALLOCATION.get(reply), code.local(code.null)
            with code.when(~has_failed.get()):
                dims, data = _Result.DIMS.address(reply), _Result.DATA.get(reply)
                array = _new_array(results, result, dims, data)
                with code.when(array.ne(0)):
                    destructor = code.address_of("free_capsule")
                    owner.set(code.call("PyCapsule_New", PTR, allocation, code.null, destructor))
                    with code.when(owner.get().ne(0)):
                        code.call("set_base", INT, array, owner.get())
            with code.when(owner.get().eq(0), unlikely=True):
                has_failed.set(True)
                FREE(code, allocation)
        _advance(record, result.result_fields)
    with code.when(has_failed.get(), unlikely=True):
        _return_exception(results)


def _return_failure(context: Val, results: Val) -> None:
    """Raise what a signal handler raised, or else what a host call did; or else give None."""
    code = context.code
    code.call("Py_DecRef", None, results)
    raised = [field.get(context) for field in RAISED_FIELDS]
    for field in RAISED_FIELDS:
        field.set(context, code.null)
    with code.when(code.call("PyErr_Occurred", PTR).ne(0)):
        for part in raised:
            code.call("Py_DecRef", None, part)
        code.ret(code.null)
    with code.when(raised[0].ne(0)):
        code.call("PyErr_Restore", None, *raised)
        code.ret(code.null)
    _return(code, None)


def define(module: Module) -> None:
    """The built-in function. Its `self` is the tuple that a `Bridge` makes."""
    with module.function("free_capsule", None, [PTR]) as code:
        FREE(code, code.call("PyCapsule_GetPointer", PTR, code.parameters[0], code.null))
        code.ret()

    with BRIDGE.define(module) as code:
        owned, args, _ = code.parameters
        arrays = load(args, PTR, 1)
        table = code.call("PyLong_AsVoidPtr", PTR, code.call("PyTuple_GetItem", PTR, owned, 0))
        parameters, count = _Table.PARAMETERS.get(table), _Table.RESULTS.get(table)
        with code.when(code.call("PyTuple_Size", WORD, arrays).ne(parameters), unlikely=True):
            _return(code, NotImplemented)
        start = code.emit(PTR, f"alloca i64, {_Table.RECORD_FIELDS.get(table) + 1}")
        rows, record = code.local(_Table.ROWS.address(table)), code.local(start)
        _pass_arguments(arrays, parameters, rows, record)

        result_rows, result_fields = rows.get(), record.get()
        results = code.call("PyTuple_New", PTR, count)
        with code.when(results.eq(0), unlikely=True):
            code.ret(code.null)
        _allocate_small_results(results, count, rows, record)

        context = code.call("PyLong_AsVoidPtr", PTR, load(args, PTR))
        error = run_without_the_gil(context, _Table.ENTRY.get(table), start)
        with code.when(error.ne(0), unlikely=True):
            _return_failure(context, results)

        rows.set(result_rows)
        record.set(result_fields)
        _adopt_large_results(results, count, rows, record)
        code.ret(results)
