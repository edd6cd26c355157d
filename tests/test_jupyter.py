"""Cells that are sent to a real Jupyter kernel, which is another process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ipykernel")

README = Path(__file__).parents[1] / "README.md"


@pytest.fixture(scope="module")
def run_cell(tmp_path_factory):
    """A function that runs a cell, and gives all that it printed, warnings too."""
    from jupyter_client.manager import start_new_kernel

    def run(cell):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=300)
        assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
        return "".join(x["content"]["text"] for x in messages if x["msg_type"] == "stream")

    with pytest.MonkeyPatch.context() as patch:
        # Without the user's own kernels and start-up files, the kernel is this Python.
        for name in ("IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("jupyter")))
        manager, client = start_new_kernel(startup_timeout=300)
    try:
        run("import numpy as np, tigon as tg")
        assert run("import sys; print(sys.executable)").strip() == sys.executable
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_first_example_gives_the_digits_of_a_script(run_cell, tmp_path):
    example = re.findall(r"```python\n(.*?)```", README.read_text(encoding="utf-8"), re.DOTALL)[0]
    example += "print(slope(np.full(40, 0.55)).tolist())\n"  # All the digits.
    (script := tmp_path / "example.py").write_text(example)
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout.startswith("[61.790")
    assert run_cell(example) == printed.stdout


STEPS = """
@tg.jit
def steps(x):
    while x < {limit}:
        x = grown(x)
    return x
"""


def test_a_redefined_function_is_picked_up(run_cell):
    run_cell("def grown(x):\n    return 2 * x")
    run_cell("@tg.jit\ndef outer(x):\n    return steps(x) + 0.5")
    for limit, expected in ((10, 16.0), (100, 128.0), (10, 16.0)):
        run_cell(STEPS.format(limit=limit))
        assert run_cell("print(steps(1.0), outer(1.0))") == f"{expected} {expected + 0.5}\n"


def test_a_redefined_helper_is_picked_up(run_cell):
    run_cell(STEPS.format(limit=10))
    run_cell("many, slope = tg.batch(steps), tg.jit(tg.grad(steps))")
    for factor, expected in ((2, 16.0), (3, 27.0), (2, 16.0)):
        run_cell(f"def grown(x):\n    return {factor} * x if x > 0 else 1.0")
        printed = run_cell("print(steps(1.0), many(np.ones(2)).tolist(), float(slope(1.0)))")
        assert printed == f"{expected} {[expected] * 2} {expected}\n"


def test_a_cell_with_magics_and_await(run_cell):
    cell = """
import asyncio
await asyncio.sleep(0)
%xmode Plain
def halved(x):
    while x > 1:
        x = x / 2
    return x
print(tg.batch(halved)(np.array([3.0, 8.0])).tolist())
"""
    assert run_cell(cell).endswith("\n[0.75, 1.0]\n")


@pytest.mark.parametrize("magic", ["%%time", "%%capture"])
def test_a_function_that_is_defined_under_a_cell_magic(run_cell, magic):
    run_cell(f"{magic}\ndef halved(x):\n    while x > 1:\n        x = x / 2\n    return x")
    assert run_cell("print(tg.batch(halved)(np.array([3.0, 8.0])).tolist())") == "[0.75, 1.0]\n"


def test_a_lambda_on_a_timed_line(run_cell):
    run_cell("%time y = tg.batch(lambda x: x if x > 0 else 0.0)(np.array([-1.0, 2.0]))")
    assert run_cell("print(y.tolist())") == "[0.0, 2.0]\n"
