"""Staging converts the code that Python loaded, whatever has become of its text."""

import importlib
import itertools
import linecache
import os
import subprocess
import sys
import zipfile

import pytest

import tigon as tg

X = tg.asarray([1.0, 2.0, 3.0])
BRANCH = "def f(x):\n    return sum([v for v in x]) * 2 if x[0] > 0 else x[0]\n"
_numbers = itertools.count()


def staged(f):
    return tg.function(f, backend="numpy")


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / f"edited{next(_numbers)}.py"

    def load(source):
        path.write_text(source)
        importlib.invalidate_caches()
        return importlib.import_module(path.stem), path

    yield load
    sys.modules.pop(path.stem, None)


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("return sum([v for v in x]) * 2", "* 2", "* 30"),
        ("return sum([v * 2 for v in x])", "* 2", "* 3"),
        ("return (lambda: x * 2)()", "* 2", "* 3"),
        (
            "for i in range(3):\n        x = x + 1\n    x = x * 2\n    return x",
            "x = x *",
            "    x = x *",
        ),
        ("return x if len(x) else -x", "if len", "if not len"),
        ("return x * (len(x) and 5)", "and", "or"),
        ("return x * min(2, max(3, 4))", "min(2, max", "max(2, min"),
        ("return x * (2 in {1, 2})", "{1, 2}", "{1, 3}"),
        ("return 1 / (x * 0.0)", "0.0", "-0.0"),
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_an_edit_after_the_import_changes_nothing(imported, body, old, new):
    module, path = imported(f"def f(x):\n    {body}\n")
    path.write_text(path.read_text().replace(old, new))
    assert staged(module.f)(X).tolist() == module.f(X).tolist()


def test_a_tensor_condition_in_edited_code_is_refused(imported):
    module, path = imported(BRANCH)
    path.write_text(BRANCH.replace("* 2", "* 3"))
    with pytest.raises(tg.StagingError, match="has changed since it was imported"):
        staged(module.f)(X)


def test_a_new_comment_or_an_edit_elsewhere_is_harmless(imported):
    module, path = imported(BRANCH)
    path.write_text(BRANCH.replace("    return", "    # Why.\n    return") + "y = 1\n")
    assert staged(module.f)(X) == 12


def test_both_versions_are_converted_after_a_reload(imported):
    module, path = imported(BRANCH + BRANCH.replace("def f", "def g"))
    old, status = module.g, path.stat()
    assert staged(module.f)(X) == 12
    path.write_text(path.read_text().replace("* 2", "* 3"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    importlib.reload(module)
    assert (staged(module.f)(X), staged(old)(X), staged(module.g)(X)) == (18, 12, 18)


def test_lambdas_on_one_line(imported):
    parts = ["lambda x: x + 1 if x else x", "lambda x: x + 2 if x else x"]
    rest = "lambda x: 7, lambda x: None, lambda x: lambda: 5 if x else 6"
    module, path = imported(f"fs = {', '.join(parts)}, {rest}\n")
    path.write_text(f"fs = {', '.join(parts[::-1])}, {rest}\n")
    one = tg.asarray(1)
    assert [staged(f)(one) for f in module.fs[:4]] == [2, 3, 7, None]
    assert staged(lambda x: module.fs[4](x)())(one) == 5


def test_postponed_annotations(imported):
    module, _ = imported(
        "from __future__ import annotations\n"
        "import math\n"
        "def f(x: Missing):\n"
        "    def g(y: Missing) -> Missing:\n"
        "        return y * math.sqrt(4) if y > 0 else y\n"
        "    class Box:\n"
        "        size: Missing = 3\n"
        "        def h(self, y: Missing):\n"
        "            return y * math.sqrt(9) if y > 0 else y\n"
        "    return Box().h(g(x))\n"
    )
    assert staged(module.f)(tg.asarray(1.0)) == 6


def test_a_constant_that_is_nan(imported):
    module, _ = imported("def f(x):\n    return x if x > 0 else x * (1e999 - 1e999)\n")
    assert staged(module.f)(tg.asarray(1.0)) == 1


def test_asserts_that_pytest_rewrote():
    def f(x):
        assert x > 0, "negative"
        return x if x > 1 else -x

    assert staged(f)(tg.asarray(0.5)) == -0.5
    with pytest.raises(AssertionError, match="negative"):
        staged(f)(tg.asarray(-1.0))


def test_a_module_in_an_archive(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("archived_model.py", BRANCH)
    monkeypatch.syspath_prepend(tmp_path / "code.zip")
    assert staged(importlib.import_module("archived_model").f)(X) == 12


def test_a_cell_survives_a_failed_search(monkeypatch):
    namespace, name = {}, "<cell 1>"
    monkeypatch.setitem(linecache.cache, name, (0, None, ["def f(x): return x\n"], name))
    exec(compile("def f(x): return -x\n", name, "exec"), namespace)
    assert staged(namespace["f"])(X).tolist() == [-1, -2, -3]
    assert linecache.getline(name, 1)


def run(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_notebook(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = [
        "from __future__ import annotations",
        "import math, tigon as tg\n"
        "def f(x):\n"
        "    def g(y: Missing): return y * math.sqrt(4) if y > 0 else y\n"
        "    return g(x)\n"
        "print(tg.function(f, backend='numpy')(tg.asarray(3.0)).item())",
    ]
    program = (
        "from IPython import InteractiveShell\n"
        f"for cell in {cells}: InteractiveShell.instance().run_cell(cell).raise_error()"
    )
    assert run("-c", program) == ["6.0"]


def test_a_command_is_the_users_code():
    program = """
import dataclasses, tigon as tg
@dataclasses.dataclass
class Scale:
    by: float
    def __mul__(self, x):
        return x * self.by * extra
scale, f = Scale(2.0), tg.function(lambda x: scale * x, backend="numpy")
for extra in (1, 10):
    print(f(tg.asarray(3.0)).item())
"""
    assert run("-c", program) == ["6.0", "60.0"]


def test_lambdas_without_columns_are_not_confused():
    program = """
import tigon as tg
fs = lambda x: x + 1, lambda x: x + 2
print(*[tg.function(f, backend="numpy")(tg.asarray(1)).item() for f in fs])
"""
    assert run("-X", "no_debug_ranges", "-c", program) == ["2", "3"]
