"""Loads and stores. Addresses are in bytes, offsets in elements; a boolean takes a byte."""

from __future__ import annotations

from tigon.backends.native.toolchain import jit
from tigon.backends.native.toolchain.ir_builder import BOOL, I64, U8, WORD, DType, Type, Val


def _stored(dtype: DType) -> DType:
    return U8 if dtype == BOOL else dtype


def pointer(address: Val, dtype: DType = U8, offset: int | Val = 0) -> str:
    """An LLVM pointer operand: a vector of pointers when the offset is a vector."""
    code, offset = address.code, address.code.word(offset)
    base = code.pure(WORD, f"inttoptr {address} to ptr").ref
    element = code.pure(WORD, f"getelementptr {Type(_stored(dtype))}, ptr {base}, {offset}").ref
    return f"ptr {element}" if offset.lanes == 1 else f"<{offset.lanes} x ptr> {element}"


def _masked(name: str, type: Type, offset: int | Val) -> tuple[str, str]:
    """The intrinsic for a masked access, and the type of its pointer operand."""
    if isinstance(offset, Val) and offset.lanes > 1:
        name = {"load": "gather", "store": "scatter"}[name]
        return f"llvm.masked.{name}.{type.suffix}.v{type.lanes}p0", f"<{type.lanes} x ptr>"
    return f"llvm.masked.{name}.{type.suffix}.p0", "ptr"


def _diverted(pointers: str, mask: Val, type: Type) -> str | None:
    """The pointers, with those of idle lanes turned to a spare element, if that is faster.

    Without masked gathers and scatters in hardware, LLVM would branch on each lane.
    """
    if pointers.startswith("ptr") or "avx512f" in jit.features():
        return None
    code, vector = mask.code, f"<{type.lanes} x ptr>"
    spare = code.once("spare element", lambda: code.scratch(16))
    elsewhere = pointer(spare, U8, code.word(0).splat(type.lanes))
    return f"{vector} {code.pure(WORD, f'select {mask}, {pointers}, {elsewhere}').ref}"


def load(address: Val, type: Type = WORD, offset: int | Val = 0, mask: Val | None = None) -> Val:
    """Read consecutive elements from a scalar offset, or gather them from a vector of offsets.

    Lanes outside `mask` touch no memory and read as zero.
    """
    code, stored = address.code, Type(_stored(type.dtype), type.lanes)
    source, align = pointer(address, type.dtype, offset), type.dtype.alignment
    zero = code.constant(0, stored)
    if mask is None and source.startswith("ptr"):
        return code.emit(stored, f"load {stored}, {source}, align {align}").to(type.dtype)
    if mask is not None and type.lanes == 1:
        result = code.slot(code.constant(0, type))
        with code.when(mask):
            result.set(load(address, type, offset))
        return result.get()
    lanes = code.constant(True, Type(BOOL, type.lanes)) if mask is None else mask.splat(type.lanes)
    name, pointers = _masked("load", stored, offset)
    code.module.declare(name, stored, [pointers, "i32", lanes.type, stored])
    if mask is not None and (safe := _diverted(source, mask, type)):
        text = f"call {stored} @{name}({safe}, i32 {align}, {lanes.like(True)}, {zero})"
        return mask.select(code.emit(stored, text), zero).to(type.dtype)
    text = f"call {stored} @{name}({source}, i32 {align}, {lanes}, {zero})"
    return code.emit(stored, text).to(type.dtype)


def store(address: Val, value: int | Val, offset: int | Val = 0, mask: Val | None = None) -> None:
    """The inverse of `load`. Where offsets repeat, the last lane wins."""
    code = address.code
    value = code.word(value)
    value = value.to(_stored(value.dtype))
    target, align = pointer(address, value.dtype, offset), value.dtype.alignment
    if mask is None and target.startswith("ptr"):
        code.line(f"store {value}, {target}, align {align}")
    elif mask is not None and value.lanes == 1:
        with code.when(mask):
            store(address, value, offset)
    else:
        everywhere = code.constant(True, Type(BOOL, value.lanes))
        lanes = everywhere if mask is None else mask.splat(value.lanes)
        if mask is not None and (safe := _diverted(target, mask, value.type)):
            target, lanes = safe, everywhere
        name, pointers = _masked("store", value.type, offset)
        code.module.declare(name, None, [value.type, pointers, "i32", lanes.type])
        code.line(f"call void @{name}({value}, {target}, i32 {align}, {lanes})")


def stream(address: Val, value: Val, offset: int | Val, align: int) -> None:
    """Write whole cache lines without reading them first. Other threads see them after a fence."""
    target = pointer(address, value.dtype, offset)
    address.code.line(f"store {value}, {target}, align {align}, !nontemporal !{{i32 1}}")


def prefetch(address: Val, offset: int | Val = 0) -> None:
    """Start to bring a byte into the second cache. It need not exist."""
    address.code.module.declare("llvm.prefetch.p0", None, ["ptr", "i32", "i32", "i32"])
    address.code.line(
        f"call void @llvm.prefetch.p0({pointer(address, U8, offset)}, i32 0, i32 2, i32 1)"
    )


def atomic(operation: str, address: Val, field: int, operand: int | Val = 0) -> Val:
    """A sequentially consistent `load`, or a read-modify-write that gives the old value."""
    code, target = address.code, pointer(address, I64, field)
    if operation == "load":
        return code.emit(WORD, f"load atomic i64, {target} seq_cst, align 8")
    return code.emit(WORD, f"atomicrmw {operation} {target}, {code.word(operand)} seq_cst")
