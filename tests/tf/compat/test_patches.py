"""What `tigon run` changes in the class of tensors."""

import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

SCRIPT = Path(__file__).with_name("patched.py")


def under_tigon_run(script):
    command = [sys.executable, "-m", "tigon", "run", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_operators_and_numpy_calls_are_tensorflows(capsys):
    runpy.run_path(str(SCRIPT))
    assert under_tigon_run(SCRIPT) == capsys.readouterr().out


def test_numpy_calls_when_staged_and_in_tigons_own_derivatives(tmp_path):
    source = """
        import numpy as np
        import tensorflow as tf
        import tigon

        def slope(f):
            x = tf.constant([1.0, 2.0])
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = f(x)
            return tape.gradient(y, x).numpy().tolist()

        def f(x):
            return x * np.sum(np.square(x))

        assert slope(f) == slope(tf.function(f)) == [5, 5]
        assert tigon.grad(lambda x: np.sum(np.square(x)))(tf.constant([1.0])).tolist() == [2]
        assert tigon.grad(tigon.jit(lambda x: np.sum(x * x)))(np.ones(1)).tolist() == [2]
    """
    (script := tmp_path / "script.py").write_text(textwrap.dedent(source))
    under_tigon_run(script)
