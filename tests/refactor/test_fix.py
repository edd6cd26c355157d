"""`fix` changes decorators and a needed import, and no other byte."""

import json
import os

import pytest

from tigon.refactor import check, fix, fixing

BODY = "def f(x):\n    return tf.tanh(x) + 1  # é\n\nf(tf.ones(2))\n"
BEFORE = "import tensorflow as tf\n\n" + BODY
AFTER = "import tensorflow as tf\n\n@tf.function\n" + BODY


def fixed(path, raw, **options):
    path.write_bytes(raw if isinstance(raw, bytes) else raw.encode())
    assert not fix(path, **options).remaining.errors
    assert not fix(path, **options).changes
    return path.read_bytes()


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("# é, coding: latin-1\n" + text).encode("latin-1"),
        lambda text: text.replace("    ", "\t").rstrip().encode(),
        lambda text: ("# \u2028\n\f\n" + text).encode(),
        lambda text: text.replace("tf\n", "tf\r").replace("1  #", "1\r\n#").encode(),
        lambda text: ("#" * 5000 + "\n# coding: latin-1\n" + text).encode("latin-1"),
        lambda text: text.replace("f(", "größe(").encode(),
    ],
    ids=["plain", "BOM", "CRLF", "CR", "Latin-1", "tabs", "breaks", "mixed", "long line", "names"],
)
def test_every_other_byte_stays(tmp_path, save):
    assert fixed(tmp_path / "a b.py", save(BEFORE)) == save(AFTER)


@pytest.mark.parametrize(
    ("imports", "added", "decorator"),
    [
        ("import tensorflow\n", "", "tensorflow.function"),
        ("from tensorflow import function as graph\n", "", "graph"),
        ("", "import tensorflow as tf\n", "tf.function"),
        ("tf = 0\nimport os\n", "import tensorflow\n", "tensorflow.function"),
        (
            "if np:\n    import tensorflow as tf\nimport os\n",
            "import tensorflow\n",
            "tensorflow.function",
        ),
    ],
)
def test_the_files_own_alias_is_used(tmp_path, imports, added, decorator):
    head, body = (
        '"""Doc."""\nimport numpy as np\n' + imports,
        "def f(x):\n    return x * x + 1\nf(np.ones(2))\n",
    )
    assert fixed(tmp_path / "a.py", head + body).decode() == f"{head}{added}@{decorator}\n{body}"


def test_the_decorator_goes_below_the_others(tmp_path):
    source = (
        "import tensorflow as tf\nclass C:\n\t@staticmethod\n{}\tdef f(x):\n"
        "\t\treturn x * x + 1\nC.f(tf.ones(2))\n"
    )
    assert fixed(tmp_path / "a.py", source.format("")).decode() == source.format("\t@tf.function\n")


def test_removal_keeps_comments(tmp_path):
    source = "import tensorflow as tf\n{}# below\ndef f(x):\n    return x\nf(tf.ones(2))\n"
    decorator = "@(tf.function(  # why\n    reduce_retracing='#' == '''it's\n#''',\n)\n)\n"
    assert fixed(tmp_path / "a.py", source.format(decorator)).decode() == source.format("# why\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "({})"),
        ("()", "({})"),
        ("(None)", "(None, {})"),
        ("(reduce_retracing=('é' == 'é'),)", "({}, reduce_retracing=('é' == 'é'),)"),
    ],
)
def test_a_signature_joins_the_other_options(tmp_path, before, after):
    signature = "input_signature=[tf.TensorSpec(shape=(2,), dtype=tf.float32)]"
    source = AFTER.replace("@tf.function", "@tf.function" + before)
    expected = AFTER.replace("@tf.function", "@tf.function" + after.format(signature))
    assert fixed(tmp_path / "a.py", source, infer_signatures=True).decode() == expected


def test_a_guess_needs_unsafe_fixes(tmp_path):
    lone = BEFORE.replace("tf.tanh(x)", "x")
    assert fixed(tmp_path / "a.py", lone) == lone.encode()
    assert b"@tf.function" in fixed(tmp_path / "a.py", lone, unsafe_fixes=True)


def test_tigon_gets_its_own_decorator(tmp_path):
    source = BEFORE.replace("tensorflow", "tigon").replace("tf", "tg")
    assert b"@tg.function\n" in fixed(tmp_path / "a.py", source)


def test_mode_and_links_stay(tmp_path):
    target, link = tmp_path / "real.py", tmp_path / "link.py"
    target.write_text(BEFORE, "utf-8")
    target.chmod(0o751)
    link.symlink_to(target)
    fix(tmp_path)
    assert (target.read_text("utf-8"), target.stat().st_mode & 0o777) == (AFTER, 0o751)
    assert link.is_symlink()


def test_what_cannot_be_written_is_left_alone(tmp_path):
    micro = ("# coding: latin-1\n" + BEFORE.replace("tf", "\xb5")).encode("latin-1")
    files = {"locked.py": BEFORE.encode(), "micro.py": micro}
    for name, raw in files.items():
        (tmp_path / name).write_bytes(raw)
    (tmp_path / "locked.py").chmod(0o444)
    errors = {error.file: error.message for error in fix(tmp_path).remaining.errors}
    assert "read-only" in errors["locked.py"] and "cannot spell" in errors["micro.py"]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_failed_write_loses_nothing(tmp_path, monkeypatch):
    def fail(source, target, **options):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.py").write_text(BEFORE, "utf-8")
    monkeypatch.setattr(os, "replace", fail)
    fixes = fix(tmp_path)
    assert "No space left" in fixes.remaining.errors[0].message and not fixes.changes
    assert {p.name: p.read_text("utf-8") for p in tmp_path.iterdir()} == {"a.py": BEFORE}


def test_a_file_edited_meanwhile_is_left_alone(tmp_path):
    (tmp_path / "a.py").write_text(BEFORE, "utf-8")
    planned = fix(tmp_path, write=False)
    (tmp_path / "a.py").write_text("edited")
    assert "changed while" in fixing.write(planned).remaining.errors[0].message
    assert (tmp_path / "a.py").read_text() == "edited"


def notebook(body, as_lines=True, **layout):
    def cell(kind, text):
        return {"cell_type": kind, "source": text.splitlines(True) if as_lines else text}

    cells = [
        cell("markdown", "def g(x): pass"),
        cell("code", "%matplotlib inline\n!pip install \\\n  x\nimport tensorflow as tf\ntf.ones?"),
        cell("code", "%%bash\necho 'not Python"),
        cell("code", "%%time\nfiles = !ls\nn = (7\n% 2)\n" + body),
        cell("code", "if n:\n    %timeit -n 3 f(tf.ones(2))"),
    ]
    return json.dumps({"cells": cells, "metadata": {"x": 1.0}, "nbformat": 4}, **layout)


@pytest.mark.parametrize(
    "layout", [{"indent": 1, "ensure_ascii": False}, {}, {"as_lines": False, "indent": 2}]
)
def test_notebooks(tmp_path, layout):
    path, body = tmp_path / "a.ipynb", "def f(x):\n    return tf.tanh(x) + 1  # é"
    path.write_text(notebook(body, **layout), "utf-8")
    assert [(f.function, f.cell, f.line) for f in check(path).functions] == [("f", 4, 5)]
    assert fixed(path, path.read_bytes()).decode() == notebook("@tf.function\n" + body, **layout)


def test_a_lone_surrogate_in_a_notebook_stays_escaped(tmp_path):
    def saved(source):
        text = json.dumps({"cells": [{"cell_type": "code", "source": source}]})
        return text.replace("\\u00e9", "é").encode()

    magic = "%%capture \ud800\n"
    assert fixed(tmp_path / "a.ipynb", saved(magic + BEFORE)) == saved(magic + AFTER)


def test_a_notebook_with_mixed_line_ends_keeps_each(tmp_path):
    lines = [
        "import tensorflow as tf\n",
        "def f(x):\n",
        "    return tf.tanh(x) + 1\n",
        "f(tf.ones(2))",
    ]
    text = json.dumps({"cells": [{"cell_type": "code", "source": lines}]}, indent=1)
    before = [line + ("\r\n" if n % 2 else "\n") for n, line in enumerate(text.split("\n"))]
    (tmp_path / "a.ipynb").write_bytes("".join(before).encode())
    (change,) = fix(tmp_path).changes
    after = change.after.decode().splitlines(keepends=True)
    assert [line for line in after if "@tf.function" not in line] == before != after
