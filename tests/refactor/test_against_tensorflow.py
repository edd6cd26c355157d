"""Each verdict on the programs in `cases/` and `programs/`, against what TensorFlow does."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from refactor import expressions
from support import EXHAUSTIVE

from tigon.refactor import check, fix
from tigon.refactor.knowledge import lookup, tracing

HERE = Path(__file__).parent
PRELUDE = """\
import keras
import numpy as np
import tensorflow as tf

XS = [tf.random.stateless_normal([4, 3], [0, seed]) + seed - 1.0 for seed in range(3)]


def show(*values):
    print([np.round(np.asarray(value, "float64"), 3).tolist() for value in values])


"""


class Case(NamedTuple):
    title: str
    source: str
    line: int  # of the target's `def`
    safe: bool
    rule: str | None

    @property
    def is_guess(self):
        return (self.rule or "").startswith("ASSUMES_")


def markdown_cases(name):
    text = (HERE / "cases" / f"{name}.md").read_text()
    for title, code in re.findall(r"^## (.*?)\n+```python\n(.*?)```", text, re.M | re.S):
        source = PRELUDE + code
        line = line_of(source, r"def f\(|# target")
        yield Case(title, source, line, name == "safe", title.partition(":")[0])


def program_cases():
    for name, truth in json.loads((HERE / "programs" / "truth.json").read_text()).items():
        source = (HERE / "programs" / name).read_text()
        line = line_of(source, rf"def {truth['function'].rpartition('.')[2]}\(")
        yield Case(name, source, line, truth["safe"], truth.get("rule"))


def line_of(source, pattern):
    return next(n for n, line in enumerate(source.splitlines(), 1) if re.search(pattern, line))


def toggled(case):
    """The program with the target's decorator put on, or taken off, without Tigon's help."""
    lines = case.source.splitlines(keepends=True)
    if lines[case.line - 2].startswith("@tf.function"):
        del lines[case.line - 2]
    else:
        indent = re.match(" *", lines[case.line - 1])[0]
        lines.insert(case.line - 1, f"{indent}@tf.function\n")
    return "".join(lines)


STEPS = re.findall(
    r"^## (.*?)\n+```python\n(.*?)```", (HERE / "cases" / "steps.md").read_text(), re.M | re.S
)
CASES = [
    *(c for name in ("safe", "unsafe", "guessed", "kept") for c in markdown_cases(name)),
    *program_cases(),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.title)
def test_verdict(case, tmp_path):
    (tmp_path / "case.py").write_text(case.source)
    (function,) = (f for f in check(tmp_path).functions if f.line == case.line)
    if case.safe:
        assert (function.transformation, function.failures) == ("CONVERT_TO_HYBRID", ())
    elif case.is_guess:
        assert function.transformation and case.rule in function.assumptions
    else:
        assert function.transformation is None
        assert case.rule in function.failures


@pytest.mark.parametrize("case", [c for c in CASES if c.safe], ids=lambda case: case.title)
def test_a_safe_decorator_is_left_alone(case, tmp_path):
    (tmp_path / "case.py").write_text(toggled(case))
    (function,) = (f for f in check(tmp_path).functions if f.line == case.line + 1)
    assert (function.hybrid, function.findings) == (True, ())


@pytest.mark.parametrize(("title", "code"), STEPS, ids=[title for title, _ in STEPS])
def test_inline_steps(title, code, tmp_path):
    (tmp_path / "case.py").write_text(PRELUDE + code)
    fixes = fix(tmp_path)
    made = {function.transformation for change in fixes.changes for function in change.functions}
    assert made == ({"EXTRACT_STEP"} if title.startswith("Extracted") else set())
    assert (fixes.remaining.exit_status, fix(tmp_path).changes) == (0, ())


def test_tensorflow_agrees(tmp_path):
    """Toggling the decorator changes just the unsafe programs, and `fix` changes none."""
    runs, tried = tmp_path / "runs", {}
    runs.mkdir()
    for index, case in enumerate(CASES):
        (tmp_path / str(index)).mkdir()
        (tmp_path / str(index) / "case.py").write_text(case.source)
        fixes = fix(tmp_path / str(index), True, unsafe_fixes=not case.is_guess, write=False)
        for change in fixes.changes:
            if change.after.decode() != toggled(case):
                (runs / f"fixed{index}.py").write_bytes(change.after)
        # What toggling does is a fact about TensorFlow, which no change of ours can alter.
        if EXHAUSTIVE or index % 4 == 0 or (runs / f"fixed{index}.py").exists():
            tried[index] = case
            (runs / f"original{index}.py").write_text(case.source)
            (runs / f"toggled{index}.py").write_text(toggled(case))
    extracted = [(title, code) for title, code in STEPS if title.startswith("Extracted")]
    for index, (_, code) in enumerate(extracted):
        (runs / f"inline{index}.py").write_text(PRELUDE + code)
        (tmp_path / "0" / "case.py").write_text(PRELUDE + code)
        (change,) = fix(tmp_path / "0", write=False).changes
        (runs / f"extracted{index}.py").write_bytes(change.after)
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, HERE / "behaviour.py", runs]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    results = json.loads((runs / "results.json").read_text())
    wrong = {}
    for index, case in tried.items():
        original, other = results[f"original{index}"], results[f"toggled{index}"]
        fixed = results.get(f"fixed{index}", original)
        if original["error"] or (original == other) != case.safe or fixed != original:
            wrong[case.title] = {"original": original, "toggled": other, "fixed": fixed}
    for index, (title, _) in enumerate(extracted):
        original, fixed = results[f"inline{index}"], results[f"extracted{index}"]
        if original["error"] or fixed != original:
            wrong[title] = {"original": original, "fixed": fixed}
    assert not wrong, json.dumps(wrong, indent=1)


def test_the_ops_that_count_as_compared_are():
    some = {*sorted(tracing.COMPARED)[::4], "Dense", "Dropout"}
    names = tracing.COMPARED | tracing.LAYERS if EXHAUSTIVE else some
    command = [sys.executable, HERE / "tracing_ops.py", *names]
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    changes = json.loads(process.stdout)

    def is_foreseen(name, change):
        last = name.rpartition(".")[2]
        if change != "a size is open" or name in tracing.LAYERS:
            return change == "nothing"
        return "data_shape" in lookup(name).traits or last in tracing.SIZE_ARGUMENTS

    assert changes.keys() == names
    assert [item for item in changes.items() if not is_foreseen(*item)] == []


def test_a_sure_function_of_random_ops_gives_the_same_bits(tmp_path):
    def is_sure(text):
        (tmp_path / "case.py").write_text(expressions.PROGRAM.format(text))
        function = next(f for f in check(tmp_path).functions if f.function == "f")
        return function.transformation and not function.assumptions

    count = 4000 if EXHAUSTIVE else 150
    rare = ["-((s - y) ** 2.0)", "x * tf.reduce_min(tf.nn.softsign(x), axis=-1)"]
    sure = list(filter(is_sure, [*rare, *expressions.expressions(0, count)]))
    rewritten = "x * 3 / 7"  # to show that a last bit is seen
    command = [sys.executable, HERE / "expressions.py"]
    given = json.dumps([rewritten, *sure])
    process = subprocess.run(command, input=given, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr
    found = dict(map(json.loads, process.stdout.splitlines()))
    assert [text for text, how in found.items() if how not in ("same", "invalid")] == [rewritten]
    assert list(found.values()).count("same") > count / 4
