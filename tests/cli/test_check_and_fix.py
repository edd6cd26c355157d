"""`tigon check` and `tigon fix`, as a user runs them."""

import csv
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tigon.cli import app
from tigon.refactor import check

EAGER = "import tensorflow as tf\ndef f(x):\n    return tf.tanh(x) + 1\nf(tf.ones([2]))\n"
STAGED = EAGER.replace("def f", "@tf.function(jit_compile=False)\ndef f")


@pytest.fixture
def tigon(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=(), env=None):
        for name, text in dict(files).items():
            Path(name).write_text(text)
        return CliRunner().invoke(app, arguments, env=env, catch_exceptions=False)

    return run


@pytest.mark.parametrize(("source", "status"), [(STAGED, 0), (EAGER, 1), ("def", 2)])
@pytest.mark.parametrize("format", ["text", "json", "csv", "sarif"])
def test_exit_status(tigon, source, status, format):
    assert tigon("check", "--format", format, files={"a.py": source}).exit_code == status


def test_text_shows_the_place_the_rule_and_the_evidence(tigon):
    source = STAGED.replace("    return", "    print('[red]\x1b')\n    return")
    assert tigon("check", "a.py", files={"a.py": source}).stdout.splitlines() == [
        "a.py:3: HAS_PYTHON_SIDE_EFFECTS `f`: it calls `print`, which would run only while tracing",
        "     3 | def f(x):",
        "     --> a.py:4: print('[red]\\x1b')",
        "",
        "1 finding in 1 function (1 candidate).",
    ]


def test_verbose_says_why_a_candidate_is_left(tigon):
    files = {"a.py": EAGER.replace("+ 1", ".numpy()")}
    assert "HAS_EAGER_ONLY_CALLS" not in tigon("check", files=files).stdout
    assert "HAS_EAGER_ONLY_CALLS" in tigon("check", "--verbose").stdout


def test_json_is_the_report_with_the_promised_keys(tigon):
    printed = json.loads(tigon("check", "--format", "json", files={"a.py": EAGER}).stdout)
    assert printed == check(".").to_dict()
    assert list(printed) == ["functions", "errors"]
    assert " ".join(printed["functions"][0]) == (
        "file function line cell hybrid tensor_parameter primitive_parameter side_effects "
        "recursive refactoring passing_precondition transformation failures assumptions findings "
        "reasons tensors inferred_signature signature_note"
    )


def test_csv_row_of_a_good_decorator(tigon):
    printed = tigon("check", "--format", "csv", files={"=cmd.py": STAGED}).stdout
    header, row = csv.reader(io.StringIO(printed))
    assert ",".join(header) == (
        "subject,function,module,relative path,beginning line,parameters,tensor parameter,"
        "primitive parameter,hybrid,side-effects,recursive,autograph,"
        "experimental_autograph_options,experimental_follow_type_hints,experimental_implements,"
        "func,input_signature,jit_compile,reduce_retracing,refactoring,passing precondition,"
        "status,transformation,failures,inferred input_signature"
    )
    assert ",".join(row[1:]) == (
        "f,'=cmd,'=cmd.py,3,1,true,false,true,false,false,false,false,false,false,false,false,"
        "true,false,OPTIMIZE_HYBRID_FUNCTION,,3,,HAS_NO_PRIMITIVE_PARAMETERS,"
    )


def test_sarif(tigon):
    printed = tigon("check", "--format", "sarif", files={"a #1.py": EAGER, "b.py": "{"}).stdout
    (run,) = json.loads(printed)["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == ("a%20%231.py", {"startLine": 2})
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    (notification,) = run["invocations"][0]["toolExecutionNotifications"]
    assert "'{{' was never closed" in notification["message"]["text"]


def test_sarif_paths_start_at_the_working_folder_and_never_climb(tigon, tmp_path, monkeypatch):
    def uris(*paths):
        printed = tigon("check", "--format", "sarif", *paths).stdout
        return set(re.findall(r'"artifactLocation": {\s*"uri": "(.*?)"', printed))

    (tmp_path / "lib").mkdir()
    (tmp_path / "setup.py").write_text("from lib.a import f, tf\nf(tf.ones(2))")
    (tmp_path / "lib" / "a.py").write_text(EAGER.rpartition("\nf(")[0])
    assert uris("lib") == {"lib/a.py", "setup.py"}
    monkeypatch.chdir("lib")
    assert uris() == {"a.py", (tmp_path / "setup.py").as_uri()}


@pytest.mark.parametrize("rule", ["IS_RECURSIVE", "is-recursive", "8"])
def test_explain(tigon, rule):
    assert tigon("check", "--explain", rule).stdout.startswith(
        "IS_RECURSIVE (precondition, code 8)"
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["nowhere"], "nowhere: no such file"), (["--explain", "IS_RECURSIV"], "`IS_RECURSIVE`?")],
)
def test_usage_errors(tigon, arguments, words):
    result = tigon("check", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_progress_shows_only_on_a_terminal(tigon):
    assert tigon("check", files={"a.py": EAGER}).stderr == ""
    assert "Judging" in tigon("check", env={"TTY_COMPATIBLE": "1", "TERM": "xterm"}).stderr


def test_diff_writes_nothing_and_fix_does(tigon):
    result = tigon("fix", "--diff", files={"a.py": EAGER})
    assert (result.exit_code, Path("a.py").read_text()) == (1, EAGER)
    assert result.stdout.startswith("--- a.py\n+++ a.py\n") and "\n+@tf.function\n" in result.stdout
    assert tigon("fix").exit_code == 0
    assert Path("a.py").read_text() == EAGER.replace("def f", "@tf.function\ndef f")
    assert tigon("fix", "--diff").exit_code == 0


def test_it_runs_as_a_module():
    result = subprocess.run([sys.executable, "-m", "tigon", "--version"], capture_output=True)
    assert result.stdout.startswith(b"tigon ")


GUESS = EAGER.replace("+ 1", "+ tf.random.normal([2])")
PRINTS = STAGED.replace("    return", "    print(1)\n    return")
ALL = {"eager.py": EAGER, "guess.py": GUESS, "prints.py": PRINTS}


def test_a_guess_is_shown_and_does_not_fail(tigon):
    result = tigon("check", files={"a.py": GUESS})
    assert result.exit_code == 0
    assert "ASSUMES_ANY_RANDOM_STREAM" in result.stdout and "nothing would" not in result.stdout


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ([], "eager guess prints"),
        (["--select", "4"], "prints"),
        (["--select", "convert-to-hybrid,IS_RECURSIVE"], "eager guess"),
        (["--ignore", "CONVERT_TO_HYBRID"], "prints"),
        (["--ignore", "CONVERT_TO_HYBRID", "--ignore", "4"], ""),
    ],
)
def test_select_and_ignore(tigon, options, files):
    result = tigon("check", "--format", "concise", *options, files=ALL)
    assert [
        line.partition(".")[0] for line in result.stdout.splitlines() if ".py:" in line
    ] == files.split()
    assert result.exit_code == bool(files)


def test_fix_makes_only_what_is_selected(tigon):
    assert tigon("fix", "--select", "EXTRACT_STEP", files={"a.py": EAGER}).exit_code == 0
    assert Path("a.py").read_text() == EAGER


@pytest.mark.parametrize("rule", ["NO_SUCH_RULE", "ASSUMES_FEW_TRACES"])
def test_a_rule_that_gives_no_finding_cannot_be_selected(tigon, rule):
    result = tigon("check", "--select", rule)
    assert result.exit_code == 2 and rule in result.stderr


@pytest.mark.parametrize("command", [["check"], ["fix", "--diff"]])
def test_exit_zero_hides_findings_but_not_errors(tigon, command):
    assert tigon(*command, "--exit-zero", files=ALL).exit_code == 0
    assert tigon(*command, "--exit-zero", files={"bad.py": "def"}).exit_code == 2


def test_statistics(tigon):
    assert tigon("check", "--statistics", files=ALL).stdout.splitlines()[:2] == [
        "    2 CONVERT_TO_HYBRID (1 on a guess)",
        "    1 HAS_PYTHON_SIDE_EFFECTS",
    ]
    rows = json.loads(tigon("check", "--statistics", "--format", "json").stdout)
    assert rows[0] == {"rule": "CONVERT_TO_HYBRID", "count": 2, "guesses": 1}


def test_a_baseline_accepts_old_findings_wherever_they_move(tigon, monkeypatch):
    Path("src").mkdir()
    assert tigon("check", "--write-baseline", "old.json", files={"src/a.py": PRINTS}).exit_code == 0
    monkeypatch.chdir("src")
    assert tigon("check", "--baseline", "../old.json", files={"a.py": "\n" + PRINTS}).exit_code == 0
    result = tigon("check", "--baseline", "../old.json", files={"b.py": PRINTS})
    assert result.exit_code == 1 and "b.py" in result.stdout and "a.py" not in result.stdout


@pytest.mark.parametrize("text", ["x = 1", "[]", '{"version": 1, "findings": [{"file": 1}]}'])
@pytest.mark.parametrize("option", ["--baseline", "--write-baseline"])
def test_what_is_no_baseline_is_refused_and_kept(tigon, option, text):
    result = tigon("check", option, "old.txt", files={"old.txt": text})
    assert (result.exit_code, Path("old.txt").read_text()) == (2, text)
    assert "old.txt" in result.stderr


def test_github_annotations_keep_text_as_text(tigon):
    files = {"a,b:\n::c%.py": EAGER, "guess.py": GUESS}
    first, second = tigon("check", "--format", "github", files=files).stdout.splitlines()
    title = "title=tigon (CONVERT_TO_HYBRID)"
    assert first.startswith(f"::error {title},file=a%2Cb%3A%0A%3A%3Ac%25.py,line=2::`f`: ")
    assert second.startswith(f"::notice {title},file=guess.py,line=2::")


STEP = """\
from tensorflow import GradientTape, Variable
w = Variable(1.0)
for _ in range(999):
    with GradientTape() as tape:
        loss = w * w  # 😀
    w.assign_sub(tape.gradient(loss, w))  # 😀
"""


@pytest.mark.parametrize("source", [EAGER, STEP, GUESS, STAGED.replace("tf.tanh(x) + 1", "x")])
def test_the_fixes_in_sarif_are_those_of_fix(tigon, source):
    (run,) = json.loads(tigon("check", "--format", "sarif", files={"a.py": source}).stdout)["runs"]
    (result,) = run["results"]
    starts = [0, *(match.end() for match in re.finditer("\n", source))]
    for fix in result.get("fixes", ()):
        for replacement in reversed(fix["artifactChanges"][0]["replacements"]):
            region = replacement["deletedRegion"]
            start = starts[region["startLine"] - 1] + region["startColumn"] - 1
            end = starts[region["endLine"] - 1] + region["endColumn"] - 1
            source = source[:start] + replacement["insertedContent"]["text"] + source[end:]
    tigon("fix")
    assert Path("a.py").read_text() == source
