"""Keras has one back end in each process, so each of these tests starts its own."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
RUN = [sys.executable, "-m", "tigon", "run"]


def difference(ours, theirs):
    """A case that raised has its traceback in place of its arrays."""
    for result in (ours, theirs):
        if isinstance(result, str):
            return result
    try:
        for pair in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(*pair, 2e-4, 2e-5, strict=True)
    except (AssertionError, ValueError) as error:
        return str(error)
    return None


def test_ops_layers_training_and_files_match_keras_on_tensorflow(tmp_path):
    files = [tmp_path / "tigon", tmp_path / "tensorflow"]
    commands = (
        [*RUN, HERE / "compared.py", *files],
        [sys.executable, HERE / "compared.py", *files[::-1]],
    )
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, "KERAS_BACKEND": "tensorflow"}  # `tigon run` overrides it.
    with (
        subprocess.Popen(commands[0], env=environment, **options) as first,
        subprocess.Popen(commands[1], env=environment, **options) as second,
    ):
        assert [process.stdout.readline() for process in (first, second)] == ["saved\n"] * 2
    ours, theirs = (pickle.loads(file.read_bytes()) for file in files)
    assert (ours.pop("back end"), theirs.pop("back end")) == ("tigon", "tensorflow")
    problems = {name: difference(ours[name], theirs[name]) for name in theirs}
    assert not (
        report := "\n".join(f"{name}: {text}" for name, text in problems.items() if text)
    ), report


def test_staging_training_and_checkpoints():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_tigon.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_example_learns_real_digits():
    example = HERE.parent.parent / "examples" / "mnist.py"
    result = subprocess.run([*RUN, example, "--epochs", "5"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert float(result.stdout.split()[-1].rstrip("%")) >= 93


def test_layers_for_text_and_categories_match_keras_on_tensorflow(tmp_path):
    """Under `tigon run`, and with `import tigon.tf` alone, which patches less."""

    def results(name, start, module):
        (folder := tmp_path / name).mkdir()
        environment = {**os.environ, "KERAS_BACKEND": "tensorflow"}
        command = [*start, HERE / "lookups.py", module, folder]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    expected = results("theirs", [sys.executable], "tensorflow")
    assert results("run", RUN, "tensorflow") == expected
    assert results("imported", [sys.executable], "tigon.tf") == expected
