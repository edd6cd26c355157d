"""Python may exit while daemon threads are in compiled code, or in the compiler."""

import pytest
from native.scripts import start_script

SCRIPT = """
    import ctypes, itertools, os, sys, threading, time

    # The process lingers after Python and LLVM have gone, as it does while a library cleans up.
    if sys.platform != "win32":
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(200_000), None)

    def spin(x):
        while x > 0:
            x = tg.sin(x) + 1
        return x

    sort_in_python = tg.define_op("sort_in_python", np.sort, lambda x: x)

    def sorts(x):
        while x[0] > 0:
            x = sort_in_python(x)
        return x

    table = np.linspace(0, 1, 100_000)

    def reads(x):
        while x[0] > 0:
            x = tg.sin(x * table) + 1
        return x

    def compiles():
        for n in itertools.count():
            tg.function(lambda x: [tg.tanh(x * (n + i)) for i in range(10)])(np.ones(n + 300))

    def hosts():
        tg.batch(sorts)(np.ones((2000, 3)))

    def pool():
        threading.Thread(target=tg.function(reads), args=[table + 1], daemon=True).start()
        tg.batch(spin)(np.ones(2000))

    class Late:
        def __del__(self, f=tg.batch(sorts), x=np.tile([1.0, 0.0], (2000, 1)), write=os.write):
            write(1, b"(%d, %d)\\n" % f(x).shape)

    Late().__del__()
    tg.batch(spin)(-np.ones(2000)), tg.function(reads)(table)
    late = Late()
    threading.Thread(target=globals()[sys.argv[1]], daemon=True).start()
    time.sleep(0.2)
    sys.exit(7)
    """


@pytest.mark.parametrize("busy_with", ["pool", "hosts", "compiles"])
def test_exit_with_calls_in_flight(tmp_path, busy_with):
    done = start_script(tmp_path, SCRIPT, busy_with, TIGON_NUM_THREADS="3")
    assert (done.returncode, done.stderr) == (7, "")
    assert done.stdout == "(2000, 2)\n" * 2
