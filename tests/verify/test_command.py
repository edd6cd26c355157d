"""`tigon verify` as a user runs it, on Tigon's own programs and on bad input."""

import ctypes
import json
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from platforms.marks import IS_WINDOWS, needs_posix, needs_windows
from typer.testing import CliRunner

from tigon.cli import app
from tigon.verify import timing

MODEL = """\
import tigon as tg

def step(w, x):
    return w - 0.1 * tg.tanh(w * x)
"""
TRAIN = """\
w = tg.ones(3)
for i in range(20):
    w = step(w, tg.ones(3) * i)
print(f"{float(tg.sum(w)):.4f}")
"""
STAGED = MODEL.replace("def step", "@tg.function\ndef step")


def tigon(*arguments):
    return CliRunner().invoke(app, ["verify", *arguments], catch_exceptions=False)


def verdicts(result):
    assert result.exit_code == 0, result.output
    return {f["function"]: f["verdict"] for f in json.loads(result.stdout)["functions"]}


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def is_running(pid):
    if IS_WINDOWS:
        kernel, may_wait, still_waiting = ctypes.WinDLL("kernel32"), 0x100000, 0x102
        process = kernel.OpenProcess(may_wait, False, int(pid))
        return kernel.WaitForSingleObject(process, 0) == still_waiting
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_script_is_verified_in_memory(project):
    unused = "def spare(x):\n    return tg.sin(x) + 1\nif len(sys.argv) > 5:\n    spare(w)\n"
    as_a_script = """\
assert (__name__, __spec__, sys.argv) == ("__main__", None, ["main.py", "--fix"])
assert (__file__, sys.path[0]) == (os.path.abspath("main.py"), os.getcwd())
"""
    project(main=MODEL + "import os, sys\n" + TRAIN + unused + as_a_script)
    before = files()
    result = tigon("--format", "json", "--", sys.executable, "main.py", "--fix")
    assert verdicts(result) == {"step": "verified", "spare": "not_called"}
    assert result.stderr.startswith("The program will run more than once")
    assert files() == before
    report = json.loads(result.stdout)
    step, spare = report["functions"]
    assert (step["file"], step["line"], step["calls"], step["traces"]) == ("main.py", 3, 20, 1)
    assert step["speedup"] == step["seconds_before"] / step["seconds_after"]
    assert "`x` is a float64 tensor of shape (3,)" in step["observed"]
    assert [fact["rule"] for fact in step["inferred"]] == ["CONVERT_TO_HYBRID"]
    assert (spare["calls"], spare["speedup"], spare["kept"]) == (0, None, False)
    assert report["written"] == [] and report["speedup"] > 0


def test_fix_writes_to_a_module_whose_bytecode_is_cached(project):
    main = "import tigon as tg\nfrom pkg.model import step\n" + TRAIN
    project(pkg__model=MODEL, pkg__train=main)
    fill = "import py_compile, os; print(py_compile.compile(os.path.abspath('pkg/model.py')))"
    cached = Path(subprocess.check_output([sys.executable, "-c", fill], text=True).strip())
    code = cached.read_bytes()
    result = tigon("--fix", "--", sys.executable, "-m", "pkg.train")
    assert result.exit_code == 0
    heading, row = result.stdout.splitlines()[:2]
    assert heading.split()[:4] == ["Function", "Verdict", "Calls", "Traces"]
    assert row.split()[:5] == [f"pkg{os.sep}model.py:3", "step", "verified", "20", "1"]
    assert "Wrote 1 change to 1 file" in result.stdout
    assert (Path("pkg/model.py").read_text(), Path("pkg/train.py").read_text()) == (STAGED, main)
    assert cached.read_bytes() == code


def test_what_is_slower_is_not_written(project, monkeypatch):
    monkeypatch.setattr(timing, "MARGIN", math.inf)
    project(main=MODEL + TRAIN)
    before = files()
    result = tigon("--fix", "--format", "json", "--", sys.executable, "main.py")
    assert verdicts(result) == {"step": "slower"}
    assert (json.loads(result.stdout)["speedup"], files()) == (1, before)


def test_pytest_as_the_command(project, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    test = "def test_it():\n    assert step(tg.ones(1), tg.zeros(1)) == 1\n"
    project(test_model=MODEL + test)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    subprocess.run([*command, "--collect-only"], check=True, capture_output=True)  # fills a cache
    result = tigon("--fix", "--format", "json", "--", *command)
    assert verdicts(result) == {"step": "verified"}
    assert Path("test_model.py").read_text() == STAGED + test


def test_only_the_changes_at_fault_are_dropped(project):
    faulty = """\
import pickle
import numpy as np

def pickled(x):
    return pickle.loads(pickle.dumps(tg.sin(x)))

def scaled(x):
    return tg.sin(w), x * 2

for i in range(1, 4):
    print(pickled(w * (1 if isinstance(scaled(np.ones(2))[1], np.ndarray) else 2)))
"""
    project(main=MODEL + TRAIN + faulty)
    options = ["--fix", "--format", "json", "--try", "pickled", "--try", "main.py:scaled"]
    result = tigon(*options, "--", sys.executable, "main.py")
    assert verdicts(result) == {"step": "verified", "pickled": "fails", "scaled": "differs"}
    _, pickled, scaled = json.loads(result.stdout)["functions"]
    assert "StagingError" in pickled["reason"]
    assert scaled["reason"] == "at call 1 of `pickled`, the argument `x` differs by 100.00%"
    assert Path("main.py").read_text() == STAGED + TRAIN + faulty


def test_the_run_settles_what_the_analysis_cannot_see(project):
    source = """\
import sys
import numpy as np
import tigon as tg

def scaled(x):
    return tg.tanh(x) * 2

def sometimes_random(x, jitter):
    return tg.tanh(x) + (np.random.normal() if jitter else 0)

module = sys.modules[__name__]
for size in range(1, 30):
    vars(module)["".join(["sca", "led"])](tg.ones((size, 2)))
    vars(module)["".join(["sometimes_", "random"])](tg.ones(2), False)
"""
    project(main=source)
    result = tigon("--fix", "--format", "json", "--", sys.executable, "main.py")
    assert verdicts(result) == {"scaled": "verified"}
    (scaled,) = json.loads(result.stdout)["functions"]
    assert "UNDETERMINABLE_SIDE_EFFECTS" in [fact["rule"] for fact in scaled["inferred"]]
    assert scaled["traces"] == 1
    decorator = "@tg.function(input_signature=[tg.TensorSpec(shape=(None, 2), dtype=tg.float64)])"
    assert Path("main.py").read_text() == source.replace("def scaled", f"{decorator}\ndef scaled")


def test_rounding_that_training_amplifies_is_no_difference(project):
    # The logistic map doubles an error at each step; staged, `rate` rounds differently.
    project(
        main="""
        import tigon as tg
        from tigon.staging.trace.regions import active_region

        state = tg.Variable(tg.linspace(0.1, 0.9, 5))

        def step(x):
            rate = 3.9 + (1e-13 if active_region() else 0)
            state.assign(rate * state * (1 - state))
            return rate * x * (1 - x)

        x = tg.linspace(0.1, 0.9, 5)
        for _ in range(300):
            x = step(x)
        print(f"{float(tg.sum(x)):.6f} {float(tg.sum(state)):.6f}")
        """,
    )
    result = tigon("--format", "json", "--try", "step", "--", sys.executable, "main.py")
    assert verdicts(result) == {"step": "verified"}


def test_seeds_are_set_and_timings_are_not_compared(project, monkeypatch):
    # A bare script is run by the `python` on the path, which must be one that has Tigon.
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    extra = """\
import random, time
import numpy as np
start = time.perf_counter()
print(random.random(), np.random.rand(), np.random.default_rng().random(), tg.random.normal(()))
print(hash("a"), object(), "loop", f"{time.perf_counter() - start:.9f}")
"""
    project(main=MODEL + TRAIN + extra)
    assert verdicts(tigon("--format", "json", "--", "main.py")) == {"step": "verified"}


@pytest.mark.parametrize(
    ("ending", "kind", "words"),
    [
        ("raise KeyError('[bold]oops')", "fails", "exits with status 1: KeyError: '[bold]oops'"),
        ("import os\nprint(os.urandom(8).hex())", "differs", "line 2 of the output"),
        ("import time\nprint(time.time())", "differs", "line 2 of the output"),
        (
            "import os\nstep(w, tg.asarray(list(os.urandom(3)), dtype=tg.float64))",
            "differs",
            "at call 21 of `step`",
        ),
    ],
)
def test_a_program_that_is_no_reference(project, ending, kind, words):
    project(main=MODEL + TRAIN + ending)
    before = files()
    result = tigon("--fix", "--format", "json", "--", sys.executable, "main.py")
    assert (result.exit_code, json.loads(result.stdout)["failure"]["kind"]) == (2, kind)
    assert words in result.stderr
    assert files() == before


STUBBORN = """\
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
with open("pids.part", "w") as file:
    file.write(f"{os.getpid()} {child.pid}")
os.rename("pids.part", "pids")
time.sleep(600)
"""


def test_timeout(project):
    project(main=STUBBORN + MODEL + TRAIN)
    result = tigon("--fix", "--timeout", "3", "--", sys.executable, "main.py")
    assert result.exit_code == 2
    assert "the program outlasts --timeout 3" in result.stderr
    pids = Path("pids").read_text().split() if Path("pids").exists() else []
    eventually(lambda: not any(map(is_running, pids)))
    assert Path("main.py").read_text() == STUBBORN + MODEL + TRAIN


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@needs_posix
def test_ctrl_c_leaves_nothing_behind(project, tmp_path_factory, number):
    project(main=STUBBORN + MODEL + TRAIN)
    temporary = tmp_path_factory.mktemp("temporary")
    process = subprocess.Popen(
        [sys.executable, "-m", "tigon", "verify", "--fix", "--", sys.executable, "main.py"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(Path("pids").exists)
    process.send_signal(number)
    assert b"Interrupted" in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    eventually(lambda: not any(map(is_running, Path("pids").read_text().split())))
    assert Path("main.py").read_text() == STUBBORN + MODEL + TRAIN
    assert list(temporary.iterdir()) == []


# Ctrl-C reaches a program from its console, which a test has not got. So this raises the signal.
INTERRUPTING_ITSELF = """\
import os, signal, threading
from tigon.cli import main
threading.Thread(target=lambda: signal.raise_signal(int(os.read(0, 9))), daemon=True).start()
main()
"""


@needs_windows
@pytest.mark.parametrize("ending", ["SIGINT", "SIGBREAK", "killed"])
def test_no_process_is_left_on_windows(project, tmp_path_factory, ending):
    project(main=STUBBORN + MODEL + TRAIN)
    temporary = tmp_path_factory.mktemp("temporary")
    process = subprocess.Popen(
        [sys.executable, "-c", INTERRUPTING_ITSELF, "verify", "--", sys.executable, "main.py"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    eventually(Path("pids").exists)
    pids = Path("pids").read_text().split()
    assert all(map(is_running, pids))
    if ending == "killed":
        process.kill()
        process.communicate(timeout=120)
    else:
        assert b"Interrupted" in process.communicate(b"%d\n" % getattr(signal, ending), 120)[1]
        assert (process.returncode, list(temporary.iterdir())) == (130, [])
    eventually(lambda: not any(map(is_running, pids)))


def test_all_files_are_written_or_none(project):
    other = MODEL.replace("step", "other")
    main = "import tigon as tg\nfrom a import step\nfrom b import other\n" + TRAIN + "other(w, w)\n"
    project(a=MODEL, b=other, main=main)
    Path("b.py").chmod(0o444)
    before = files()
    result = tigon("--fix", "--", sys.executable, "main.py")
    assert (result.exit_code, files()) == (2, before)
    assert "b.py:1: the file is read-only" in result.stderr


@needs_posix
def test_another_environment_needs_no_tigon(project, monkeypatch):
    """Its own `sitecustomize` still runs, and a shell may stand between."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    project(
        site__sitecustomize="import builtins\nbuiltins.ONE = 1",
        main="""
        import importlib.util
        assert ONE and importlib.util.find_spec("tigon") is None
        import tensorflow as tf

        def double(x):
            return x * 2

        print([double(i) for i in range(3)])
        """,
    )
    stand_in = next(Path(".venv").glob("lib/*/site-packages")) / "tensorflow.py"
    stand_in.write_text("function = lambda f: lambda x: f(x) + (x > 1)")
    monkeypatch.setenv("PYTHONPATH", "site")
    command = ["sh", "-c", ".venv/bin/python main.py"]
    result = tigon("--format", "json", "--try", "double", "--", *command)
    assert verdicts(result) == {"double": "differs"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], "cannot run `no-such-program`"),
        (["--", sys.executable, "-I", "-c", "pass"], "started no Python"),
        (["--try", "stpe", "--", "main.py"], "no function `stpe`; did you mean `step`?"),
        (["--timeout", "0", "--", "main.py"], "the timeout must be a positive number"),
        (["--tolerance", "nan", "--", "main.py"], "the tolerance must be"),
        (["--path", "missing", "--", "main.py"], "missing: no such file or folder"),
        ([], "Missing argument"),
    ],
)
def test_bad_arguments(project, arguments, words):
    project(main=MODEL + TRAIN)
    result = tigon(*arguments)
    assert result.exit_code == 2
    assert words in result.stderr
