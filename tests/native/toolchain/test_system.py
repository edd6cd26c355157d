"""What differs by system. The first two tests keep Windows in step where it is not run."""

import ast
import ctypes
from pathlib import Path

import pytest
from native.scripts import run_script
from platforms.marks import needs_linux

from tigon.backends.native.emit.access import store
from tigon.backends.native.toolchain import jit, machine_code, system
from tigon.backends.native.toolchain.ir_builder import PTR, WORD, Module
from tigon.backends.native.toolchain.system import calls, host, windows_calls
from tigon.backends.native.toolchain.target import describe_cpu, host_target


def public_names(module):
    """Each constant, and each function with its parameters. Some modules import on one system."""
    source = Path(system.__file__).with_name(f"{module}.py").read_text()
    names = set()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.FunctionDef):
            names.add(f"{statement.name}({ast.unparse(statement.args)})")
        elif isinstance(statement, ast.Assign):
            names |= {n.id for n in ast.walk(statement.targets[0]) if isinstance(n, ast.Name)}
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("half", ["calls", "host"])
def test_windows_has_all_that_posix_has(half):
    assert public_names(f"posix_{half}") <= public_names(f"windows_{half}")


@pytest.mark.skipif(not host_target().triple.startswith("x86"), reason="LLVM is set up for one CPU")
def test_code_for_windows_reaches_far_data_and_the_threads_block():
    target = describe_cpu("x86_64-pc-windows-msvc", "x86-64", frozenset({"sse2"}))
    module = Module(target)
    with module.function("entry", None, [PTR], exported=True) as code:
        with windows_calls.switching_stacks(code.parameters[0]):
            store(code.imported("far"), windows_calls.nanoseconds(code))
        code.ret()
    machine = machine_code.TargetMachine(target)
    assembly = machine.compile(str(module), to_assembly=True).decode()
    assert "%gs:48" in assembly and "movabsq\t$far" in assembly
    assert machine.compile(str(module)).startswith(b"\x7fELF")


def test_apple_silicon_has_32_registers_though_it_lists_no_features():
    target = describe_cpu("arm64-apple-darwin24.0.0", "apple-m1", frozenset())
    assert (target.vector_bytes, target.vector_registers, target.has_multiply_add) == (16, 32, True)


def test_compiled_code_and_python_read_one_clock():
    module = Module(host_target())
    with module.function("entry", WORD, [], exported=True) as code:
        code.ret(calls.nanoseconds(code))
    linked = jit.link(module, ["entry"])
    now = ctypes.CFUNCTYPE(ctypes.c_int64)(linked["entry"])
    assert host.nanoseconds() <= now() <= host.nanoseconds()


HUNGRY_HOST_CALLS = """
    import functools, json, threading

    nested = functools.reduce(lambda inner, _: [inner], range(900), [])
    caller, has_helped = threading.get_ident(), threading.Event()

    def negative(x):
        json.dumps(nested)  # It recurses in C.
        if threading.get_ident() == caller:
            assert has_helped.wait(60)
        has_helped.set()
        return -x

    hungry = tg.define_op("hungry", negative, lambda x: x)

    def member(x):
        while x > 0:
            x = hungry(x)
        return x

    print(tg.batch(member)(np.ones(1000)).sum())
    """


def test_a_worker_has_the_stack_for_a_host_call(tmp_path):
    assert run_script(tmp_path, HUNGRY_HOST_CALLS, TIGON_NUM_THREADS="3") == "-1000.0\n"


@needs_linux
def test_a_worker_has_it_where_threads_get_little_by_default(tmp_path):
    script = """
    import ctypes, os, threading

    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    least = max(os.sysconf("SC_THREAD_STACK_MIN"), 64 << 10)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(least))
    assert libc.pthread_setattr_default_np(attributes) == 0
    threading.stack_size(16 << 20)  # As CPython does on macOS.
    """
    assert run_script(tmp_path, script + HUNGRY_HOST_CALLS, TIGON_NUM_THREADS="3") == "-1000.0\n"


def test_checked_memory(tmp_path):
    """It maps and protects pages, of which an empty array has none."""
    script = """
    f = tg.function(lambda x: tg.cumulative_sum(x + 1).sum(), [tg.TensorSpec([None])])
    print(f(np.zeros(0)), f(np.zeros(1000)))
    """
    assert run_script(tmp_path, script, TIGON_CHECK_MEMORY="end") == "0.0 500500.0\n"
