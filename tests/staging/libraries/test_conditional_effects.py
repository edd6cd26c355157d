"""A library call whose result is used changes nothing in a branch that is not taken."""

import os
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from staging.series import series

import tigon as tg

SIGNS = [tg.asarray(value) for value in (1.0, 2.0, -1.0, 3.0)]
CHANGES = {
    "save": lambda: np.save("best.npy", np.ones(2)),
    "write": lambda: Path("old.txt").write_text("new"),
    "copy": lambda: shutil.copy("old.txt", "copy.txt"),
    "remove": lambda: Path("old.txt").unlink(),
    "folder": lambda: os.makedirs("out", exist_ok=True),
    "process": lambda: subprocess.call([sys.executable, "-Sc", "open('made', 'w')"]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_files_change_only_where_the_program_gets_to(change, tmp_path, monkeypatch, capsys):
    @series(eager_calls=4)
    def program(stage):
        Path("old.txt").write_text("old")

        @stage
        def f(loss):
            if loss < 0:
                change()
            return loss

        for x in SIGNS:
            yield (
                f(x),
                {path.name: path.is_file() and path.read_bytes() for path in Path().iterdir()},
            )

    program(tmp_path, monkeypatch, capsys)


@series(eager_calls=4)
def test_a_method_that_fits_its_object(stage):
    stats = pytest.importorskip("scipy.stats")
    kde = stats.gaussian_kde([0.0, 1.0, 3.0])
    widths = iter([0.1, 0.2, 0.3, 0.4])

    @stage
    def f(x, width):
        return x + (kde.set_bandwidth(width) is None) if x < 0 else x

    for x in SIGNS:
        yield f(x, next(widths)), kde.factor


@series(traces=1)
def test_a_read_may_import_what_it_needs(stage):
    Path("gain.txt").write_text("2")
    f = stage(lambda x: x * float(Fraction(Path("gain.txt").read_text("cp852"))) if x < 0 else x)
    yield from map(f, SIGNS)


@series()
def test_vectorised_functions_run_in_each_call(stage):
    gain = [1.0]
    noisy = np.vectorize(lambda t: t + np.random.random())
    scaled = np.frompyfunc(lambda t: t * gain[0], 1, 1)
    f = stage(lambda x: x * noisy(np.zeros(2))[0] + scaled(2.0))
    np.random.seed(0)
    for gain[0], x in enumerate(SIGNS):
        yield f(x)


@series(eager_calls=4)
def test_private_state_changes_only_where_the_program_gets_to(stage):
    from unittest import mock

    counted = mock.Mock(return_value=2.0)
    f = stage(lambda x: x * counted(1) if x < 0 else x)
    for x in SIGNS:
        yield f(x), counted.call_count, len(counted.mock_calls)


def test_a_batch_names_the_line_that_assigns():
    seen = [0.0]

    def member(x):
        seen[0] = x

    with pytest.raises(tg.StagingError, match=r"seen\[0\] = x"):
        tg.batch(member)(tg.ones(2))
