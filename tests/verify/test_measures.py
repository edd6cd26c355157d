"""The comparisons of output and of values, and the arithmetic of timing."""

import numpy as np
import pytest

from tigon.verify import output, timing
from tigon.verify.probe import checkpoints, frameworks, values
from tigon.verify.records import CallPath, TrialRun


@pytest.fixture(autouse=True)
def _numpy(monkeypatch):
    monkeypatch.setattr(frameworks, "numpy", np)


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("loss 0.1234", "loss 0.1235", True),
        ("loss 0.1234", "loss 0.1237", False),
        ("[1.  2.5]", "[1.0000001 2.5      ]", True),
        ("-0.000", "0.000", True),
        ("1e-08", "1.0000001e-08", True),
        ("step 1000000", "step 1000001", False),
        ("loss nan", "loss 0.5", False),
        ("took 1.5 s, 3ms/step, 20.1it/s", "took 0.2 s, 1ms/step, 99.0it/s", True),
        ("loop_time: 20.3", "loop_time: 4.1", True),
        ("3 samples", "4 samples", False),
        ("12:00:01 <f at 0x7f0000001>", "12:00:09 <f at 0x7f0000abc>", True),
        ("10%\r50%\r100%\ndone", "100%\ndone", True),
        ("a\nb", "a", False),
        ("a\n\n", "a\n", False),
        (
            "..\n2 passed in 1.0s",
            "..\n=== warnings summary ===\nx\n2 passed, 1 warning in 2s",
            True,
        ),
    ],
)
def test_output(first, second, same):
    assert (not any(output.mismatches(first, second, 1e-5))) == same


def test_a_sketch_keeps_the_distance_between_arrays():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(300, 70))
    for change in (np.full(a.shape, 0.01), a[::-1] - a, np.eye(300, 70) * (np.arange(70) == 5)):
        sketches = [np.array(values.summary(array)[2]) for array in (a, a + change)]
        ratio = np.linalg.norm(sketches[0] - sketches[1]) / np.linalg.norm(change)
        assert 0.5 < ratio < 2


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (3, np.int32(3), True),
        ("px", np.array(b"px"), True),
        (np.arange(99), np.arange(99)[::-1], False),
        (np.ones((2, 3)), np.ones((3, 2)), False),
        (np.array([np.nan, 0]), np.array([0, np.nan]), False),
        (np.array([np.inf]), np.array([-np.inf]), False),
        (None, [], False),
    ],
)
def test_summaries(a, b, same):
    assert (values.summary(a)[1:3] == values.summary(b)[1:3]) == same


def test_an_update_is_judged_by_its_own_size():
    before = {"w": np.full(9, 100.0)}
    error, path, _ = checkpoints.update_error(before, {"w": before["w"] + 1e-6}, before)
    assert (round(error, 3), path) == (1, "w")
    assert checkpoints.result_error(before, {"w": before["w"] + 1e-6}, before)[0] > 0.99
    assert checkpoints.drift(before, {"w": np.nextafter(before["w"], 0)})[0] == 0
    assert checkpoints.drift(before, {"w": before["w"] * np.nan})[0] == checkpoints.UNLIKE


def run_of(**site):
    site = {"traces": 0, "tracing_calls": 0, "tracing_seconds": 0, "calls": 10} | site
    site.setdefault("cpu_seconds", site["seconds"])
    return TrialRun(frozenset(), 0, 0, True, True, {CallPath(0, (7,)): site}, frozenset(), "", "")


def test_tracing_counts_against_a_change():
    staged = run_of(seconds=48, traces=1, tracing_calls=1, tracing_seconds=39)
    measured = timing.measure(7, (), [run_of(seconds=30)], [staged])
    assert (measured.speedup, measured.break_even, measured.pays) == (30 / 48, 19, False)


def test_a_stall_does_not_make_a_change_pay():
    stalled, staged = run_of(seconds=90, cpu_seconds=30), run_of(seconds=40)
    assert timing.measure(7, (), [stalled], [staged]).is_doubtful
    assert not timing.measure(7, (), [stalled, run_of(seconds=30)], [staged]).pays
