"""A few elements of a large variable are written in place, and nobody can tell."""

import sys
import threading

import numpy as np
import pytest
from support import BACKENDS

import tigon as tg


def address(variable):
    return variable.numpy().ctypes.data


def recorder(backend="native"):
    rows, count = tg.Variable(np.zeros((4096, 32))), tg.Variable(0)

    def record(i, row):
        before = rows[i, 0]
        count.assign_add(1)
        rows.assign(rows.at[i].set(row))
        rows.assign(rows.at[tg.stack([i, i]), 1].add(1.0))
        return before

    return rows, count, tg.function(record, backend=backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_keeps_its_array(backend):
    rows, count, record = recorder(backend)
    expected, addresses = np.zeros((4096, 32)), set()
    for n, i in enumerate([3, -1, 3, 7]):
        assert record(tg.asarray(i), np.full(32, n + 1.0)) == expected[i, 0]
        expected[i] = n + 1
        expected[i, 1] += 2
        addresses.add(address(rows))
    assert len(addresses) == 1 and count == 4
    assert np.array_equal(rows, expected)


@pytest.mark.parametrize(
    "hold", [tg.Variable.value, tg.Variable.numpy, lambda v: v[:2], tg.Variable]
)
def test_what_holds_the_old_value_keeps_it(hold):
    rows, _, record = recorder()
    record(tg.asarray(5), np.ones(32))
    held = hold(rows)
    record(tg.asarray(0), np.ones(32))
    assert not np.asarray(held)[0].any() and rows[0, 0] == 1


def test_an_error_leaves_it_as_it_was():
    rows, count, record = recorder()
    with pytest.raises(IndexError, match="4096"):
        record(tg.asarray(4096), np.ones(32))
    assert not rows.numpy().any() and count == 0


def at_each_line(call, action):
    """Call `action` before each line of Tigon's that runs, as a thread or a signal might come."""

    def trace(frame, event, arg):
        action()
        return trace

    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(None)


def test_a_reader_at_any_moment_gets_a_whole_value_that_stays():
    rows, _, record = recorder()
    moments, args = [], (tg.asarray(2), np.ones(32))
    record(*args)
    at_each_line(lambda: record(*args), lambda: moments.append(None))
    outcomes = set()
    for moment in range(len(moments) - 150, len(moments)):  # The commit, and a little before it.
        record(tg.asarray(2), np.zeros(32))
        clock, held = iter(range(10**6)), []

        def read(moment=moment, clock=clock, held=held):
            if next(clock) == moment:
                held.append(rows.value())

        at_each_line(lambda: record(*args), read)
        assert rows[2].sum() == 34
        record(tg.asarray(2), np.full(32, 9.0))
        outcomes.update(float(value.sum()) for value in held)
    assert outcomes == {2, 34}


def test_readers_on_other_threads():
    rows, done, torn = tg.Variable(np.zeros((1 << 11, 1 << 10))), threading.Event(), []

    @tg.function
    def bump():
        rows.assign(rows.at[np.array([0, 1, 2])].add(1.0))
        rows.assign(rows.at[np.array([-1, -2])].add(1.0))

    def read():
        while not done.wait(0.001):
            value = rows.numpy()
            torn.append(value[0, 0] != value[-2, -1])
            del value

    reader, addresses = threading.Thread(target=read), []
    reader.start()
    for _ in range(300):
        bump()
        addresses.append(address(rows))
    done.set()
    reader.join()
    assert not any(torn) and rows.numpy().sum() == 300 * 5 * 1024
    assert np.count_nonzero(np.diff(addresses)) < 200


def test_a_read_after_the_write_sees_it():
    rows = tg.Variable(np.zeros(1 << 17))

    @tg.function
    def bump(i):
        rows.assign(rows.at[i].add(1.0))
        total = rows.sum()
        rows.assign(rows.at[i + 1].set(total))
        return total

    assert [float(bump(tg.asarray(i))) for i in (0, 1, 5)] == [1, 3, 7]
    assert rows[:7].numpy().tolist() == [1, 2, 3, 0, 0, 1, 7]
