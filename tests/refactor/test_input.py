"""Which files are read, and what happens to those that cannot be."""

import subprocess
import sys

import pytest

from tigon.refactor import UsageError, check

GOOD = "import tensorflow as tf\ndef f(x):\n    return tf.tanh(x) + 1\nf(tf.ones(2))\n"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


BAD = {
    "python2.py": ("x = 1\nprint 'hello'\n", 2, "Python 2"),
    "binary.py": (b"x = 1\n\x00\x01", 2, "binary"),
    "future.py": ("x = 1\nwhen x then y\n", 2, "newer Python"),
    "latin.py": (b"x = 1\n\ny = '\xe9'\n", 3, "not valid utf-8"),
    "wide.py": ("x = 1".encode("utf-16"), 1, "UTF-16"),
    "coding.py": ("# coding: nonesuch\n", 1, "coding line"),
    "brackets.py": ("x = " + "(" * 5000 + ")" * 5000, 1, "too deeply"),
    "chain.py": ("x = 1\ny = " + "+".join("x" * 600), 2, "levels deep"),
    "flags.py": ("".join(f"if x: v{i} = 1\n" for i in range(3200)), 1, "too large"),
    "huge.py": ("#" * (2**21 + 1), 1, "limit of 2 MiB"),
    "cut.IPYNB": ('{\n"cells": [', 2, "not valid JSON"),
    "old.ipynb": ('{"worksheets": []}', 1, "format 4"),
    "cell.ipynb": ('{"cells": [{"cell_type": "code", "source": "1\\ndef"}]}', 2, "syntax error"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_reported_and_the_rest_checked(tmp_path, name):
    content, line, words = BAD[name]
    write(tmp_path, {name: content, "good.py": GOOD})
    report = check(tmp_path)
    (error,) = report.errors
    assert (error.file, error.line, report.exit_status) == (name, line, 2)
    assert words in error.message
    assert report.functions[0].transformation == "CONVERT_TO_HYBRID"


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "import old\n" + GOOD.replace("+ 1", "+ old.g()"), "old.py": "print 1"},
        {"a.py": GOOD, "old.py": "import a\nprint a.f(1)"},
    ],
    ids=["it uses the file", "the file uses it"],
)
def test_what_depends_on_a_bad_file_is_unknown(tmp_path, files):
    write(tmp_path, files)
    (f,) = check(tmp_path).functions
    assert (f.side_effects, f.transformation) == (None, None)
    assert "DEPENDS_ON_UNREADABLE_FILE" in f.failures


def test_link_loops_end(tmp_path):
    write(tmp_path, {"pkg/a.py": "import pkg.again.pkg.again.pkg.a\n" + GOOD})
    (tmp_path / "pkg" / "again").symlink_to(tmp_path)
    (tmp_path / "self.py").symlink_to(tmp_path / "self.py")
    report = check(tmp_path)
    assert [f.file for f in report.functions] == ["pkg/a.py"]
    assert [error.file for error in report.errors] == ["self.py"]


def test_long_chains_of_calls_and_nested_loops_settle(tmp_path):
    chain = "".join(f"def g{i}(x): return g{i + 1}(x)\n" for i in range(600))
    loops = "".join(" " * i + f"for i{i} in range(2):\n{' ' * i} x = [x]\n" for i in range(18))
    write(tmp_path, {"a.py": f"{chain}def g600(x): print(x)\ng0(1)\nx = 0\n{loops}"})
    assert all(f.side_effects for f in check(tmp_path).functions)


def test_gitignore_and_exclude(tmp_path):
    names = ["a.py", "out/b.py", "sub/gen_c.py", "sub/gen_keep.py", ".venv/d.py", "old/e.py"]
    write(tmp_path, dict.fromkeys(names, GOOD))
    write(
        tmp_path,
        {
            ".git/HEAD": "",
            ".gitignore": "out/\n[z-a]\ngen_*\n",
            "sub/.gitignore": "!gen_keep.py\n",
            "pyproject.toml": "[tool.tigon]\nexclude = ['old']\n",
        },
    )
    assert [f.file for f in check(tmp_path).functions] == ["a.py", "sub/gen_keep.py"]
    assert [f.file for f in check(tmp_path / "sub").functions] == ["gen_keep.py"]
    assert [f.file for f in check(tmp_path / "out" / "b.py").functions] == ["b.py"]


def test_a_file_is_judged_with_the_files_that_import_it(tmp_path):
    library = "scale = 1\n" + GOOD.replace("+ 1", "* scale")
    write(
        tmp_path, {"lib.py": library, "main.py": "import lib\nlib.scale = 2\nlib.f(lib.tf.ones(2))"}
    )
    (f,) = check(tmp_path / "lib.py").functions
    assert f.failures == ("READS_CHANGING_STATE",)


def test_a_file_that_is_only_read_gives_no_cover(tmp_path):
    caller = "import lib\ndef g(x):\n    return lib.f(x) * 2\ng(lib.tf.ones(2))\n"
    write(tmp_path, {"lib.py": GOOD.replace("f(tf.ones(2))", ""), "main.py": caller})
    assert [f.transformation for f in check(tmp_path / "lib.py").functions] == ["CONVERT_TO_HYBRID"]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("infer_signatures = true", "did you mean `infer-signatures`"),
        ("exclude = 'a'", "list of strings"),
        ("name-guess = 1", "true or false"),
        ("ignore = ['RECONFIGURED']", "did you mean `RECONFIGURE`"),
        ("exclude = [", "TOML"),
        ("exclude = ['[z-a]']", r"pyproject.toml: .* invalid pattern '\[z-a\]'"),
    ],
)
def test_bad_settings_name_their_cause(tmp_path, table, words):
    write(tmp_path, {"pyproject.toml": f"[tool.tigon]\n{table}\n"})
    with pytest.raises(UsageError, match=words):
        check(tmp_path)


@pytest.mark.parametrize(
    ("table", "comment", "findings"),
    [
        ("ignore = ['CONVERT_TO_HYBRID']", "", 0),
        ("", "# tigon: ignore", 0),
        ("", "# tigon: ignore[IS_RECURSIVE, CONVERT_TO_HYBRID]", 0),
        ("", "# tigon: ignore[IS_RECURSIVE]", 1),
    ],
)
def test_ignoring(tmp_path, table, comment, findings):
    source = GOOD.replace("(x):", f"(x):  {comment}")
    write(tmp_path, {"pyproject.toml": f"[tool.tigon]\n{table}\n", "a.py": source})
    assert len(check(tmp_path).functions[0].findings) == findings


def test_nothing_is_imported_or_run(tmp_path):
    write(tmp_path, {"a.py": GOOD + "open('ran', 'w')\n"})
    code = (
        "import sys, tigon.refactor\n"
        "assert tigon.refactor.check('.').functions and not {'tensorflow', 'a'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not (tmp_path / "ran").exists()
