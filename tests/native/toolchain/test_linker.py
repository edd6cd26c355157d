"""Tigon declares a few of llvmlite's C functions itself, which a new release might change."""

import ctypes
from pathlib import Path

import llvmlite.binding as llvm
import pytest
from native.scripts import run_script
from platforms.marks import needs_linux

from tigon.backends.native.toolchain import binding, jit, linker
from tigon.backends.native.toolchain.ir_builder import WORD, Module
from tigon.backends.native.toolchain.target import host_target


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
    module = Module(host_target())
    with module.function("entry", WORD, [WORD], exported=True) as code:
        code.ret(code.call(name, WORD, code.parameters[0]))
    return module


def test_a_missing_symbol_raises():
    with pytest.raises(RuntimeError, match="LLVM cannot link"):
        jit.link(calling("tigon_no_such_function"), ["entry"])


@needs_linux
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


def test_code_outlives_the_session_that_linked_it():
    files = jit.begin(calling("labs"))().files
    kept = [linker.load(files, ["entry"], {}) for _ in range(200)][::70]
    for linked in kept:
        assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(linked["entry"])(-5) == 5


REFUSED = """
    for _ in range(2):
        try:
            tg.function(tg.sin)(np.zeros(2))
        except Exception as error:
            print(type(error).__name__, 'backend="numpy"' in str(error))
    print(tg.function(tg.sin, backend="numpy")(np.zeros(2)))
    """


def test_another_release_of_llvmlite_is_refused(tmp_path):
    script = """
    import llvmlite
    llvmlite.__version__ = "0.51.0"
    """
    assert run_script(tmp_path, script + REFUSED) == "ImportError True\n" * 2 + "[0. 0.]\n"


def test_a_system_that_forbids_executable_memory(tmp_path):
    script = """
    import ctypes, sys
    SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
    if sys.platform != "linux" or ctypes.CDLL(None).prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
        sys.exit()
    """
    if not (output := run_script(tmp_path, script + REFUSED)):
        pytest.skip("it needs Linux 6.3")
    assert output == "PermissionError True\n" * 2 + "[0. 0.]\n"
