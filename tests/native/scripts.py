"""Runs a script in a process of its own, for what could take the interpreter down."""

import os
import subprocess
import sys
import textwrap

_SECONDS = 1200 if os.environ.get("TIGON_EXHAUSTIVE") == "1" else 120


def start_script(tmp_path, source, *args, **environment):
    path = tmp_path / "script.py"
    path.write_text("import numpy as np\nimport tigon as tg\n" + textwrap.dedent(source))
    command, environment = [sys.executable, path, *args], os.environ | environment
    return subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=_SECONDS
    )


def run_script(tmp_path, source, *args, **environment):
    """What it prints. It must succeed."""
    done = start_script(tmp_path, source, *args, **environment)
    assert done.returncode == 0, (done.returncode, done.stdout, done.stderr)
    return done.stdout
