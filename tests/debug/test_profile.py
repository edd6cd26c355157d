"""`profile`."""

import itertools
import json

import tigon as tg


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
