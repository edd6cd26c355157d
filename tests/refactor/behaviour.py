"""Run programs on real TensorFlow, and print what each did as JSON.

Usage: python behaviour.py FOLDER. One process runs them all, since TensorFlow is slow to import.
"""

import contextlib
import io
import json
import runpy
import sys
from pathlib import Path

import keras


def run(path):
    keras.utils.set_random_seed(0)
    output = io.StringIO()
    try:
        with contextlib.redirect_stdout(output):
            runpy.run_path(str(path), run_name="__main__")
    except Exception as error:
        return {"output": output.getvalue(), "error": f"{type(error).__name__}: {error}"[:2000]}
    return {"output": output.getvalue(), "error": None}


if __name__ == "__main__":
    sys.setrecursionlimit(400)  # endless tracing then fails quickly
    paths = sorted(Path(sys.argv[1]).glob("*.py"))
    Path(sys.argv[1], "results.json").write_text(json.dumps({p.stem: run(p) for p in paths}))
