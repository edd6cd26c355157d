"""Many threads may trace, compile and call at once."""

from native.scripts import run_script

PRELUDE = """
    import sys, threading
    from concurrent.futures import ThreadPoolExecutor

    def on_threads(work, count=6):
        start = threading.Barrier(count)
        sys.setswitchinterval(1e-5)
        with ThreadPoolExecutor(count) as threads:
            return list(threads.map(lambda n: (start.wait(), work(n))[1], range(count)))
    """


def test_first_calls_of_the_same_and_of_different_functions(tmp_path):
    script = """
    def power(x, n):
        return x * 0 + 1 if n == 0 else x * power(x, n - 1)

    shared, slopes, count = tg.function(power), tg.batch(tg.grad(power)), tg.Variable(np.zeros(500))
    bump = tg.function(lambda: count.assign_add(1))

    def work(n):
        mine = tg.Variable(0.0)
        add = tg.function(lambda x: mine.assign_add(tg.sum(x) * n))
        xs, ns = np.linspace(1, 2, 300), np.arange(300) % 5
        for trip in range(30):
            x = tg.asarray(np.full(n % 3 + 1, 2.0))
            with tg.GradientTape() as tape:
                tape.watch(x)
                y = shared(x, tg.asarray(trip % 4))
            assert (y.numpy() == 2 ** (trip % 4)).all()
            assert np.allclose(tape.gradient(y, x), trip % 4 * 2.0 ** (trip % 4 - 1))
            assert np.allclose(slopes(xs, ns), ns * xs ** (ns - 1.0))
            add(np.ones(4)), bump()
            assert np.ptp(count.numpy()) == 0
        return float(mine)

    limit = sys.getrecursionlimit()
    print(on_threads(work), slopes.trace_count, sys.getrecursionlimit() == limit)
    """
    output = run_script(tmp_path, PRELUDE + script, TIGON_NUM_THREADS="3")
    assert output == f"{[120.0 * n for n in range(6)]} 1 True\n"


def test_no_two_threads_draw_the_same_numbers(tmp_path):
    script = """
    staged = tg.function(lambda: tg.random.uniform([20_000])[:1])

    def work(n):
        draw = staged if n % 2 else lambda: tg.random.uniform([1])
        return [float(draw()[0]) for _ in range(100)]

    staged()
    print(len({x for draws in on_threads(work) for x in draws}))
    tg.random.seed(1)
    here = work(0) + work(1)
    tg.random.seed(1)
    print(here == on_threads(work, 1)[0] + on_threads(lambda _: work(1), 1)[0])
    """
    assert run_script(tmp_path, PRELUDE + script) == "600\nTrue\n"


def test_the_lines_of_members_do_not_mix(tmp_path):
    script = """
    import contextlib, io, time

    class Slow(io.StringIO):
        def write(self, text):
            time.sleep(1e-4)  # Another thread may run meanwhile.
            return super().write(text)

    def member(n, x):
        while x > 0:
            print("member", n)
            x = x - 1
        return x

    with contextlib.redirect_stdout(Slow()) as out:
        tg.batch(member)(np.arange(1000), np.ones(1000))
    print(sorted(out.getvalue().splitlines()) == sorted(f"member {n}" for n in range(1000)))
    """
    assert run_script(tmp_path, script, TIGON_NUM_THREADS="3") == "True\n"
