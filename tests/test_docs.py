"""The manual's code runs and prints what it shows, its links lead somewhere, its lists hold."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from docs.tools import names
from tigon.refactor import fix
from tigon.refactor.settings import Settings, load_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

# Their programs import `tensorflow`, and are started by `tigon run`.
TENSORFLOW_SCRIPTS = {"docs/guide/tensorflow.md", "docs/guide/refactoring.md"}

# What the pages mean by `train.py`. It needs no TensorFlow, which takes long to import.
TRAIN = """\
import numpy as np
import tigon.tf as tf

weights = tf.Variable([1.0, 2.0])


def train_step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x - weights))
    weights.assign_sub(0.1 * tape.gradient(loss, weights))


def jitter(x):
    return x + np.random.normal()


for x in [tf.ones(2), tf.zeros(2)]:
    train_step(jitter(x))
"""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, *languages):
    return [text for language, text in FENCE.findall(page.read_text()) if language in languages]


def pages_with(*languages):
    pages = [page for page in PAGES if blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture
def run(tmp_path):
    """Runs a command in a folder of a project that has `src/train.py`."""
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(TRAIN)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def run(command, folder):
        options = {"env": {**os.environ, "PATH": path}, "capture_output": True, "text": True}
        return subprocess.run(command, cwd=tmp_path / folder, timeout=600, **options)

    return run


def test_every_block_is_of_a_kind_that_is_tested():
    kinds = {language for page in PAGES for language, _ in FENCE.findall(page.read_text())}
    assert kinds <= {"python", "text", "sh", "console", "diff", "toml"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, section in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), f"{page.name} links to {target}"
        if section:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
            assert section in anchors, f"{page.name} links to {target}#{section}"


def test_every_page_is_in_both_tables_of_contents():
    pages = {name_of(page) for page in ROOT.glob("docs/**/*.md")}
    in_readme = re.findall(r"\]\((docs/[\w/-]+\.md)\)", (ROOT / "README.md").read_text())
    on_site = re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert pages == set(in_readme)
    assert pages <= {f"docs/{name}" for name in on_site}


@pytest.mark.parametrize("page", names.PAGES, ids=name_of)
def test_the_lists_of_names_are_current(page):
    assert page.read_text(encoding="utf-8") == names.current(page), "run `make api`"


def test_no_advice_installs_tigon_by_name():
    """It is not on PyPI, so that would find nothing, or a stranger's package."""
    by_name = re.compile(r"pip install ['\"]?tigon(?!\S* @ )")
    files = [*PAGES, *ROOT.glob("src/**/*.py"), *ROOT.glob("examples/*.py")]
    assert [name_of(x) for x in files if by_name.search(x.read_text(encoding="utf-8"))] == []


def test_errors_ask_for_the_versions_that_the_extras_have():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    extras = [
        project["optional-dependencies"][x] for x in ("cluster", "keras", "tensorflow", "xla")
    ]
    assert set(re.findall(r'pip install "(.*?)"', source)) == {x for (x,) in extras}


@pages_with("python")
def test_python_blocks_form_a_program(page, run, tmp_path):
    """It prints the page's `text` blocks in order. In those, `...` stands for part of a line."""
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    launcher = ["-m", "tigon", "run"] if name_of(page) in TENSORFLOW_SCRIPTS else []
    done = run([sys.executable, *launcher, "page.py"], ".")
    assert done.returncode == 0, done.stderr
    rest = done.stdout
    for shown in blocks(page, "text"):
        pattern = "^" + ".*".join(map(re.escape, shown.split("...")))
        found = re.search(pattern, rest, re.MULTILINE)
        assert found, f"the page shows\n{shown}but its program goes on with\n{rest}"
        rest = rest[found.end() :]


def test_output_is_shown_only_where_a_program_prints_it():
    assert all(blocks(page, "python") for page in PAGES if blocks(page, "text"))


def check_command(line, run):
    """Run one of Tigon's commands, and give what it prints.

    Installing and `make` would run these tests again, or take minutes; what they name must exist.
    """
    program, *args = ["train.py" if x == "PATH" else x for x in shlex.split(line, comments=True)]
    if program == "make":
        assert f"\n{args[0]}:" in (ROOT / "Makefile").read_text()
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        extras = ",".join(re.findall(r"\[([\w,]+)\]", line))
        assert set(filter(None, extras.split(","))) <= set(project["optional-dependencies"])
    else:
        assert program == "tigon", f"no test runs `{line}`"
        done = run([sys.executable, "-m", "tigon", *args], "src")
        leaves_findings = args[0] == "check" or (args[0] == "fix" and "--diff" in args)
        has_findings = leaves_findings and "--explain" not in args
        assert done.returncode == has_findings and "Traceback" not in done.stderr, done.stderr
        return done.stdout


@pages_with("sh")
def test_commands(page, run):
    for line in filter(None, "".join(blocks(page, "sh")).splitlines()):
        check_command(line, run)


@pages_with("console")
def test_commands_print_what_is_shown(page, run, tmp_path):
    for block in blocks(page, "console"):
        command, *shown = block.removeprefix("$ ").splitlines()
        script = "".join(blocks(page, "python")) if "check" in command else TRAIN
        (tmp_path / "src" / "train.py").write_text(script)
        printed = check_command(command, run).splitlines()
        if "verify" in command:  # Its rows are timings.
            shown, printed = ([x.split() for x in y if "Verdict" in x] for y in (shown, printed))
        assert printed == shown


@pages_with("diff")
def test_the_diffs_shown_are_what_fix_makes(page, tmp_path):
    start = """import tensorflow as tf
model, optimizer = tf.keras.layers.Dense(1), tf.keras.optimizers.SGD()
loss_fn, data = tf.keras.losses.Huber(), [(tf.ones([2, 1]), tf.ones([2, 1]))]


"""
    for block in blocks(page, "diff"):
        lines = block.splitlines(keepends=True)
        before, after = ("".join(x[1:] for x in lines if x[0] != sign) for sign in "+-")
        (tmp_path / "train.py").write_text(start + before)
        fix(tmp_path)
        assert (tmp_path / "train.py").read_text() == start + after


@pages_with("toml")
def test_the_settings_shown_are_the_defaults(page, tmp_path):
    (tmp_path / "pyproject.toml").write_text(*blocks(page, "toml"))
    assert load_settings(tmp_path)[0] == Settings()
