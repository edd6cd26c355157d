"""The manual's code blocks run as they stand, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tigon.refactor import fix
from tigon.refactor.settings import Settings, load_settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)

# What the pages mean by `train.py`. It needs no TensorFlow, which takes long to import.
TRAIN = """\
import numpy as np
import tigon.tf as tf

weights = tf.Variable([1.0, 2.0])


def train_step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x - weights))
    weights.assign_sub(0.1 * tape.gradient(loss, weights))


# To show a finding, a decorator goes here.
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
    assert kinds <= {"python", "sh", "console", "diff", "toml"}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target, section in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), f"{page.name} links to {target}"
        if section:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]
            assert section in anchors, f"{page.name} links to {target}#{section}"


@pages_with("python")
def test_python_blocks_form_a_program(page, run, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    done = run([sys.executable, "page.py"], ".")
    assert done.returncode == 0, done.stderr


def check_command(line, run):
    """Run one of Tigon's commands, and give what it prints.

    Installing and `make` would run these tests again, or take minutes; what they name must exist.
    """
    program, *args = ["train.py" if x == "PATH" else x for x in shlex.split(line, comments=True)]
    if program == "make":
        assert f"\n{args[0]}:" in (ROOT / "Makefile").read_text()
    elif program == "pip":
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert set(re.findall(r"\[(\w+)\]", line)) <= set(project["optional-dependencies"])
    else:
        assert program == "tigon", f"no test runs `{line}`"
        done = run([sys.executable, "-m", "tigon", *args], "src")
        has_findings = args[0] in ("check", "fix")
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
        if "check" in command:
            (tmp_path / "src" / "train.py").write_text(re.sub("# To show.*", "@tf.function", TRAIN))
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
