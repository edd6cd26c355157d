"""GradientTape: what it gives, what it keeps, and what it refuses."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import BACKENDS, EXHAUSTIVE, assert_close, one_by_one

import tigon as tg

X = np.array([0.5, -1.0, 2.0])


def watching(*sources, **options):
    tape = tg.GradientTape(**options)
    tape.watch(sources)
    return tape


def everything(x):
    """Most of the tape's features in one function."""
    with watching(x) as outer:
        with watching(x, persistent=True) as inner:
            with inner.stop_recording():
                constant = x * x
            y = {"cube": x * constant, "sine": tg.sin(x)}
        first = inner.gradient(y, [x], {"cube": None, "sine": 2 * tg.ones(3)})[0]
        rows = inner.jacobian(y["sine"], x)
    return first, outer.gradient(first, x), rows


def expected_of_everything(x):
    return x * x + 2 * np.cos(x), 2 * x - 2 * np.sin(x), np.diag(np.cos(x))


def test_nested_persistent_and_paused_tapes():
    assert_close(everything(tg.asarray(X)), expected_of_everything(X))


@pytest.mark.parametrize("backend", BACKENDS)
def test_tapes_stage_and_batch(backend):
    assert_close(tg.function(everything, backend=backend)(X), expected_of_everything(X))
    rows = np.stack([X, 2 * X, -X, X + 1, X / 3])
    assert_close(tg.batch(everything, backend=backend)(rows), one_by_one(everything, rows))


def test_variables_are_watched_unless_told_otherwise():
    a, b, frozen = tg.Variable(2.0), tg.Variable(3.0), tg.Variable(4.0, trainable=False)
    with tg.GradientTape() as tape:
        y = b * a * frozen * a
    assert [id(v) for v in tape.watched_variables()] == [id(b), id(a)]
    assert_close(tape.gradient(y, [a, b, frozen]), [48.0, 16.0, None])
    with watching(frozen, watch_accessed_variables=False) as tape:
        y = a * frozen
    assert_close(tape.gradient(y, (a, frozen)), (None, 2.0))


@pytest.mark.parametrize("staged", [False, True])
def test_a_value_read_before_the_tape_is_a_constant(staged):
    v = tg.Variable(3.0)

    def f():
        before = v.value()
        with tg.GradientTape() as tape:
            y = v * before
        return tape.gradient(y, v)

    assert_close((tg.function(f, backend="numpy") if staged else f)(), 3.0)


def test_a_variable_gets_the_gradients_of_all_its_values():
    v = tg.Variable(3.0)
    with tg.GradientTape() as tape:
        y = v * v
        v.assign(5.0)
        y = y + v * v
    assert_close(tape.gradient(y, v), 16.0)


def test_unconnected_sources():
    x, unused = tg.asarray(X), tg.ones((2, 2), tg.float32)
    with watching(x, unused, persistent=True) as tape:
        y = tg.floor(unused).sum() + x.sum()
    assert tape.gradient(y, unused) is None
    zeros = tape.gradient(y, unused, unconnected_gradients="zero")
    assert zeros.dtype == tg.float32
    assert_close(zeros, np.zeros((2, 2)))
    assert tape.jacobian(y, unused) is None
    assert_close(tape.jacobian(x, unused, "zero"), np.zeros((3, 2, 2)))


def test_sources_may_be_targets_intermediate_or_repeated():
    x = tg.asarray(2.0)
    with watching(x) as tape:
        y = x * x
        z = y * y
    assert_close(tape.gradient([z, z, x], [x, y, z, x]), [65.0, 16.0, 2.0, 65.0])


def test_reset_forgets_and_renews():
    x = tg.asarray(2.0)
    with watching(x) as tape:
        y = x * x
        tape.reset()
        tape.watch(x)
        z = y * x
    assert_close(tape.gradient(z, x), 4.0)
    tape.reset()
    with tape:
        tape.watch(x)
        z = x * x * x
    assert_close(tape.gradient(z, x), 12.0)


def test_a_persistent_tape_records_its_own_gradient():
    x = tg.asarray(2.0)
    with watching(x, persistent=True) as tape:
        slope = tape.gradient(x * x * x, x)
    assert_close(tape.gradient(slope, x), 12.0)


def batch_jacobian(x, w):
    with watching(x) as tape:
        y = tg.tanh(x @ w)
    return tape.batch_jacobian(y, x)


@pytest.mark.parametrize("backend", [None, *BACKENDS])
def test_batch_jacobian(backend):
    x, w = np.random.default_rng(0).normal(size=(4, 3)), np.arange(6.0).reshape(3, 2) / 9
    specs = [tg.TensorSpec([None, 3]), tg.TensorSpec([3, None])]
    f = tg.function(batch_jacobian, specs, backend=backend) if backend else batch_jacobian
    assert_close(f(tg.asarray(x), w), (1 - np.tanh(x @ w) ** 2)[:, :, None] * w.T)


def test_the_jacobian_of_nothing_has_the_right_shape():
    x = tg.asarray(X)
    with watching(x) as tape:
        y = x[:0] * 2
    assert tape.jacobian(y, x).shape == (0, 3)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_thousand_additions_keep_no_intermediate(no_collector):
    x, arrays = tg.ones(100), []
    with watching(x) as tape:
        y = x
        for _ in range(1000):
            y = y + x
            arrays.append(weakref.ref(y._buffer))
    assert [array() is not None for array in arrays] == [False] * 999 + [True]
    assert_close(tape.gradient(y, x), np.full(100, 1001.0))


@pytest.mark.parametrize(
    ("op", "keeps_input", "keeps_result"),
    [
        (tg.exp, False, True),
        (tg.sin, True, False),
        (lambda x: x * tg.ones((2, 2)), False, False),
        (lambda x: x * x, True, False),
        (lambda x: x @ tg.ones((2, 2)), False, False),
        (lambda x: x.sum(axis=0), False, False),
        (lambda x: x[tg.asarray([1, 0])], False, False),
        (lambda x: x.at[0].set(1.0), False, False),
        (lambda x: tg.concat([x, x]), False, False),
    ],
)
def test_only_what_the_gradient_reads_is_kept(op, keeps_input, keeps_result, no_collector):
    source = tg.ones((2, 2))
    with watching(source) as tape:
        x = source + 1.0
        y = op(x)
        total = (y + 1.0).sum()
    references = weakref.ref(x), weakref.ref(y)
    del x, y
    assert [reference() is not None for reference in references] == [keeps_input, keeps_result]
    assert_close(tape.gradient(total, source), tg.jacobian(lambda x: op(x).sum())(source + 1.0))


def test_the_backward_pass_frees_as_it_goes(no_collector):
    x, results, alive = tg.ones(3), [], []
    with watching(x) as tape:
        y = x
        for _ in range(5):
            y = tg.tanh(y)
            results.append(weakref.ref(y))
        y = y.sum()

    def count(name, *_):
        if name == "chain":
            alive.append(sum(result() is not None for result in results))

    with tg.op_callback(count):
        tape.gradient(y, x)
    assert alive == [5, 4, 3, 2, 1]


def test_no_gradient_is_computed_that_nobody_asked_for():
    a, b, names = tg.asarray(1.0), tg.asarray(2.0), []
    with watching(a, b) as tape:
        y = tg.sin(a) + tg.sinh(b)
    with tg.op_callback(lambda name, *_: names.append(name)):
        tape.gradient(y, a)
    assert "cos" in names and "cosh" not in names


def test_a_new_tensor_with_a_dead_ones_id_is_not_tracked():
    x = tg.asarray(1.0)
    with watching(x) as tape:
        total = x
        for _ in range(50):
            x * 100.0
            total = total + tg.asarray(1.0)
    assert_close(tape.gradient(total, x), 1.0)


def test_very_many_ops_are_walked_and_freed_without_recursion(no_collector):
    """The thread has less than a byte of stack for each op."""

    def slope():
        x, one = tg.ones(1), tg.ones(1)
        with watching(x) as tape:
            y = x * 3.0
            for _ in range(1_000_000 if EXHAUSTIVE else 300_000):
                y = y + one
        return tape.gradient(y, x)

    usual = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            assert_close(pool.submit(slope).result(), np.array([3.0]))
    finally:
        threading.stack_size(usual)


def test_errors_say_what_is_wrong():
    x = tg.asarray(X)
    with watching(x, persistent=True) as tape:
        y = x * x
        with pytest.raises(RuntimeError, match="already active"), tape:
            pass
    for error, message, call in [
        (TypeError, r"watch: .*int64\[2\].*not a float", lambda: tape.watch(tg.arange(2))),
        (TypeError, r"gradient: .*int64", lambda: tape.gradient(y, tg.arange(2))),
        (TypeError, "got ndarray", lambda: tape.watch(X)),
        (TypeError, "target must be a tensor", lambda: tape.gradient(y.numpy(), x)),
        (ValueError, r"float64\[2\].*float64\[3\]", lambda: tape.gradient(y, x, tg.ones(2))),
        (ValueError, "do not match the target", lambda: tape.gradient([y, y], x, [y])),
        (ValueError, "'none' or 'zero'", lambda: tape.gradient(y, x, None, "zeros")),
        (ValueError, "same size along axis 0", lambda: tape.batch_jacobian(y[:2], x)),
        (RuntimeError, "not recording", lambda: tape.stop_recording().__enter__()),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("method", ["gradient", "jacobian"])
def test_a_tape_is_used_up_by_one_derivative(method):
    x = tg.asarray(X)
    with watching(x) as tape:
        y = x * x
    getattr(tape, method)(y, x)
    with pytest.raises(RuntimeError, match=r"used up.*persistent=True"):
        tape.gradient(y, x)


def test_a_tape_cannot_be_asked_about_what_it_did_not_see():
    x = tg.asarray(2.0)

    def inside_a_branch(x):
        with watching(x) as tape:
            return tape.gradient(x * x, x) if x > 0 else x

    with pytest.raises(tg.StagingError, match="across the edge"):
        tg.function(inside_a_branch)(x)
    with watching(x) as tape, pytest.raises(tg.StagingError, match="across the edge"):
        tg.function(lambda x: tape.gradient(x * x, x))(x)


def test_a_staged_branch_may_ask_about_what_came_before():
    def f(x):
        with watching(x) as tape:
            y = x * x
        return tape.gradient(y, x) if x > 0 else -tape.gradient(y, x)

    assert_close(tg.batch(f, backend="numpy")(np.array([3.0, -1.0])), np.array([6.0, 2.0]))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_variable_that_a_staged_loop_assigns(backend):
    v = tg.Variable(2.0)

    def f(x):
        with tg.GradientTape() as tape:
            while x < 10:
                x = x * v
                v.assign_add(1.0)
        return tape.gradient(x, v)

    assert_close(tg.function(f, backend=backend)(np.array(1.0)), 3.0 * 4 + 2 * 4 + 2 * 3)
