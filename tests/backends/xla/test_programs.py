"""Control flow, errors, effects and stacks on XLA."""

import contextlib
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from support import assert_close, one_by_one

import tigon as tg
from tigon.backends.xla import jax_function, stacks


def xla(f, signature=None):
    return tg.function(f, signature, backend="xla")


def fib(n):
    return n if n <= 1 else fib(n - 1) + fib(n - 2)


def depth(n, x):
    return x if n == 0 else tg.sin(depth(n - 1, x)) + x


def notes(caught):
    return "".join(caught.value.__notes__)


@pytest.fixture
def small_stacks(monkeypatch):
    monkeypatch.setattr(stacks, "_FIRST_BYTES", 0)


def test_the_settings_for_the_users_own_jax_code_do_not_apply():
    with jax.debug_nans(True), jax.disable_jit(), jax.transfer_guard("disallow"):
        assert np.isnan(xla(lambda x: x / 0 * 0)(np.ones(2))).all()


def test_index_out_of_range():
    @xla
    def update(x, i, j):
        return x.at[j].set(x[i])

    x = np.arange(3.0)
    for i, j in [(3, 0), (-4, 0), (0, 3), (2**62, 7), (0, -(2**63))]:
        with pytest.raises(
            IndexError, match=f"index {i or j} is out of bounds .* size 3"
        ) as caught:
            update(x, tg.asarray(i), tg.asarray(j))
        assert "return x.at[j].set(x[i])" in notes(caught)
    assert update(x, tg.asarray(-1), tg.asarray(0)).tolist() == [2, 1, 2]


def test_the_first_error_wins_and_ends_everything(capsys):
    @xla
    def f(x, limit):
        i = 0
        while True:
            print(x[i])
            if i == limit:
                raise KeyError("limit")
            i += 1

    with pytest.raises(KeyError) as caught:
        f(np.arange(3), tg.asarray(1))
    assert 'raise KeyError("limit")' in notes(caught)
    with pytest.raises(IndexError, match="index 3"):
        f(np.arange(3), tg.asarray(3))
    assert capsys.readouterr().out.split() == ["0", "1", "0", "1", "2"]


def test_a_raise_keeps_the_writes_before_it():
    total = tg.Variable(0.0)

    @xla
    def f(x):
        total.assign_add(x)
        if x > 1:
            raise ValueError(f"{x} is too large")
        total.assign_add(10)

    with pytest.raises(ValueError, match=r"2\.5 is too large"):
        f(tg.asarray(2.5))
    f(tg.asarray(1.0))
    assert float(total) == 13.5


def test_a_host_call_raises_its_own_error():
    with pytest.raises(np.linalg.LinAlgError) as caught:
        xla(lambda a: tg.linalg.cholesky(a))(-np.eye(2))
    assert "cholesky(a)" in notes(caught)


def test_effects_happen_once_while_stacks_grow(capsys, small_stacks):
    seen = []
    record = tg.define_op("record", lambda n: seen.append(int(n)) or n, lambda n: n)

    def orbit(x, n):
        for _ in range(n):
            x = tg.sin(x)
        return x

    def f(x, n):
        print("before", record(n))
        slope = tg.grad(orbit)(x, n)
        print("after", record(n + 1))
        return slope

    staged, args = xla(f), (tg.asarray(1.0), tg.asarray(100))
    assert_close([staged(*args), staged(*args)], [tg.grad(orbit)(*args)] * 2)
    assert capsys.readouterr().out == "before 100\nafter 101\n" * 2
    assert seen == [100, 101] * 2


def test_recursion_is_deep_but_not_endless(monkeypatch):
    monkeypatch.setattr(stacks, "_FIRST_BYTES", 2**15)
    f, x = xla(depth), tg.asarray(0.5)
    expected = 0.5
    for _ in range(10_000):
        expected = np.sin(expected) + 0.5
    assert_close(f(tg.asarray(10_000), x), expected)
    with pytest.raises(RecursionError, match="depth"):
        f(tg.asarray(-1), x)


def test_a_batch_of_recursive_gradients_copies_no_stack():
    ns, xs, slope = np.array([0, 3, 40, 7]), np.linspace(0.1, 1, 4), tg.grad(depth, 1)
    slopes = tg.batch(slope, backend="xla")
    assert_close(slopes(ns, xs), one_by_one(slope, ns, xs))
    executable = slopes._cache.entries()[0].traced.callee.executable
    loops = executable.for_shapes(((4,), (4,)))._compiled[0].as_text().split("ENTRY")[0]
    copied = re.findall(r"\[(\d+)[\d,]*\]\S* copy\(", loops)
    assert copied and max(map(int, copied)) == 4


@pytest.mark.parametrize("small_bytes", [jax_function._SMALL_BYTES, 0])
def test_a_loop_that_xla_makes_into_one_kernel(monkeypatch, small_bytes):
    monkeypatch.setattr(jax_function, "_SMALL_BYTES", small_bytes)
    assert tg.batch(fib, backend="xla")(np.array([7])).tolist() == [13]


def test_a_stack_has_a_limit(monkeypatch, small_stacks):
    def orbit(x):
        while x[0] > 0:
            x = tg.cos(x)
        return x[1]

    monkeypatch.setattr(stacks, "MAX_STACK_BYTES", 1000)
    with pytest.raises(MemoryError, match="stack of over"):
        xla(tg.grad(orbit))(tg.ones(2))  # One number would take forward mode, and no stack.


def spin(x):
    print("started")
    while x > 0:
        x = tg.cos(x)
    return x


def test_cancelling_and_ctrl_c_end_a_loop():
    f, token = xla(spin), tg.CancellationToken()
    f(tg.asarray(-1.0))
    threading.Timer(0.1, token.cancel).start()
    with pytest.raises(tg.CancelledError), token:
        f(tg.asarray(1.0))
    if threading.current_thread() is threading.main_thread():
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            f(tg.asarray(1.0))
    for thread in threading.enumerate():
        if thread.name == "tigon-xla":
            thread.join(10)
            assert not thread.is_alive()


def test_calls_from_many_threads():
    f = xla(lambda a: tg.linalg.det(a) * a[0, 0])
    with ThreadPoolExecutor(3) as threads:
        got = list(threads.map(lambda k: float(f(np.eye(2) * k)), range(30)))
    assert_close(got, [k**3 for k in range(30)])


def test_inputs_are_never_changed_or_shared():
    x = np.arange(512.0)
    updated, same = xla(lambda x, i: (x.at[i].set(-1.0), x))(x, tg.asarray(3))
    x[0] = 99
    assert (x[3], float(updated[3]), float(same[0]), float(same[3])) == (3, -1, 0, 3)
    assert not jax.config.jax_enable_x64


def test_lowering_for_cuda():
    def f(ns, xs):
        return [tg.batch(fib)(ns), tg.batch(tg.grad(depth, 1))(ns, tg.sort(xs))]

    concrete = xla(f).get_concrete_function(np.arange(8), np.ones(8))
    function, arguments = concrete._traced.callee.executable.for_shapes(((8,), (8,))).traceable()
    with jax.enable_x64(True):
        exported = jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments)
    assert exported.platforms == ("cuda",)
    assert "stablehlo.while" in exported.mlir_module() and "f32" not in exported.mlir_module()


@pytest.mark.parametrize("how", ["back end", "block around", "block inside"])
def test_a_python_number_that_is_a_size_stays_a_guard(how):
    def f(x, count, rate):
        with tg.device("XLA_CPU:0") if how == "block inside" else contextlib.nullcontext():
            return (x[:count] * rate).sum()

    staged, x = tg.function(f, backend="xla" if how == "back end" else "native"), np.arange(9.0)
    if how == "block around":
        for count in range(3):
            staged(x, count, 0.5)  # The CPU's trace takes any count.
    before = staged.trace_count
    with tg.device("XLA_CPU:0" if how == "block around" else None):
        for count, rate in [(1, 1.0), (2, 2.0), (3, 3.0), (4, 4.0), (4, 5.0), (4, 6.0)]:
            assert staged(x, count, rate) == x[:count].sum() * rate
    assert staged.trace_count - before == 4
