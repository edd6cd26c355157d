"""Loads and stores. Offsets are in elements, and a boolean takes a byte."""

from __future__ import annotations

from tigon.backends.native.toolchain.ir_builder import BOOL, I64, INT, U8, WORD, DType, Type, Val

_SPARE_BYTES = 16  # The largest element.


def _stored(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def _masked_intrinsic(name: str, type: Type, pointers: Val) -> str:
    if pointers.lanes > 1:
        name = {"load": "gather", "store": "scatter"}[name]
    return f"llvm.masked.{name}.{type.suffix}.{pointers.type.suffix}"


def _redirected(pointers: Val, mask: Val) -> Val | None:
    """The pointers, with those of idle lanes turned to a spare element, if that is faster.

    Without masked gathers and scatters in hardware, LLVM would branch on each lane.
    """
    code = pointers.code
    if pointers.lanes == 1 or code.target.has_masked_gathers:
        return None
    spare = code.once("spare element", lambda: code.scratch(_SPARE_BYTES))
    return mask.select(pointers, spare.offset(code.word(0).splat(pointers.lanes)))


def load(address: Val, type: Type = WORD, offset: int | Val = 0, mask: Val | None = None) -> Val:
    """Read consecutive elements from a scalar offset, or gather them from a vector of offsets.

    Lanes outside `mask` touch no memory and read as zero.
    """
    code, stored = address.code, Type(_stored(type.dtype), type.lanes)
    source, align = address.offset(offset, type.dtype), type.dtype.alignment
    if mask is None and source.lanes == 1:
        return code.emit(stored, f"load {stored}, {source}, align {align}").to(type.dtype)
    if mask is not None and type.lanes == 1:
        result = code.local(code.constant(0, type))
        with code.when(mask):
            result.set(load(address, type, offset))
        return result.get()
    zero, everywhere = code.constant(0, stored), code.constant(True, Type(BOOL, type.lanes))
    name = _masked_intrinsic("load", stored, source)

    def read(pointers: Val, lanes: Val) -> Val:
        return code.call(name, stored, pointers, code.constant(align, INT), lanes, zero)

    if mask is None:
        value = read(source, everywhere)
    elif (safe := _redirected(source, mask)) is not None:
        value = mask.select(read(safe, everywhere), zero)
    else:
        value = read(source, mask.splat(type.lanes))
    return value.to(type.dtype)


def store(address: Val, value: int | Val, offset: int | Val = 0, mask: Val | None = None) -> None:
    """The inverse of `load`. Where offsets repeat, the last lane wins."""
    code = address.code
    value = code.word(value)
    value = value.to(_stored(value.dtype))
    destination, align = address.offset(offset, value.dtype), value.dtype.alignment
    if mask is None and destination.lanes == 1:
        code.line(f"store {value}, {destination}, align {align}")
    elif mask is not None and value.lanes == 1:
        with code.when(mask):
            store(address, value, offset)
    else:
        everywhere = code.constant(True, Type(BOOL, value.lanes))
        lanes = everywhere if mask is None else mask.splat(value.lanes)
        if mask is not None and (safe := _redirected(destination, mask)) is not None:
            destination, lanes = safe, everywhere
        name = _masked_intrinsic("store", value.type, destination)
        code.call(name, None, value, destination, code.constant(align, INT), lanes)


def stream(address: Val, value: Val, offset: int | Val) -> None:
    """Write whole cache lines without reading them first. Other threads see them after a fence."""
    code, destination = address.code, address.offset(offset, value.dtype)
    align = code.target.vector_bytes
    code.line(f"store {value}, {destination}, align {align}, !nontemporal !{{i32 1}}")


def prefetch(address: Val, offset: int | Val = 0) -> None:
    """Start to bring a byte into the L2 cache. It need not exist."""
    code = address.code
    for_reading, into_l2, as_data = (code.constant(number, INT) for number in (0, 2, 1))
    code.call("llvm.prefetch.p0", None, address.offset(offset), for_reading, into_l2, as_data)


def atomic(operation: str, address: Val, field: int, operand: int | Val = 0) -> Val:
    """A sequentially consistent `load` of a word, or a read-modify-write that gives the old one."""
    code, word = address.code, address.offset(field, I64)
    if operation == "load":
        return code.emit(WORD, f"load atomic i64, {word} seq_cst, align 8")
    return code.emit(WORD, f"atomicrmw {operation} {word}, {code.word(operand)} seq_cst")
