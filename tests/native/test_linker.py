"""Tigon declares a few of llvmlite's C functions itself, which a new release might change."""

import ctypes
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from tigon.backends.native import binding, jit
from tigon.backends.native.llvm import WORD, Module


def layout(kind):
    if issubclass(kind, ctypes.Structure):
        return [layout(field) for _, field in kind._fields_]
    if issubclass(kind, ctypes._Pointer):
        is_opaque = issubclass(kind._type_, ctypes.Structure) and not ctypes.sizeof(kind._type_)
        return ctypes.c_void_p if is_opaque else ("pointer", layout(kind._type_))
    return kind


@pytest.mark.parametrize("name", binding.SIGNATURES)
def test_declarations_agree_with_llvmlite(name):
    result, parameters = binding.SIGNATURES[name]
    theirs = getattr(llvm.ffi.lib, f"LLVMPY_{name}")
    assert result is None or layout(result) == layout(theirs.restype)
    assert theirs.argtypes is None or [*map(layout, parameters)] == [*map(layout, theirs.argtypes)]


def test_the_cpu_is_the_one_that_llvmlite_sees():
    assert binding.triple() == llvm.get_process_triple()
    assert binding.cpu_name() == llvm.get_host_cpu_name()
    assert binding.cpu_features() == llvm.get_host_cpu_features()


def calling(name):
    module = Module()
    with module.function("entry", WORD, [WORD], exported=True) as code:
        code.ret(code.call(name, WORD, code.parameters[0]))
    return module


def test_a_missing_symbol_raises():
    with pytest.raises(RuntimeError, match="LLVM cannot link"):
        jit.link(calling("tigon_no_such_function"), ["entry"])


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it reads Linux's memory map")
def test_code_is_unloaded_with_its_addresses():
    def is_executable(address):
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            if address in range(*[int(end, 16) for end in span.split("-")]):
                return "x" in permissions
        return False

    linked = jit.link(calling("labs"), ["entry"])
    address = linked["entry"]
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(-5) == 5
    assert is_executable(address)
    del linked
    assert not is_executable(address)
