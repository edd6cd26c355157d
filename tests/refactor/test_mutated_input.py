"""Damaged notebooks, settings and programs are checked or refused, and edited only as promised."""

import ast
import json
import random
import re
from pathlib import Path

import pytest
from mutating import damaged_bytes, damaged_data, damaged_text, trials

from tigon.refactor import UsageError, check, fix
from tigon.refactor.output.sarif import to_sarif
from tigon.refactor.output.table import to_csv

PROGRAM = """\
import numpy as np
from tensorflow import function, tanh
@function(  # é
    reduce_retracing=True)
def idle(x):
    return x
class C:
    @staticmethod
    def f(x):
        return tanh(x) + 1
C.f(idle(np.ones(2)))
C.f(np.ones(2))
"""
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": "é"},
        {"cell_type": "code", "source": ["%%time\n", "!ls\n", *PROGRAM.splitlines(True)]},
        {"cell_type": "code", "source": "def g(x):\n  return x * x + 1\n%time g(np.ones(2))"},
    ],
    "metadata": {"kernelspec": {"language": "python"}},
}
SETTINGS = """\
[tool.tigon]
exclude = ["old/**", "!old/[a-c]*.py"]
ignore = ["RECONFIGURE"]
name-guess = false
"""
CASES = [
    "import keras\nimport numpy as np\nimport tensorflow as tf\nXS = [tf.ones([4, 3])]\n" + code
    for path in sorted(Path(__file__).with_name("cases").iterdir())
    for code in re.findall(r"```python\n(.*?)```", path.read_text("utf-8"), re.S)
]


def fixed(path, raw):
    path.write_bytes(raw)
    fixes = fix(path, True, unsafe_fixes=True, write=False)
    assert all(error.message for error in fixes.remaining.errors)
    json.dumps([to_sarif(fixes.remaining), to_csv(fixes.remaining), fixes.remaining.to_dict()])
    return fixes.changes[0].after if fixes.changes else None


def plain_code(source):
    """The words that are not part of a staging decorator or of the import for one."""
    source = re.sub(r"import tensorflow( as tf_*)?\b", "", source)
    source = re.sub(r"input_signature=\[.*?\)\]", "", source)
    words = re.findall(r"\w+", re.sub(r"@\s*function\([^)]*\)|#[^\r\n]*", "", source))
    return [word for word in words if word not in ("tf", "tensorflow", "function")]


@pytest.mark.parametrize("seed", trials(1))
def test_notebooks(tmp_path, seed):
    rng, edited = random.Random(seed), 0
    for _ in range(100):
        text = json.dumps(damaged_data(NOTEBOOK, rng), indent=rng.choice([None, 1]))
        raw = text.replace("\\u00e9", rng.choice(["é", "\\u00e9"])).encode()
        raw = damaged_bytes(raw, rng) if rng.random() < 0.2 else raw
        if after := fixed(tmp_path / "a.ipynb", raw):
            edited += 1
            old, new = json.loads(raw), json.loads(after)
            for cell in old["cells"] + new["cells"]:
                cell["source"] = plain_code("".join(cell.get("source", "")))
            assert json.dumps(new) == json.dumps(old)
    assert 10 < edited < 90


@pytest.mark.parametrize("seed", trials(1))
def test_source_files(tmp_path, seed):
    rng, edited = random.Random(seed), 0
    for _ in range(100):
        ends = rng.choice([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r"]])
        text = "".join(line + rng.choice(ends) for line in damaged_text(PROGRAM, rng).split("\n"))
        coding = rng.choice(["utf-8", "latin-1", "shift_jis"])
        raw = f"# coding: {coding}\n{text}".encode(coding, "replace")
        raw = damaged_bytes(raw, rng) if rng.random() < 0.2 else raw
        if after := fixed(tmp_path / "a.py", raw):
            edited += 1
            assert plain_code(after.decode("latin-1")) == plain_code(raw.decode("latin-1"))
    assert 5 < edited < 90


@pytest.mark.parametrize("seed", trials(1))
def test_settings_and_gitignore(tmp_path, seed):
    rng, refused = random.Random(seed), 0
    (tmp_path / "a.py").write_text("def f(): pass")
    for _ in range(100):
        for name, text in ("pyproject.toml", SETTINGS), (".gitignore", "old/**\n![a-c]*.py\n"):
            raw = damaged_text(text, rng).encode()
            (tmp_path / name).write_bytes(damaged_bytes(raw, rng) if rng.random() < 0.2 else raw)
        try:
            assert not check(tmp_path).errors
        except UsageError as error:
            refused += 1
            assert "pyproject.toml" in str(error)
    assert 10 < refused < 95


@pytest.mark.parametrize("seed", trials(1))
def test_programs_that_parse_and_make_no_sense(tmp_path, seed):
    rng = random.Random(seed)
    for _ in range(100):
        tree, donor = (ast.parse(rng.choice(CASES)) for _ in range(2))
        parts = [n for n in (*ast.walk(tree), *ast.walk(donor)) if is_read(n)]
        chosen = rng.sample([n for n in ast.walk(tree) if is_read(n)], 3)
        swaps = {node: ast.unparse(rng.choice(parts)) for node in chosen}
        fixed(tmp_path / "a.py", ast.unparse(Swapper(swaps).visit(tree)).encode())


def is_read(node):
    loads = isinstance(getattr(node, "ctx", None), ast.Load) and not isinstance(node, ast.Starred)
    return loads or isinstance(node, ast.Call | ast.BinOp | ast.Lambda)


class Swapper(ast.NodeTransformer):
    def __init__(self, swaps):
        self.swaps = swaps

    def visit(self, node):
        return ast.Name(f"({self.swaps[node]})") if node in self.swaps else super().visit(node)
