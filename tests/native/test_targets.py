"""Code for other targets than this CPU. It is run where this CPU can, and else only compiled."""

import os
import platform
import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import tigon as tg
from tigon.backends import compile_function
from tigon.backends.native import executable
from tigon.backends.native.emit.abi import CHECKED_SIDE
from tigon.backends.native.emit.vecmath.table import FUNCTIONS
from tigon.backends.native.entry import generate
from tigon.backends.native.lower.kernels.lanewise import add, multiply
from tigon.backends.native.pipeline import pipeline_for
from tigon.backends.native.runtime.python import process
from tigon.backends.native.toolchain import binding, machine_code
from tigon.backends.native.toolchain.ir_builder import F32, Module, Type
from tigon.backends.native.toolchain.target import describe_cpu, host_target

AVX512 = frozenset({"avx2", "fma", "avx512f", "avx512bw", "avx512dq", "avx512vl"})
TARGETS = {
    "aarch64": describe_cpu("aarch64-unknown-linux-gnu", "neoverse-n1", frozenset({"neon"})),
    "avx512": describe_cpu("x86_64-unknown-linux-gnu", "skylake-avx512", AVX512),
}
FLOAT32_VECTOR = {"aarch64": ".4s", "avx512": "%zmm"}


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def newton(a):
    x = a
    while abs(x * x - a) > 1e-3:
        x = (x + a / x) / 2
    return x


def fib(n):
    return n if n <= 1 else fib(n - 1) + fib(n - 2)


def every_elementary_function(x):
    names = [name.replace("arc", "a").replace("power", "pow") for name in FUNCTIONS]
    return [getattr(tg, name)(*[x] * (1 + (name in ("atan2", "hypot", "pow")))) for name in names]


def indexing(x, rows):
    return tg.cumulative_sum(x.at[rows].add(x[rows] * 2).T, axis=0), x.argmax(axis=1), tg.sort(x[0])


def normalised(x):
    centred = x - x.mean(axis=-1, keepdims=True)
    return tg.tanh(centred / tg.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5))


def layer_loss(w, x):
    return (tg.maximum(x @ w + 1, 0) ** 2).sum()


def image_loss(kernel, images):
    return tg.nn.max_pool(tg.nn.conv(images, kernel, padding="same"), (2, 2)).sum()


PROGRAMS = {
    "loop": (lambda: tg.function(newton), [ones()]),
    "gangs": (lambda: tg.batch(tg.grad(newton)), [ones(1000)]),
    "recursion": (lambda: tg.batch(fib), [ones(100, dtype=np.int64)]),
    "refilled": (lambda: tg.batch(newton), [ones(4096)]),
    "trial": (lambda: tg.batch(fib), [ones(4096, dtype=np.int64)]),
    "program counter": (lambda: tg.batch(fib, stackless=False), [ones(100, dtype=np.int64)]),
    "maths32": (lambda: tg.function(every_elementary_function), [ones(16)]),
    "maths64": (lambda: tg.function(every_elementary_function), [ones(8, dtype=np.float64)]),
    "indexing": (lambda: tg.function(indexing), [ones(70, 33), ones(9, dtype=np.int32)]),
    "fused": (lambda: tg.function(normalised), [ones(300, 1001)]),
    "matrices": (lambda: tg.function(tg.grad(layer_loss)), [ones(301, 130), ones(67, 301)]),
    "convolution": (
        lambda: tg.function(tg.grad(image_loss)),
        [ones(3, 3, 5, 19), ones(4, 9, 9, 5)],
    ),
    "open sizes": (
        lambda: tg.function(layer_loss, [tg.TensorSpec([None, None])] * 2),
        [ones(3, 4, dtype=np.float64), ones(2, 3, dtype=np.float64)],
    ),
}


@pytest.fixture(params=TARGETS)
def other_machine(request):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return request.param


def traced(name, monkeypatch):
    class Traced(BaseException):
        pass

    def stop(function):
        raise Traced(function)

    stage, args = PROGRAMS[name]
    with monkeypatch.context() as patch, pytest.raises(Traced) as caught:
        patch.setattr(executable, "Executable", stop)
        stage()(*args)
    return caught.value.args[0]


def module_of(name, target, monkeypatch):
    return generate(pipeline_for(target).run(traced(name, monkeypatch)), target).module


def assembly_for(machine, text):
    return machine_code.TargetMachine(machine).compile(text, to_assembly=True).decode()


def compile_for(machine, module, optimised=True):
    files = machine_code.begin(str(module), module.target, 1, optimised)()
    elf_machine = {"aarch64": 183, "avx512": 62}[machine]
    assert [(file[:4], file[18]) for file in files] == [(b"\x7fELF", elf_machine)]


def assert_addresses_are_pointers(module):
    assert "getelementptr" in str(module) and "inttoptr" not in str(module)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_compile(other_machine, name, monkeypatch):
    module = module_of(name, TARGETS[other_machine], monkeypatch)
    compile_for(other_machine, module)
    assert_addresses_are_pointers(module)


@pytest.mark.parametrize("name", PROGRAMS)
def test_addresses_are_pointers(name, monkeypatch):
    module = module_of(name, host_target(), monkeypatch)
    assert_addresses_are_pointers(module)
    assert "ptrtoint" not in str(module)


@pytest.mark.skipif(CHECKED_SIDE, reason="the quarantine packs an address and a length in a word")
def test_the_runtime_makes_no_pointer_from_a_number():
    assert_addresses_are_pointers(process.runtime_module(host_target()))


@pytest.mark.skipif("avx2" not in host_target().features, reason="it runs two levels of x86")
@pytest.mark.parametrize("name", ["gangs", "fused", "matrices"])
def test_one_process_runs_code_for_two_targets(name, monkeypatch):
    monkeypatch.delenv("TIGON_CACHE_MB")  # Neither may be given the other's entry.
    compiled = []
    begin = machine_code.begin

    def spy(text, target, *options):
        if "@entry" in text:
            compiled.append(assembly_for(target, text))
        return begin(text, target, *options)

    function, rng = traced(name, monkeypatch), np.random.default_rng(0)
    args = [rng.uniform(1, 2, x.shape).astype(x.dtype) for x in PROGRAMS[name][1]]
    expected = compile_function(function, "numpy")(args)
    monkeypatch.setattr(machine_code, "begin", spy)
    targets = [host_target().limited_to(isa) for isa in ("sse", "avx2")]
    for run in [executable.Executable(function, target) for target in targets * 2]:
        np.testing.assert_allclose(run(args)[0], expected[0], rtol=1e-4, atol=1e-5)
    assert ["%ymm" in assembly for assembly in compiled] == [False, True]


def test_the_runtime_compiles(other_machine):
    compile_for(other_machine, process.runtime_module(TARGETS[other_machine]), optimised=False)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("fuses", [True, False])
def test_a_rounded_product_is_not_fused(other_machine, fuses, lanes):
    module, type = Module(TARGETS[other_machine]), Type(F32, lanes)
    with module.function("entry", type, [type] * 3, exported=True) as code:
        a, b, c = code.parameters
        code.ret(add(multiply(a, b) if fuses else a * b, c))
    assembly = assembly_for(module.target, str(module))
    assert ("fmadd" in assembly or "fmla" in assembly) == fuses


def test_the_widest_registers_are_used(other_machine, monkeypatch):
    target = TARGETS[other_machine]
    assert target.vector_bytes == {"aarch64": 16, "avx512": 64}[other_machine]
    code = assembly_for(target, str(module_of("gangs", target, monkeypatch)))
    assert FLOAT32_VECTOR[other_machine] in code


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the limits are those of x86")
@pytest.mark.parametrize(("limit", "too_wide"), [("sse", "%ymm"), ("avx2", "%zmm")])
def test_a_limit_overrules_the_cpu(monkeypatch, limit, too_wide):
    present = dict.fromkeys(AVX512 | {"64bit", "sse2", "sse4.2", "avx"}, True)
    monkeypatch.setattr(binding, "cpu_name", lambda: "skylake-avx512")
    monkeypatch.setattr(binding, "cpu_features", lambda: present)
    wide = """define void @f(ptr %p) "min-legal-vector-width"="512" {
        %x = load <16 x float>, ptr %p
        %y = fmul <16 x float> %x, %x
        store <16 x float> %y, ptr %p
        ret void
    }"""
    for setting in ("avx512", limit):
        monkeypatch.setenv("TIGON_MAX_ISA", setting)
        assembly = assembly_for(host_target.__wrapped__(), wide)
        assert ("%zmm" in assembly or too_wide in assembly) == (setting == "avx512")


def test_the_narrowest_code_runs():
    program = (
        "import tigon as tg; from tigon.backends.native.toolchain.target import host_target;"
        "print(float(tg.batch(lambda x: tg.exp(x))(tg.zeros(99)).sum()),"
        " host_target().vector_bytes)"
    )
    environment = os.environ | {"TIGON_MAX_ISA": "sse"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["99.0", "16"]


def test_an_unknown_limit_is_refused(monkeypatch):
    monkeypatch.setenv("TIGON_MAX_ISA", "avx3")
    with pytest.raises(ValueError, match="TIGON_MAX_ISA must be one of sse, avx2, avx512"):
        host_target.__wrapped__()
