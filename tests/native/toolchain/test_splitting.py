"""A long module is compiled in parts, on several threads."""

import ctypes
import threading

import numpy as np
import pytest

import tigon as tg
from tigon.backends.native.emit.access import load
from tigon.backends.native.toolchain import jit, linker, splitting
from tigon.backends.native.toolchain.ir_builder import WORD, Module
from tigon.backends.native.toolchain.target import host_target


@pytest.fixture(autouse=True)
def split_everything(monkeypatch):
    tg.function(lambda x: -x)(np.float64(1))  # Starts the pool at its usual size.
    monkeypatch.setattr(splitting, "_MIN_PART", 1)
    monkeypatch.setenv("TIGON_NUM_THREADS", "4")


def module_of_four_functions():
    module = Module(host_target())
    module.table("squares", np.arange(10) ** 2)
    with module.function("square", WORD, [WORD], attributes="alwaysinline") as code:
        code.ret(load(code.address_of("squares"), WORD, code.parameters[0]))
    with module.function("twice", WORD, [WORD]) as code:
        code.ret(code.call("square", WORD, code.parameters[0]) * 2)
    with module.function("plus", WORD, [WORD]) as code:
        (n,) = code.parameters
        code.ret(code.call("twice", WORD, n) + code.call("square", WORD, n + 1))
    with module.function("entry", WORD, [WORD], exported=True) as code:
        code.ret(code.call("plus", WORD, code.parameters[0]) + 1000)
    return module


def run_module():
    objects = jit.begin(module_of_four_functions())()
    linked = linker.load(objects.files, ["entry"], {})
    return len(objects.files), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(linked["entry"])(3)


def test_parts_call_each_other_and_share_tables():
    assert run_module() == (3, 2 * 9 + 16 + 1000)


def test_without_a_thread_to_spare(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_module() == (3, 1034)


def test_a_module_with_state_stays_whole():
    text = f"@state = internal global i64 0\n{module_of_four_functions()}"
    assert splitting.split(text, 4) == [text]


def test_mutual_recursion_under_a_batch():
    def even(n):
        return 1.0 if n == 0 else odd(n - 1) * 2

    def odd(n):
        return 0.0 if n == 0 else even(n - 1) * 3

    counts = np.arange(40) % 9
    np.testing.assert_array_equal(tg.batch(even)(counts), [even(n) for n in counts.tolist()])
