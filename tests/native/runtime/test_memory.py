"""Blocks are reused, and never while anything holds them."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native.scripts import run_script
from platforms.marks import needs_posix

import tigon as tg
from tigon.backends.native.emit.abi import CHECKED_SIDE


@pytest.mark.skipif(bool(CHECKED_SIDE), reason="checked blocks are never used twice")
def test_temporaries_take_no_new_pages():
    resource = pytest.importorskip("resource")
    staged = tg.function(lambda x: tg.sum(tg.cumulative_sum(x + 1)))
    x = np.full(5_000_000, 0.0)  # Too large for `malloc` to keep.
    staged(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(5):
        assert staged(x) == 5_000_000 * 5_000_001 / 2
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 100


def test_results_outlive_later_calls_on_any_thread():
    staged = tg.function(lambda x: tg.flip(x + 1) * 2, [tg.TensorSpec([None])])
    start = threading.Barrier(3)

    def work(offset):
        start.wait()
        sizes = [0, 1, 63, 200, 16_383, 16_385, 50_000] * 6
        results = [staged(np.full(size, offset + n, float)) for n, size in enumerate(sizes)]
        return all((y.numpy() == 2 * (offset + n + 1)).all() for n, y in enumerate(results))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(work, [0, 100, 200]))


def test_filling_an_array_in_a_loop_copies_nothing():
    """A copy on each trip would move two terabytes."""

    @tg.function
    def fill(count):
        table, last = tg.zeros((500_000, 2)), tg.zeros(40)
        for i in range(count):
            column = table[:40, 1]
            table = table.at[i, 0].set(i * 1.0).at[i, 1].add(2.0)
            last = column * 3
        return table, last

    table, last = fill(tg.asarray(250_000))
    np.testing.assert_array_equal(table[:250_000, 0], np.arange(250_000))
    np.testing.assert_array_equal(last, np.full(40, 6))


@needs_posix
def test_calls_and_compilations_leave_memory_flat(tmp_path):
    """For the full counts, set `TIGON_EXHAUSTIVE=1`, and pass `-s` to see the figures."""
    script = """
    import ctypes, gc, sys
    from tigon.backends.native.toolchain import jit
    from tigon.backends.native.toolchain import linker
    from tigon.backends.native.toolchain import ir_builder
    from tigon.backends.native.toolchain.target import host_target

    class Usage(ctypes.Structure):
        _fields_ = [("words", ctypes.c_size_t * 10)]

    usage = getattr(ctypes.CDLL(None), "mallinfo2", None) or sys.exit()
    usage.restype = Usage

    def measured():
        gc.collect()
        words = usage().words
        with open("/proc/self/statm") as file, open("/proc/self/maps") as maps:
            resident = int(file.read().split()[1]) * 4096
            heap, objects = words[4] + words[7], sys.getallocatedblocks()
            return np.array([heap, objects, len(maps.readlines()), resident])

    def growth(step, warm, count):
        for n in range(warm):
            step(n)
        before = measured()
        for n in range(warm, warm + count):
            step(n)
        print(*measured() - before, before[-1])

    total, x = tg.Variable(0.0), np.linspace(0, 1, 300)
    sort_in_python = tg.define_op("sort_in_python", np.sort, lambda x: x)

    @tg.function
    def work(x, i):
        total.assign_add(x[i])
        if i == 1:
            x = sort_in_python(x)
        return x + tg.random.uniform(), tg.sum(x)

    def call(n):
        try:
            work(x, np.array(300 if n % 50 == 0 else n % 50))
        except IndexError:
            pass

    def compile_one(n):
        if n % 8:
            tg.function(lambda x: sort_in_python(x * n) + np.arange(300.0))(x)
        else:
            tg.batch(tg.grad(lambda x: x * n if x > n else -x))(x)

    growth(call, 200, int(sys.argv[1]))
    growth(compile_one, 8, int(sys.argv[2]))

    module = ir_builder.Module(host_target())
    with module.function("entry", None, [], exported=True) as code:
        code.ret()
    files = jit.begin(module)().files
    growth(lambda n: linker.load(files, ["entry"], {f"s{i}": 8 for i in range(7)}), 128, 640)
    """
    is_full = os.environ.get("TIGON_EXHAUSTIVE") == "1"
    calls, compilations = (10**6, 1024) if is_full else (20_000, 24)
    output = run_script(tmp_path, script, str(calls), str(compilations), TIGON_CACHE_MB="0")
    if not output:
        pytest.skip("it needs glibc's statistics")
    print("growth of the heap, of objects, of mappings and of RSS; RSS before\n" + output)
    called, compiled, linked = ([*map(int, line.split())] for line in output.splitlines())
    assert called[0] < 50_000 and called[1] < 300 and called[2] <= 2
    # llvmlite leaks 2 KB for each module, and the linker's session holds up to 1 MB until it ends.
    assert compiled[0] < 2**20 + 4000 * compilations and compiled[1] < 500 and compiled[2] <= 16
    assert linked[0] < 100_000
