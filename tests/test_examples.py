"""The examples, on less data or for fewer steps."""

import runpy
from pathlib import Path


def main_of(name):
    return runpy.run_path(Path(__file__).parent.parent / "examples" / name)["main"]


def test_the_tree_network_learns():
    accuracy, guessing, traces = main_of("tree_rnn.py")(files=40, steps=100)
    assert traces == 1
    assert accuracy > guessing + 0.15


def test_the_wave_finds_its_slow_layer():
    misfit, slowest = main_of("wave.py")(iterations=200)
    assert misfit < 0.01 and abs(slowest - 70) < 8


def test_the_posterior_predicts_held_out_tumours():
    assert main_of("nuts.py")(chains=8, draws=150) > 0.94
