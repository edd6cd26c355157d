"""Programs that were written in order to break `fix`. None may change what it prints.

Those in `ordinary/` are model-written, and but for `informed.md`, without sight of the rules. Each
heading records what a default `fix` does. `TIGON_EXHAUSTIVE=1` also runs the changed ones on
TensorFlow, which is to be done whenever a heading changes.
"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tigon.refactor import fix

HERE = Path(__file__).parent
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
PROGRAM = re.compile(r"^## (\w+): (.*?)\n+```python\n(.*?)^```$", re.M | re.S)
SETS = sorted(path.stem for path in (HERE / "ordinary").glob("*.md"))


def programs(name):
    return PROGRAM.findall((HERE / "ordinary" / f"{name}.md").read_text(encoding="utf-8"))


def fixed(source, folder):
    """The program after a default `fix`, and the changes in words."""
    (folder / "program.py").write_text(source, encoding="utf-8")
    fixes = fix(folder, write=False)
    assert not fixes.remaining.errors
    made = [f"{f.transformation} {f.function}" for c in fixes.changes for f in c.functions]
    return (fixes.changes[0].after.decode(), ", ".join(made)) if made else (source, "left")


def is_same(before, after):
    """Whether two outputs differ only by the rounding of their decimals."""
    texts = ["".join(NUMBER.sub("#", output).split()) for output in (before, after)]
    return texts[0] == texts[1] and all(
        a == b
        if (a + b).replace("-", "").isdigit()
        else math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-5)
        for a, b in zip(NUMBER.findall(before), NUMBER.findall(after), strict=True)
    )


def run_all(folder):
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, HERE / "isolated.py", folder], env=environment, check=True)
    return json.loads((folder / "results.json").read_text())


@pytest.mark.parametrize("name", SETS)
def test_fix_does_what_is_recorded(name, tmp_path):
    recorded = {title: outcome for title, outcome, _ in programs(name)}
    assert recorded
    assert {title: fixed(source, tmp_path)[1] for title, _, source in programs(name)} == recorded


@pytest.mark.skipif(os.environ.get("TIGON_EXHAUSTIVE") != "1", reason="takes minutes")
@pytest.mark.parametrize("name", SETS)
def test_changed_programs_print_the_same(name, tmp_path_factory):
    project, runs = (tmp_path_factory.mktemp(word) for word in ("project", "runs"))
    changed = {title: source for title, outcome, source in programs(name) if outcome != "left"}
    for title, source in changed.items():
        (runs / f"{title}-before.py").write_text(source, encoding="utf-8")
        (runs / f"{title}-after.py").write_text(fixed(source, project)[0], encoding="utf-8")
    results = run_all(runs)
    pairs = {title: (results[f"{title}-before"], results[f"{title}-after"]) for title in changed}
    assert pairs
    assert not {
        title: (before, after)
        for title, (before, after) in pairs.items()
        if before["status"] != 0
        or after["status"] != 0
        or not is_same(before["output"], after["output"])
    }
