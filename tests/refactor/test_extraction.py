"""The text of an extracted step. `cases/steps.md` has what is extracted, and that it runs alike."""

import json

import pytest

from tigon.refactor import check, fix

HEAD = """\
import tensorflow as tf

w = tf.Variable(1.0)
data = tf.data.Dataset.from_tensor_slices(tf.ones([4, 2]))
"""
LOOP = """\
# Train.
for i, x in enumerate(data):
    # Forward.
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(w
                             * x)  # é
        # Report.
        print(i, loss.numpy())

    w.assign_sub(tape.gradient(loss, w))  # descend
    print("done")
"""
EXTRACTED = """\
@tf.function
def train_step(x):
    # Forward.
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(w
                             * x)  # é

    w.assign_sub(tape.gradient(loss, w))  # descend
    return loss


# Train.
for i, x in enumerate(data):
    loss = train_step(x)
    # Report.
    print(i, loss.numpy())
    print("done")
"""


@pytest.mark.parametrize(("indent", "end"), [("    ", "\n"), ("\t", "\r\n"), ("  ", "\r")])
def test_comments_and_layout_are_kept(tmp_path, indent, end):
    def spelled(text):
        return text.replace("    ", indent).replace("\n", end).encode()

    (tmp_path / "a.py").write_bytes(spelled(HEAD + LOOP))
    fix(tmp_path)
    assert (tmp_path / "a.py").read_bytes() == spelled(HEAD + "\n\n" + EXTRACTED)


def test_in_a_notebook_the_function_goes_in_the_cell_of_its_loop(tmp_path):
    def notebook(*cells):
        cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
        return json.dumps({"cells": cells}, indent=1)

    (tmp_path / "a.ipynb").write_text(notebook(HEAD + "# Last.", "%%time\n" + LOOP))
    fix(tmp_path)
    assert (tmp_path / "a.ipynb").read_text() == notebook(HEAD + "# Last.", "%%time\n" + EXTRACTED)


def test_what_an_importer_reads_is_returned(tmp_path):
    (tmp_path / "a.py").write_text(HEAD + LOOP.replace("print(i, loss.numpy())", "pass"))
    assert "`train_step(x)`" in check(tmp_path).functions[0].findings[0].message
    (tmp_path / "b.py").write_text("from a import loss")
    assert "`loss = train_step(x)`" in check(tmp_path).functions[0].findings[0].message


def test_a_step_that_is_left_has_no_name_and_says_why(tmp_path):
    (tmp_path / "a.py").write_text(HEAD + LOOP.replace("* x)", "* x * i)"))
    (step,) = check(tmp_path).functions
    assert (step.function, step.line, step.failures) == ("<step>", 8, ("HAS_PRIMITIVE_PARAMETERS",))


def test_a_comment_turns_it_off(tmp_path):
    (tmp_path / "a.py").write_text(HEAD + LOOP.replace("as tape:", "as tape:  # tigon: ignore"))
    assert fix(tmp_path).changes == ()


def test_a_step_that_each_epoch_would_trace_is_a_guess(tmp_path):
    body = "".join(f"    {line}\n" for line in LOOP.splitlines())
    (tmp_path / "a.py").write_text(f"{HEAD}def epoch():\n{body}for _ in range(9): epoch()")
    assert check(tmp_path).functions[-1].assumptions == ("ASSUMES_ENOUGH_TRIPS",)
