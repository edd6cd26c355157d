"""Run programs on real TensorFlow, each in a process and a folder of its own.

Usage: python isolated.py FOLDER. Writes each one's exit status and output to results.json there.
Unlike those of `behaviour.py`, these programs may change global settings, and write files.
"""

import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

SECONDS = 120


def child(path, home):
    for stream, name in ((sys.stdout, "output"), (sys.stderr, "errors")):
        os.dup2(os.open(home / name, os.O_WRONLY | os.O_CREAT), stream.fileno())
    os.chdir(home)
    sys.argv = [str(path)]
    runpy.run_path(str(path), run_name="__main__")


def run(path):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        process = multiprocessing.get_context("fork").Process(target=child, args=(path, home))
        process.start()
        process.join(SECONDS)
        process.kill()
        output, errors = ((home / name).read_text() for name in ("output", "errors"))
        return {"status": process.exitcode, "output": output, "errors": errors[-600:]}


if __name__ == "__main__":
    import keras  # noqa: F401  (once, before the forks)

    paths = sorted(Path(sys.argv[1]).absolute().glob("*.py"))
    Path(sys.argv[1], "results.json").write_text(json.dumps({p.stem: run(p) for p in paths}))
