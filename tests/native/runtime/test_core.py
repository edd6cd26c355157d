"""The runtime's core, and compiled code, need only the C library: a C program can embed them."""

import ctypes
import ctypes.util
import re
import shutil
import subprocess

import numpy as np
import pytest
from platforms.marks import needs_posix

import tigon as tg
from tests.native.compared import generate_for_host
from tigon.backends.native.emit.abi import CHECKED_SIDE, Failure
from tigon.backends.native.runtime import core
from tigon.backends.native.runtime.guarded_scratch import WithGuardedScratch
from tigon.backends.native.toolchain import jit
from tigon.backends.native.toolchain.ir_builder import Module
from tigon.backends.native.toolchain.target import host_target
from tigon.core.types import TensorType
from tigon.graph.builder import build

EMBEDDER = r"""
#include <stdint.h>
#include <stdio.h>

void *tigon_new_context(void), *tigon_start_pool(void *, int64_t);
void tigon_free_context(void *), tigon_free(void *), entry(void *, void *, int64_t);
int64_t tigon_run(void *, void (*)(void *, void *, int64_t), void *);

static int polls;
void tigon_embedder_poll(void *context) { __atomic_store_n(&polls, 1, __ATOMIC_RELAXED); }
int tigon_embedder_allows_threads(void) { return 1; }

static double x[1000000];

int main(void) {
    void *context = tigon_new_context();
    if (!context || !tigon_start_pool(context, 2)) return 1;
    for (int n = 0; n < 1000000; n++) x[n] = n / 1e6;
    int64_t indices[] = {7, 1000000, -1};
    for (int n = 0; n < 3; n++) {
        struct { double *x; int64_t length, *index; double *y; void *allocation; int64_t size; }
            record = {x, 1000000, &indices[n]};
        int64_t error = tigon_run(context, entry, &record);
        if (error) { printf("error %d\n", (int)error); continue; }
        printf("%d %.17g\n", (int)record.size, record.y[record.size - 1]);
        tigon_free(record.allocation);
    }
    tigon_free_context(context);
    printf("polled %d\n", polls);
}
"""


def core_module():
    core.define(module := Module(host_target()))
    return module


@needs_posix
def test_the_core_asks_only_for_the_c_library_and_an_embedder():
    wanted = set(
        re.findall(r"^(?:declare [^@]*)?@([\w.]+)(?:\(| = external)", str(core_module()), re.M)
    )
    hooks = {"tigon_embedder_poll", "tigon_embedder_allows_threads"}
    assert {"pthread_create", "mmap", *hooks} <= wanted
    others = {name for name in wanted - hooks if not name.startswith("llvm.")}
    libc = ctypes.CDLL(ctypes.util.find_library("c"))
    threads = ctypes.CDLL(ctypes.util.find_library("pthread") or libc._name)
    assert [name for name in others if not (hasattr(libc, name) or hasattr(threads, name))] == []


def has_c_compiler():
    """Under an emulator, `cc` is for another processor."""
    if not shutil.which("cc"):
        return False
    machine = subprocess.check_output(["cc", "-dumpmachine"], text=True)
    return machine.split("-")[0] == host_target().triple.split("-")[0]


@needs_posix
@pytest.mark.skipif(not has_c_compiler(), reason="it needs a C compiler")
def test_a_c_program_runs_a_compiled_function(tmp_path):
    def f(x, index):
        for _ in range(3):
            x = tg.sin(x) + tg.max(x) * x[index]
        return [x]

    types = [TensorType(np.dtype("float64"), (None,)), TensorType(np.dtype("int64"), ())]
    unit = generate_for_host(build("f", types, f))
    module = WithGuardedScratch(unit.module) if CHECKED_SIDE else unit.module
    files = [*jit.begin(core_module())().files, *jit.begin(module)().files]
    paths = [tmp_path / f"{number}.o" for number in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    (tmp_path / "main.c").write_text(EMBEDDER)
    subprocess.run(
        ["cc", "main.c", *paths, "-pthread", "-lm", "-o", "main"], cwd=tmp_path, check=True
    )
    lines = subprocess.check_output([tmp_path / "main"], text=True, timeout=60).splitlines()

    first, failed, last, polled = map(str.split, lines)
    x = tg.asarray(np.arange(1_000_000) / 1e6)
    for (size, value), index in ((first, 7), (last, -1)):
        assert int(size) == 1_000_000
        np.testing.assert_allclose(float(value), f(x, index)[0][-1], rtol=1e-12)
    assert isinstance(unit.sites[int(failed[1]) - Failure.FIRST_SITE].error, IndexError)
    assert polled == ["polled", "1"]
