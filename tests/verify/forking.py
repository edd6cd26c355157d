"""Verify many TensorFlow programs with one import of TensorFlow, which takes seconds.

Usage: python forking.py JOBS. JOBS is a JSON file that maps each script to the functions to try.
Each run is a fork of this process in place of a new one; all else is as in `tigon verify --fix`.
A line of JSON is printed for each script.
"""

import atexit
import gc
import importlib
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import keras  # noqa: F401
import tensorflow  # noqa: F401

from tigon.verify import ProgramError, probe, running, timing, verify


def execute(command, environment, folder, timeout):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(folder / name, os.O_WRONLY | os.O_CREAT), descriptor)
        atexit._clear()
        sys.setrecursionlimit(400)  # endless tracing then fails quickly
        sys.path.insert(0, environment["PYTHONPATH"].split(os.pathsep)[0])
        importlib.import_module(probe.PACKAGE).start(environment[probe.PLAN_VARIABLE])
        kept_to_the_end = runpy.run_path(command[-1], run_name="__main__")  # noqa: F841
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


if __name__ == "__main__":
    running._execute = execute
    timing.MARGIN = 0  # every change pays, so that no verdict rests on a measured time
    gc.freeze()
    for script, names in json.loads(Path(sys.argv[1]).read_text()).items():
        try:
            result = verify(["python", script], [script], fix=True, also_try=names).to_dict()
        except ProgramError as error:
            result = {"functions": [], "failure": error.kind, "message": f"{error}\n{error.output}"}
        print(json.dumps({"script": script, **result}), flush=True)
