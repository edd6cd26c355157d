"""`execute`, `list_ops`, `device` and `op_callback`."""

import numpy as np
import pytest
from support import BACKENDS, assert_close

import tigon as tg

A = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "expected"),
    [
        ("add", [A, 1], None, [A + 1]),
        ("matmul", (A, A.T), {}, [A @ A.T]),
        ("sum", [A], {"axis": 1, "keepdims": True}, [A.sum(1, keepdims=True)]),
        ("concat", [A, A], {"axis": 1}, [np.hstack([A, A])]),
        ("unstack", [A], None, list(A)),
        ("broadcast_arrays", [A, A[0]], None, list(np.broadcast_arrays(A, A[0]))),
    ],
)
def test_execute_gives_a_list(name, inputs, attrs, expected):
    def run():
        return tg.execute(name, inputs, attrs, device="/cpu:0", num_outputs=len(expected))

    assert name in tg.list_ops()
    assert_close(run(), expected)
    assert_close(tg.function(run, backend="numpy")(), expected)


def test_execute_is_differentiable_and_knows_the_users_ops():
    tg.define_op("test_twice", lambda x: 2 * x, lambda x: x, lambda g, y, x: 2 * g)
    assert "test_twice" in tg.list_ops()
    assert_close(tg.grad(lambda x: tg.execute("test_twice", [x * x])[0])(3.0), 12.0)


def test_what_a_callback_saw_can_be_executed_again():
    seen = []
    with tg.op_callback(lambda *op: seen.append(op)):
        x = tg.asarray(A)
        tg.grad(lambda x: tg.concat([tg.asin(x / 9) @ x.T, x[:, 1:]]).reshape(-1)[[0, 3]].max())(x)
    assert {"dot", "arcsin", "gather", "chain", "max"} <= {name for name, *_ in seen}
    for name, inputs, attrs, outputs in seen:
        assert_close(tg.execute(name, inputs, attrs), outputs)


def test_the_list_holds_only_ops():
    assert {"while", "invoke", "const", "grad", "execute", "finfo", "pi"}.isdisjoint(tg.list_ops())


@pytest.mark.parametrize(
    ("error", "message", "args", "options"),
    [
        (ValueError, "no op named 'MatMul'; did you mean 'matmul'", ("MatMul", [A, A]), {}),
        (ValueError, "list_ops", ("zzzzzz", []), {}),
        (TypeError, "sum: .*unexpected keyword argument 'dim'", ("sum", [A], {"dim": 0}), {}),
        (TypeError, "add: missing", ("add", [A]), {}),
        (TypeError, "add: too many", ("add", [A, A, A]), {}),
        (TypeError, "`inputs` must be a list", ("sin", A), {}),
        (TypeError, "`attrs` must be a dict", ("sin", [A], [1]), {}),
        (ValueError, "sin: `num_outputs` is 2, but it has 1", ("sin", [A]), {"num_outputs": 2}),
        (ValueError, "unknown device 'GPU:0'", ("sin", [A]), {"device": "GPU:0"}),
    ],
)
def test_errors(error, message, args, options):
    with pytest.raises(error, match=message):
        tg.execute(*args, **options)


def test_staged_code_takes_no_unchecked_attributes():
    with pytest.raises(tg.StagingError, match="primitive `transpose`"):
        tg.function(lambda x: tg.execute("transpose", [x], {"axes": (0, 0)}))(A)


def test_the_cpu_has_tensorflows_spellings():
    full = "/job:localhost/replica:0/task:0/device:CPU:0"
    for name in ["CPU:0", "cpu", "/cpu:0", "/CPU:0", "/device:CPU:0", "device:CPU:*", full, None]:
        with tg.device(name) as found:
            assert tg.ones(1).device == found == "CPU:0"
    for name in ["GPU:99", "/cpu:1", "/job:worker/device:CPU:0", "cpux"]:
        with pytest.raises(ValueError, match="the known devices are: 'CPU:0'"):
            tg.device(name)


def test_a_callback_sees_each_op_once_and_not_its_own():
    seen, x = [], tg.asarray(A)

    def note(name, inputs, attrs, outputs):
        seen.append((name, [i.shape for i in inputs], attrs, float(outputs[0].sum())))

    with tg.op_callback(note):
        (x + x).sum(axis=0)
    x * x
    assert seen == [("add", [(2, 3)] * 2, {}, 30.0), ("sum", [(2, 3)], {"axes": (0,)}, 30.0)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_callback_sees_what_each_member_of_a_staged_call_runs(backend):
    def halve_until_small(x):
        while x > 1:
            x = tg.sqrt(x)
            if x < 3:
                return x
        return x

    seen, f = [], tg.batch(halve_until_small, backend=backend)
    xs = np.array([16.0, 0.5, 4.0])
    expected = f(xs)
    with tg.op_callback(lambda name, xs, _, ys: name == "sqrt" and seen.append(float(ys[0]))):
        assert_close(f(xs), expected)
        assert f(xs[:0]).shape == (0,)
    assert seen == [4.0, 2.0, 2.0]


def test_a_callback_sees_tangents_wherever_it_is_entered():
    names, x = [], tg.asarray(1.0)
    with tg.ForwardAccumulator(x, 1.0), tg.op_callback(lambda name, *_: names.append(name)):
        tg.sin(x)
    assert sorted(names) == ["chain", "cos", "sin"]


@pytest.mark.parametrize(
    "make",
    [lambda: tg.op_callback(print), tg.profile, tg.debug.check_numerics, tg.CancellationToken],
)
def test_instruments_are_refused_inside_a_staged_function(make):
    instrument = make()

    def f(x):
        with instrument:
            return x + 1

    with pytest.raises(tg.StagingError, match="around the call"):
        tg.function(f)(A)
