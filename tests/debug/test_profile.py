"""`profile`."""

import itertools
import json
import linecache

import numpy as np
import pytest

import tigon as tg
from tests.native.compared import generate_for_host
from tigon.core.types import TensorType
from tigon.graph.builder import build


@tg.function(backend="numpy")
def double(x):
    return x + x


def profiled():
    x = tg.ones(3, tg.float32)
    with tg.profile() as timings:
        with tg.GradientTape() as tape:
            tape.watch(x)
            y = double(tg.sin(tg.sin(x)))
        tape.gradient(y, x)
    tg.sin(x)
    return timings


def test_the_table_counts_ops_gradients_and_staged_calls():
    timings = profiled()
    rows = timings.rows()
    calls = {row.name: row.calls for row in rows}
    expected = {"sin": 2, "cos": 2, "double (staged)": 1, "double.vjp (staged)": 1}
    assert expected.items() <= calls.items() and "add" not in calls
    assert [row.seconds for row in rows] == sorted((row.seconds for row in rows), reverse=True)
    lines = str(timings).splitlines()
    assert lines[0].split()[:2] == ["op", "calls"]
    assert all(line.startswith(row.name) for line, row in zip(lines[1:], rows, strict=True))


def test_the_chrome_trace_has_an_event_for_each_op(tmp_path):
    timings = profiled()
    timings.save_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == sum(row.calls for row in timings.rows())
    assert {"name": "sin", "ph": "X", "args": {"inputs": "float32[3]"}}.items() <= events[0].items()
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(events))


def test_an_empty_profile_has_only_its_heading():
    with tg.profile() as timings:
        pass
    assert timings.rows() == [] and len(timings.table().splitlines()) == 1


def by_source(timings):
    """Each row of compiled code, by the text of its lines and its kind."""
    return {
        (*[linecache.getline(*place).strip() for place in row.places], row.kind): row
        for row in timings.lines()
    }


in_python = tg.define_op("in_python", np.cos, lambda x: x)


@tg.function
def mixed(x, trips):
    total = 0.0
    for i in range(trips):
        y = tg.exp(x)
        x = y / 3
        changed = x.at[i].set(0.0)
        total += tg.sort(changed)[5] + x[i + 1]
        if i % 2:
            total += in_python(total)
    return total


def test_native_code_is_shown_by_line_with_host_calls_and_copies():
    args = np.linspace(0, 1, 5000), tg.asarray(6)
    expected = mixed(*args)
    with tg.profile() as timings:
        assert mixed(*args) == expected == mixed(*args)
    rows = by_source(timings)
    assert rows["total += in_python(total)", "host call"].calls == 6
    assert rows["changed = x.at[i].set(0.0)", "copy"].calls == 12
    assert ("y = tg.exp(x)", "x = y / 3", "") in rows
    assert ("total += tg.sort(changed)[5] + x[i + 1]", "") in rows
    assert ("for i in range(trips):", "") in rows
    (whole,) = (row for row in timings.rows() if row.name == "mixed (staged)")
    assert 0 < sum(row.seconds for row in rows.values()) <= whole.seconds
    assert "[host call x6] total += in_python(total)" in timings.table()


def test_host_calls_are_counted_on_every_thread():
    f = tg.batch(lambda x: in_python(tg.sin(x)).sum())
    with tg.profile() as timings:
        f(np.ones((300, 1000)))
    assert [row.calls for row in timings.lines() if row.kind == "host call"] == [300]


def test_an_update_in_the_callers_memory_is_no_copy():
    @tg.jit
    def mark(flags, trips):
        for i in range(trips):
            flags[i * i] = 1

    flags = np.zeros(1 << 20)
    with tg.profile() as timings:
        mark(flags, 30)
    assert flags.sum() == 30
    assert [row.kind for row in timings.lines()] == [""]


def test_a_call_that_fails_keeps_its_lines():
    with tg.profile() as timings, pytest.raises(IndexError):
        mixed(np.ones(5000)[:200], tg.asarray(300))
    assert by_source(timings)["total += in_python(total)", "host call"].calls == 99


def test_other_code_has_no_timers():
    function = build("f", [TensorType(np.dtype(float), (1000,))], lambda x: [in_python(x + 1)])
    assert "timer" not in str(generate_for_host(function).module)
