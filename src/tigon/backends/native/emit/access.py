"""Loads and stores. Offsets are in elements, and a boolean takes a byte."""

from __future__ import annotations

from tigon.backends.native.toolchain.ir_builder import BOOL, I64, INT, U8, WORD, DType, Type, Val
from tigon.core.dtypes import real_dtype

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


def _as_parts(
    address: Val, type: Type, offset: int | Val, mask: Val | None
) -> tuple[Val, Type, int | Val, Val | None]:
    """The same access to complex numbers, as one to floats. LLVM has no such vectors of its own."""
    real, twice = real_dtype(type.dtype), [lane // 2 for lane in range(2 * type.lanes)]
    if mask is not None:
        mask = mask.splat(type.lanes).shuffle(twice)
    if isinstance(offset, Val) and offset.lanes > 1:
        sides = address.code.constant([0, 1] * type.lanes, Type(I64, len(twice)))
        return address, Type(real, len(twice)), (offset * 2).shuffle(twice) + sides, mask
    return address.offset(offset, type.dtype), Type(real, len(twice)), 0, mask


def load(address: Val, type: Type = WORD, offset: int | Val = 0, mask: Val | None = None) -> Val:
    """Read consecutive elements from a scalar offset, or gather them from a vector of offsets.

    Lanes outside `mask` touch no memory and read as zero.
    """
    if type.dtype.kind == "c":
        return load(*_as_parts(address, type, offset, mask)).bitcast(type.dtype)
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
    if value.dtype.kind == "c":
        address, floats, offset, mask = _as_parts(address, value.type, offset, mask)
        value = value.bitcast(floats.dtype)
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
