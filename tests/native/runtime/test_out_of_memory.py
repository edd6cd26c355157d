"""When memory or threads run out, a call raises MemoryError or does without, and loses nothing."""

import numpy as np
import pytest
from native.scripts import run_script
from platforms.marks import needs_linux, needs_posix

import tigon as tg

STEP = """
    total, rows = tg.Variable(0.0), tg.Variable(np.zeros((3, 300)))

    in_python = tg.define_op("in_python", np.cos, lambda x: x)

    def member(x, n):
        for _ in range(n):
            x = tg.sin(x) * tg.sort(x) + in_python(tg.stop_gradient(x))
        return tg.sum(x)

    @tg.function
    def step(xs, ns):
        total.assign_add(1)
        slopes = tg.grad(lambda xs: tg.sum(tg.batch(member)(xs, ns)))(xs)
        rows.assign(rows + slopes[:3])
        return slopes, slopes + 1, tg.sum(slopes)

    args = np.linspace(0, 1, 1800).reshape(6, 300), np.arange(6) % 3
    """


@needs_posix
def test_each_allocation_fails_in_turn(tmp_path):
    """When memory is checked, each buffer is one call of `mmap`, for which this has its own."""
    script = f"""
    import ctypes, mmap
    from tigon.backends.native.runtime.python import bridge
    from tigon.backends.native.toolchain import jit
    from tigon.backends.native.emit.access import atomic
    from tigon.backends.native.toolchain.ir_builder import INT, WORD, Module
    from tigon.backends.native.toolchain.target import host_target

    LEFT, LIVE = 0, 1
    counts, module = (ctypes.c_int64 * 2)(2**62, 0), Module(host_target())
    with module.function("take", WORD, [WORD, WORD, INT, INT, INT, WORD], exported=True) as code:
        words = code.imported("counts")
        with code.when(code.parameters[2].ne(0)):  # A stack. Buffers begin without access.
            code.ret(code.call("mmap", WORD, *code.parameters))
        with code.when(atomic("sub", words, LEFT, 1).eq(0)):
            code.ret(-1)
        atomic("add", words, LIVE, 1)
        code.ret(code.call("mmap", WORD, *code.parameters))
    with module.function("protect", INT, [WORD, WORD, INT], exported=True) as code:
        _, size, access = code.parameters
        with code.when(access.eq(0) & (size > mmap.PAGESIZE)):  # Not the guard page of a stack.
            atomic("sub", code.imported("counts"), LIVE, 1)
        code.ret(code.call("mprotect", INT, *code.parameters))
    ours = jit.link(module, ["take", "protect"], dict(counts=ctypes.addressof(counts)))
    imports = bridge.imports() | dict(mmap=ours["take"], mprotect=ours["protect"])
    bridge.imports = lambda: imports
    {STEP}
    expected = [y.numpy().copy() for y in step(*args)]
    counts[LEFT] = 0  # After its first failure, a gradient tries again with checkpoints.
    assert all(map(np.array_equal, step(*args), expected))
    kept, live, failures = rows.numpy().copy(), counts[LIVE], 0
    while True:
        counts[LEFT] = failures
        try:
            results = step(*args)
            break
        except MemoryError:
            failures += 1
        assert total == 2 and (rows.numpy() == kept).all() and counts[LIVE] == live
    assert all(map(np.array_equal, results, expected)) and total == 3
    print(failures)

    import _testcapi  # The same for Python's own allocations, of which the bridge makes some.
    # No host call here, since CPython 3.13.0 crashes if it cannot allocate a function object.

    del results
    counts[LEFT], f = 2**62, tg.function(lambda x: (x + 1, tg.sum(x), tg.flip(x), x * 2))
    run = f.get_concrete_function(args[0])._traced.callee.executable
    live, failures = counts[LIVE], 0
    for number in range(150):
        _testcapi.set_nomemory(number, number + 1)
        try:
            run(args[:1])
        except (MemoryError, SystemError, ctypes.ArgumentError):  # From NumPy and checked copies.
            failures += 1
        _testcapi.remove_mem_hooks()
    print(failures, counts[LIVE] - live)
    """
    pytest.importorskip("_testcapi")
    output = run_script(tmp_path, script, TIGON_CHECK_MEMORY="end", TIGON_NUM_THREADS="3")
    native_failures, python_failures, leaked = map(int, output.split())
    assert native_failures > 50 and python_failures > 20 and leaked == 0


@needs_linux
def test_under_a_limit_on_the_address_space(tmp_path):
    script = """
    import os, resource

    def allow(megabytes):
        with open("/proc/self/statm") as file:
            used = int(file.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))

    def attempt(f, *args):
        try:
            print(f(*args))
        except MemoryError as error:
            print("stack" if "address space" in str(error) else "array")

    count = tg.Variable(0)

    def last_sum(megabytes):
        count.assign_add(1)
        return tg.cumulative_sum(tg.ones(megabytes << 17))[-1] / 2**17

    def in_workers(megabytes):
        return tg.max(tg.batch(lambda n: tg.cumulative_sum(tg.ones(n << 17))[-1])(megabytes))

    f, g = tg.function(last_sum), tg.function(in_workers)
    for staged, shape in ((f, ()), (g, (64,))):
        staged.get_concrete_function(tg.TensorSpec(shape, tg.int64))._traced.callee.executable
    threads = set(os.listdir("/proc/self/task"))
    allow(100)
    attempt(f, np.array(1))
    allow(2 * 256 + 120)  # The stacks of the caller and of one worker.
    attempt(f, np.array(1))
    print("workers", len(set(os.listdir("/proc/self/task")) - threads))
    attempt(f, np.array(500))
    attempt(g, np.where(np.arange(64) == 63, 500, 1))
    attempt(g, np.ones(64, int))
    allow(100)
    for megabytes in (40, 48):  # The second fits only without the blocks that the first left.
        attempt(f, np.array(megabytes))
    print(count)
    """
    output = run_script(tmp_path, script, TIGON_NUM_THREADS="4")
    assert output.split("\n") == [
        *("stack", "1.0", "workers 1", "array", "array", "131072.0", "40.0", "48.0", "3", "")
    ]


@needs_linux
def test_without_any_new_thread(tmp_path):
    script = """
    import ctypes, os, threading

    libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
    assert libc.pthread_setattr_default_np(attributes) == 0  # No thread can have such a stack.
    threads = set(os.listdir("/proc/self/task"))
    print(tg.batch(lambda n: sum(i for i in range(n)))(np.arange(3000))[-1])
    print(len(set(os.listdir("/proc/self/task")) - threads))
    """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == f"{2998 * 2999 // 2}\n0\n"


SIZED = {
    "a square": lambda n: tg.ones((n, n)),
    "a cube": lambda n: tg.zeros((n, 4, n, n), dtype=tg.bool),
    "a range": lambda n: tg.arange(n * 2**20),
    "a broadcast": lambda n: tg.broadcast_to(tg.asarray(1.0), (n, n)),
    "a product": lambda n: tg.ones((n, 0)) @ tg.ones((0, n)),
    "tiles": lambda n: tg.tile(tg.ones((4, 4)), (n, n)),
    "draws": lambda n: tg.random.normal((n, n)),
}


@pytest.mark.parametrize("make", SIZED.values(), ids=SIZED)
def test_sizes_that_overflow(make):
    f = tg.function(make)
    for n in (2**31, 2**32, 2**42):
        with pytest.raises((MemoryError, OverflowError)):  # The latter from a product of sizes.
            f(np.array(n))
    assert f(np.array(1)).shape == make(1).shape
