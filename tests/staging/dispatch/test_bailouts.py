"""Errors of compiled code meet the program's handlers, and leave what plain Python would."""

import contextlib
import types

import numpy as np
import pytest
from staging.series import outcome, series
from support import BACKENDS, assert_close, one_by_one

import tigon as tg

X = tg.asarray(1.0)
SIGNS = [X, -X, X, -X]


def factor(a):
    try:
        return tg.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return tg.linalg.cholesky(a + 2 * tg.eye(1))


@series(traces=1, eager_calls=2, backend="native")
def test_an_error_of_an_op_is_caught(stage):
    f = stage(factor)
    for x in SIGNS:
        yield f(x * tg.ones((1, 1)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_under_batch_and_grad(backend):
    slope = tg.grad(lambda a: tg.sum(factor(a)))
    for rows in ([1.0, 4.0], [1.0, -1.0]):
        a = np.reshape(rows, (2, 1, 1))
        assert_close(tg.batch(slope, backend=backend)(a), one_by_one(slope, a))


@series(traces=2, eager_calls=4)
def test_an_index_that_is_caught_or_suppressed(stage):
    def catches(x):
        try:
            return tg.arange(3)[int(x) * 2 + 1 - 2]
        except LookupError:
            return -1

    def suppresses(x):
        with contextlib.suppress(IndexError):
            x = tg.ones(2)[int(x) * 3 - 3]
        return x

    for f in map(stage, (catches, suppresses)):
        yield from (f(x * 1) if x > 0 else f(x * 2) for x in SIGNS)


@series(traces=1, eager_calls=2, backend="native")
def test_finally_and_output_that_is_not_repeated(stage):
    weight, log = tg.Variable(1.0), []

    @stage
    def evaluate(x):
        old = weight.value()
        weight.assign(100.0)
        print("start", x)
        log.append(x)
        try:
            if x < 0:
                raise ValueError("negative")
            return x * weight
        finally:
            weight.assign(old)
            print("end")

    for x in SIGNS:
        yield outcome(evaluate, x), weight, list(log)


@series(traces=3, eager_calls=2, backend="native")
def test_the_fast_path_bails_out_too(stage):
    @stage
    def f(x, i):
        print("at", i)
        try:
            return tg.grad(lambda y: (print("inside"), y[i])[1])(x)
        except IndexError:
            return -x

    for i in (0, 1, 5, 1, 0, 7):
        yield f(tg.ones(2), tg.asarray(i))


@series(eager_calls=4)
def test_context_managers_see_the_error(stage):
    state = types.SimpleNamespace(depth=0, failures=0)

    class Transaction:
        def __enter__(self):
            state.depth += 1

        def __exit__(self, kind, error, traceback):
            state.depth -= 1
            state.failures += kind is not None
            return True

    @contextlib.contextmanager
    def counted():
        try:
            yield
        except AssertionError:
            state.failures += 10

    for manager in (Transaction, counted):

        @stage
        def f(x, manager=manager):
            with manager():
                assert x > 0
            return x

        for x in SIGNS:
            yield f(x), dict(vars(state))


@series(eager_calls=5)
def test_assignments_before_an_error_stay(stage):
    state = types.SimpleNamespace(calls=0, last=None)

    @stage
    def f(x, i):
        state.calls += 1
        assert x > 0
        state.last = tg.arange(2)[i]
        state.calls += 10

    for x, i in [(X, 0), (-X, 0), (X, 9), (X, 1), (-X, 1)]:
        yield outcome(f, x, tg.asarray(i)), dict(vars(state))

    @stage
    def always(x):
        state.calls += 1
        raise KeyError

    yield outcome(always, X), outcome(always, X), state.calls


@series(traces=4)
def test_a_long_loop_over_python_numbers_is_unrolled_when_they_do_not_fit(stage):
    def exponential(x):
        total, factorial = 0.0, 1
        for k in range(1, 100):
            factorial *= k
            total = total + x**k / factorial
        return total

    for f in map(stage, (exponential, lambda x: sum(x * 2**-k for k in range(100)))):
        yield f(X * 0.7), f(X * 0.2)


@series(traces=1, eager_calls=1)
def test_the_mean_of_nothing(stage):
    @stage
    def mean(x):
        kept = [v for v in x if v > 5]
        return sum(kept) / len(kept)

    yield outcome(mean, tg.ones(3)), outcome(mean, tg.arange(3.0) * 6)


def test_an_error_of_the_user_has_no_context_of_ours():
    state = types.SimpleNamespace(calls=0)

    @tg.function(backend="numpy")
    def f(x):
        state.calls += 1
        assert x > 0

    with pytest.raises(AssertionError) as caught:
        f(-X)
    assert caught.value.__context__ is None


def test_a_function_that_needs_its_handler_is_not_saved(tmp_path):
    concrete = tg.function(factor).get_concrete_function(tg.ones((1, 1)))
    with pytest.raises(tg.StagingError, match="would have to catch"):
        tg.save(concrete, tmp_path / "f.tigon")


@series(traces=2, eager_calls=2)
def test_an_error_keeps_its_cause_and_its_context(stage):
    def caused(x):
        if x < 0:
            raise KeyError("k") from ValueError("why")

    def while_handling(x):
        try:
            int("a")
        except ValueError:
            if x < 0:
                raise AssertionError  # noqa: B904

    for f in map(stage, (caused, while_handling)):
        yield f(tg.asarray(1.0))
        with pytest.raises((KeyError, AssertionError)) as raised:
            f(tg.asarray(-1.0))
        yield repr(raised.value.__cause__), repr(raised.value.__context__)
