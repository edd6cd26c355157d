"""Functions split between the local CPU and XLA's, or devices that note what they are given."""

import os
import threading

import numpy as np
import pytest
from fuzz.tensors.judging import judge
from fuzz.tensors.programs import random_program
from support import assert_close, one_by_one

import tigon as tg
from tigon.backends.devices.device import FunctionDevice
from tigon.backends.devices.local import run_here
from tigon.core import devices
from tigon.graph.ir import all_nodes
from tigon.transforms.reverse import expand_gradients

XLA, A, B = "XLA_CPU:0", "FAKE:0", "FAKE:1"
X = tg.asarray([0.5, 1.0, 1.5])


class Noting(FunctionDevice):
    def __init__(self, name):
        self.name, self.pieces, self.before = name, [], lambda: None

    @property
    def ops(self):
        return {name for piece in self.pieces for name in piece}

    def run(self, function, args, backend):
        self.pieces.append({node.primitive.name for node in all_nodes(expand_gradients(function))})
        self.backend = backend
        self.before()
        return run_here(function, args, "numpy")


@pytest.fixture
def fakes(monkeypatch):
    found = {name: Noting(name) for name in (A, B)}
    monkeypatch.setattr(devices, "sources", [lambda: found])
    return found[A], found[B]


def staged(f):
    return tg.function(f, backend="numpy")


def split(x):
    with tg.device(A):
        a = tg.sin(x)
    with tg.device(B):
        b = tg.exp(x * 2)
        return tg.sum(a * b)


def unsplit(x):
    return tg.sum(tg.sin(x) * tg.exp(x * 2))


def test_eager_ops_on_xla():
    with tg.device("/device:xla_cpu:0") as name:
        y = tg.sin(X) * 2 + tg.ones(3)
        assert name == y.device == tg.asarray(1.0).device == XLA
        assert y[y > 2].tolist() == y.tolist()[1:]
        with tg.device("CPU:0"):
            assert (y + 1).device == "CPU:0"
        with pytest.raises(IndexError, match="index 3"):
            y[tg.asarray(3)]
    assert_close(y, np.sin(X.numpy()) * 2 + 1)
    assert (y + 1).device == "CPU:0" and tg.execute("cos", [X], device=XLA)[0].device == XLA


def test_a_function_split_with_xla():
    def f(x):
        with tg.device(XLA):
            while tg.sum(x) < 10:
                x = x * x + 0.5
        return x, tg.sum(tg.log(x))

    (y, total), slope = staged(f)(X), tg.grad(lambda x: f(x)[1])
    assert (y.device, total.device) == (XLA, "CPU:0")
    assert_close([y, total, staged(slope)(X)], [*f(X), slope(X)])


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(ValueError, match=f"unknown device 'TPU:7'.* 'CPU:0', .*'{XLA}'"):
        staged(lambda: tg.device("TPU:7"))()
    with pytest.raises(ValueError, match=r"only in a `with tigon\.cluster"):
        tg.device("/job:worker/task:0")


def test_one_piece_for_each_device_and_stage(fakes):
    f = staged(split)
    assert_close(f(X), unsplit(X))
    assert fakes[0].pieces == [{"call", "sin"}] and len(fakes[1].pieces) == 2
    assert f(X).device == B and f"sin(%0) on {A}" in f.explain()


def test_independent_pieces_run_at_the_same_time(fakes):
    def f(x):
        total = 0
        for number, name in enumerate((A, B)):
            part = x[number] * 2
            with tg.device(name):
                part = tg.sin(part)
            total = total + part
        return total

    meeting = threading.Barrier(2, timeout=60)
    fakes[0].before = fakes[1].before = meeting.wait
    assert_close(staged(f)(X), np.sin(1) + np.sin(2))


@pytest.mark.parametrize(
    "slope",
    [tg.grad(split), staged(tg.grad(split)), tg.grad(staged(split))],
    ids=["eager", "gradient in function", "gradient of function"],
)
def test_gradients_run_where_the_forward_op_ran(fakes, slope):
    assert_close(slope(X), tg.grad(unsplit)(X))
    assert "cos" in fakes[0].ops - fakes[1].ops and "exp" in fakes[1].ops - fakes[0].ops


def test_without_a_thread_to_spare_pieces_run_in_turn(fakes, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_close(staged(split)(X), unsplit(X))


def test_a_gradient_follows_the_forward_op_in_and_out_of_a_block(fakes):
    with tg.GradientTape(persistent=True) as tape:
        tape.watch(X)
        here = tg.sinh(X)
        with tg.device(A):
            there = staged(tg.sin)(X)
    with tg.device(B):
        slopes = [tape.gradient(y, X) for y in (here, there)]
    assert_close(slopes, [np.cosh(X), np.cos(X)])
    assert "cos" in fakes[0].ops and not {"cosh", "cos"} & fakes[1].ops


def test_a_block_around_a_call_is_not_part_of_the_trace(fakes):
    f = staged(lambda x: tg.cos(x))
    with tg.device(A):
        assert f(X).device == A
    assert f(X).device == "CPU:0" and f.trace_count == len(fakes[0].pieces) == 1


def test_jumps_leave_a_block(fakes):
    block = tg.device(A)

    def f(x):
        while x < 10:
            with block:
                if x > 3:
                    return tg.sin(x)
                x = x + 1
            x = tg.sqrt(x) * 2
        return tg.cos(x)

    assert_close(one_by_one(staged(f), [0.0, 20.0]), one_by_one(f, [0.0, 20.0]))
    assert "sin" in fakes[0].ops and not {"sqrt", "cos"} & fakes[0].ops


def ping(x, n):
    if n == 0:
        return x
    with tg.device(A):
        x = tg.sin(x) + 1
    while x > 1.2:
        with tg.device(B):
            x = x * 0.9 - tg.tanh(x) * 0.1
    return ping(x, n - 1) * x


def ping_here(x, n):
    if n == 0:
        return x
    x = tg.sin(x) + 1
    while x > 1.2:
        x = x * 0.9 - tg.tanh(x) * 0.1
    return ping_here(x, n - 1) * x


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        tg.grad,
        lambda f: tg.grad(tg.grad(f)),
        lambda f: lambda x, n: tg.jvp(lambda x: f(x, n), [x], [tg.ones(())]),
    ],
    ids=["value", "gradient", "second derivative", "forward"],
)
def test_loops_recursion_and_batches_across_devices(fakes, transform):
    ns = np.array([2, 0, 3])
    expected = one_by_one(transform(ping_here), X, ns)
    assert_close(one_by_one(staged(transform(ping)), X, ns), expected)
    assert_close(tg.batch(transform(ping), backend="numpy")(X, ns), expected)
    assert "sin" in fakes[0].ops - fakes[1].ops and "tanh" in fakes[1].ops - fakes[0].ops


@pytest.mark.parametrize("seed", range(40 if os.environ.get("TIGON_EXHAUSTIVE") == "1" else 4))
def test_random_programs_with_random_devices(fakes, seed):
    rng, lines = np.random.default_rng(seed), []
    for line in random_program(seed).splitlines():
        indent = line[: len(line) - len(line.lstrip())]
        if indent and "= " in line and not line.endswith(":") and rng.random() < 0.5:
            lines += [f"{indent}with tg.device('FAKE:{rng.integers(2)}'):", f"    {line}"]
        else:
            lines.append(line)
    grade, detail = judge("\n".join(lines), ["numpy"])["numpy"]
    assert not grade.is_failure, detail


def test_the_first_error_in_program_order_wins(fakes, capsys):
    @staged
    def f(x, i, j):
        with tg.device(A):
            a = x[i]
        with tg.device(B):
            b = x[j]
        print("reached")
        return a + b

    later_has_run = threading.Event()
    fakes[0].before, fakes[1].before = lambda: later_has_run.wait(60), later_has_run.set
    for i, j in [(5, 7), (0, 7)]:
        with pytest.raises(IndexError, match=f"index {i or j} "):
            f(X, tg.asarray(i), tg.asarray(j))
    assert not capsys.readouterr().out


def test_a_stateful_call_keeps_its_order_and_gives_none(fakes, capsys):
    total = tg.Variable(1.0)

    @staged
    def f(x):
        for name in (A, B, A, "CPU:0"):
            with tg.device(name):
                total.assign(total * 2 + x)
                print(name, total.value())

    concrete = f.get_concrete_function(tg.asarray(1.0))
    assert tg.partitioned_call([tg.asarray(1.0)], concrete, tout=[]) is None
    assert capsys.readouterr().out.split() == [A, "3.0", B, "7.0", A, "15.0", "CPU:0", "31.0"]
    staged(lambda x: tg.partitioned_call([x], concrete))(tg.asarray(0.0))
    assert float(total) == 31 * 16


def test_partitioned_call_and_its_options(fakes):
    concrete = staged(split).get_concrete_function(tg.TensorSpec([None]))
    name, expected = tg.FunctionLibrary.default().add(concrete, "split_in_test"), unsplit(X)
    try:
        for f in (concrete, name, tg.formats.NameAttrList(name=name)):
            assert_close(tg.partitioned_call([X], f, tout=[tg.float64]), expected)
        slope = tg.grad(lambda x: tg.partitioned_call([x], name))
        assert_close([slope(X), staged(slope)(X)], [tg.grad(unsplit)(X)] * 2)
    finally:
        tg.FunctionLibrary.default().remove(name)
    assert fakes[0].backend == "numpy"
    assert_close(tg.partitioned_call([X], concrete, executor_type="native"), expected)
    assert fakes[0].backend == "native"


def test_optimisation_can_be_switched_off(monkeypatch):
    calls = []
    monkeypatch.setattr(tg.cos, "numpy", lambda x: calls.append(x) or np.cos(x))
    concrete = staged(lambda x: tg.cos(x) + tg.cos(x)).get_concrete_function(X)
    for config, count in [(None, 1), ({"optimise": False}, 2)]:
        calls.clear()
        assert_close(tg.partitioned_call([X], concrete, config=config), 2 * np.cos(X))
        assert len(calls) == count


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"args": X}, TypeError, "`args` must be a list"),
        ({"f": tg.sin}, TypeError, "`f` must be a function's name"),
        ({"tout": [tg.float32]}, TypeError, r"`tout` is \['float32'\], but .* \['float64'\]"),
        ({"executor_type": "fast"}, ValueError, "unknown back end 'fast'; choose from 'native'"),
        ({"config": {"speed": 1}}, ValueError, "its one setting is 'optimise'"),
        ({"config": {"optimise": False}, "executor_type": "xla"}, ValueError, "always optimises"),
    ],
)
def test_bad_arguments_are_refused_before_any_effect(options, error, message):
    total = tg.Variable(0.0)
    concrete = staged(lambda x: total.assign_add(1) + x).get_concrete_function(X)
    with pytest.raises(error, match=message):
        tg.partitioned_call(**{"args": [X], "f": concrete, **options})
    assert float(total) == 0
