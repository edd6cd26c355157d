"""The services that code inside one LLVM function has: memory, errors and polling."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tigon.backends.native.emit import timers
from tigon.backends.native.emit.abi import (
    ADD_REFERENCES,
    ALLOCATE,
    POLL,
    BlockHeader,
    Context,
    Failure,
    UndoLog,
    data_of,
    fail,
)
from tigon.backends.native.emit.access import load, store
from tigon.backends.native.emit.arrays import (
    Memory,
    NativeArray,
    Registers,
    Size,
    in_registers,
    known_equal,
    product,
    times,
)
from tigon.backends.native.emit.constants import Constants
from tigon.backends.native.toolchain.ir_builder import (
    F64,
    INT,
    PTR,
    WORD,
    Code,
    DType,
    Module,
    Type,
    Val,
)
from tigon.core.errors import Location
from tigon.core.types import TensorType
from tigon.graph.ir import Function, Node

_MAX_BYTES = 2.0**47  # More than any address space, and far from overflow.


class ErrorSite(NamedTuple):
    """A place that may raise. With details, the error's message is a template for them."""

    error: BaseException
    has_details: bool
    location: Location | None


@dataclass
class CompilationUnit:
    """One module that is being generated, and what Python will need in order to run it."""

    module: Module
    sites: list[ErrorSite] = field(default_factory=list)
    constants: Constants = field(default_factory=Constants)
    host_nodes: list[Node] = field(default_factory=list)
    names: dict[Function, str] = field(default_factory=dict)
    kernels: dict[Hashable, str] = field(default_factory=dict)
    lent: list[TensorType] = field(default_factory=list)
    """The types of the parameters that may be updated in the caller's memory."""
    sections: dict[timers.Section, int] | None = None
    """The number of each, if the code is for `profile`."""


def is_unshared(context: Val, block: Val, or_lent: bool = False) -> Val:
    """Whether a block has one reference. For null it reads the context, to spare a branch."""
    references = BlockHeader.REFERENCES.get(block.ne(0).select(block, context))
    return block.ne(0) & (references & ~UndoLog.MARK if or_lent else references).eq(1)


class Frame:
    """An LLVM function that is being emitted. Its first parameter is the thread's context."""

    def __init__(self, unit: CompilationUnit, code: Code) -> None:
        self.unit, self.code, self.context = unit, code, code.parameters[0]
        self.target = code.target
        self.location: Location | None = None
        self.will_finish = False
        """Whether it may overwrite a lent array from here on, as `finishing.py` explains."""
        self.is_shared = False
        """Whether it runs trips of a loop that threads share, so that its own loops need not be."""
        self.expansions = 0
        """How many elementary functions have been asked for in this function."""

    def raise_(self, error: BaseException, *details: Size) -> None:
        """End the call with this error. Up to two details fill the `{}` in its message."""
        self.unit.sites.append(ErrorSite(error, bool(details), self.location))
        fail(self.context, Failure.FIRST_SITE + len(self.unit.sites) - 1, details)

    def raise_if(self, failed: Val, error: BaseException, *details: Size) -> None:
        with self.code.when(failed.any(), unlikely=True):
            self.raise_(error, *details)

    def same_size(self, a: Size, b: Size, message: str) -> Size:
        """Check that two sizes are equal, and give the one that is better known."""
        if not known_equal(a, b):
            self.raise_if(self.code.word(a).ne(b), ValueError(message), a, b)
        return b if isinstance(b, int) else a

    def spend_fuel(self, work: Size) -> None:
        """Count work done. Now and then, see whether the call should stop."""
        fuel = Context.FUEL.get(self.context) - work
        Context.FUEL.set(self.context, fuel)
        with self.code.when(fuel < 0, unlikely=True):
            POLL(self.code, self.context)

    @contextmanager
    def marked(self, kind: str) -> Iterator[None]:
        """In a profile, the block is a section of this kind."""
        if self.unit.sections is None or self.location is None:
            yield
            return
        section = timers.Section((self.location,), kind)
        outer = timers.begin(self.context, self.unit.sections, section)
        yield
        timers.resume(self.context, outer)

    def checked_size(self, dims: Sequence[Size], dtype: DType) -> Size:
        """The number of elements, if an array with these dimensions can exist.

        The bytes are counted in floating point, which cannot wrap round. As in NumPy, a dimension
        of zero does not excuse the others.
        """
        static_bytes = dtype.itemsize * math.prod(n for n in dims if isinstance(n, int) and n)
        estimate = self.code.constant(float(static_bytes), Type(F64))
        for dim in dims:
            if isinstance(dim, Val):
                self.raise_if(dim < 0, ValueError("negative dimensions are not allowed"))
                estimate = estimate * (dim > 0).select(dim, 1).to(F64)
        size = product(dims)
        if isinstance(size, Val) or static_bytes > _MAX_BYTES or size == 0:
            with self.code.when(estimate > _MAX_BYTES, unlikely=True):
                fail(self.context, Failure.OUT_OF_MEMORY)
        return size

    def allocate(self, dims: Sequence[Size], dtype: DType) -> Memory:
        size = times(self.checked_size(dims, dtype), dtype.itemsize)
        block = ALLOCATE(self.code, self.context, size)
        return Memory(tuple(dims), dtype, data_of(block), block)

    def workspace(self, type: TensorType, dims: Sequence[Size]) -> Memory:
        """Memory in which to build a value of this type. `coerce` then gives the value."""
        if not in_registers(type):
            return self.allocate(dims, type.dtype)
        data = self.code.scratch((type.size or 0) * type.dtype.itemsize)
        return self.borrowed(dims, type.dtype, data)

    def borrowed(self, dims: Sequence[Size], dtype: DType, data: Val) -> Memory:
        """An array at an address that something else keeps alive."""
        return Memory(tuple(dims), dtype, data, self.code.null)

    def coerce(
        self, array: NativeArray, type: TensorType, dims: Sequence[Size] = ()
    ) -> NativeArray:
        """The same elements, kept where `type` says, with `dims` for its open dimensions."""
        known = zip(type.shape, dims or array.dims, strict=False)
        shape = tuple(dim if static is None else static for static, dim in known)
        if in_registers(type):
            static = tuple(dim or 0 for dim in type.shape)
            if isinstance(array, Registers):
                return Registers(static, array.value)
            value = load(array.data, Type(type.dtype, type.size or 0))
            self.release(array)
            return Registers(static, value)
        if isinstance(array, Registers):
            memory = self.allocate(array.dims, type.dtype)
            store(memory.data, array.value)
            array = memory
        return array._replace(dims=shape if type.size is None else type.shape)  # type: ignore[arg-type]

    def address(self, array: NativeArray) -> Val:
        """Where the elements can be read, for as long as this function runs."""
        if isinstance(array, Memory):
            return array.data

        def spill() -> Val:
            data = self.code.scratch(array.value.lanes * array.dtype.itemsize)
            store(data, array.value)
            return data

        return self.code.once(("spill", str(array.value)), spill)

    def retain(self, array: NativeArray) -> NativeArray:
        self._add_references(array, 1)
        return array

    def release(self, array: NativeArray) -> None:
        self._add_references(array, -1)

    def _add_references(self, array: NativeArray, change: int) -> None:
        if isinstance(array, Memory) and not array.block.is_null:
            ADD_REFERENCES(self.code, self.context, array.block, change)

    def copy(self, destination: Val, source: Val, elements: Size, dtype: DType) -> None:
        self.code.call("memcpy", PTR, destination, source, times(elements, dtype.itemsize))
        self.spend_fuel(elements)

    def clear(self, destination: Val, elements: Size, dtype: DType) -> None:
        zero = self.code.constant(0, INT)
        self.code.call("memset", PTR, destination, zero, times(elements, dtype.itemsize))
        self.spend_fuel(elements)

    def reuse(self, old: Memory, dims: Sequence[Size], dtype: DType) -> Memory:
        """An array of the same number of bytes: the old one's memory if only we hold it, or new."""
        name = "reuse_or_lent" if self.will_finish else "reuse"
        if name not in (module := self.code.module):
            with module.function(name, PTR, [PTR, PTR, WORD]) as code:
                context, block, size = code.parameters
                with code.when(is_unshared(context, block, self.will_finish)):
                    BlockHeader.REFERENCES.set(block, BlockHeader.REFERENCES.get(block) + 1)
                    code.ret(block)
                code.ret(ALLOCATE(code, context, size))
        block = self.code.call(
            name, PTR, self.context, old.block, times(product(dims), dtype.itemsize)
        )
        return Memory(
            tuple(dims), dtype, block.eq(old.block).select(old.data, data_of(block)), block
        )

    def fill(self, array: Memory, source: Val) -> None:
        """Give an array the elements at an address, unless that is its own."""
        with self.code.when(array.data.ne(source)), self.marked(timers.COPY):
            self.copy(array.data, source, product(array.dims), array.dtype)

    def unshared(self, array: Memory) -> Memory:
        """Trade a reference for the only one, by copying if somebody else holds the block."""
        code = self.code
        data, block = code.local(array.data), code.local(array.block)
        with code.when(~is_unshared(self.context, array.block, self.will_finish), unlikely=True):
            fresh = self.allocate(array.dims, array.dtype)
            with self.marked(timers.COPY):
                self.copy(fresh.data, array.data, product(array.dims), array.dtype)
            self.release(array)
            data.set(fresh.data)
            block.set(fresh.block)
        return array._replace(data=data.get(), block=block.get())


EmitBody: TypeAlias = Callable[
    [Frame, Function, Sequence[NativeArray], Sequence[bool]], list[NativeArray]
]
"""`codegen.emit_body`, for the control flow that is emitted below it."""
