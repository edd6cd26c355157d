"""Times `import tigon` beside `import numpy`: `python -m benchmarks.import_time`.

Each import is timed in a fresh process, without the interpreter's own start. Tigon's includes
NumPy's. The target is at most twice NumPy's time.
"""

import os
import subprocess
import sys
import tempfile

RUNS, TARGET = 15, 2.0
SCRIPT = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"


def seconds(module: str, bytecode: str) -> float:
    # Both are read from bytecode, as they are once installed.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", SCRIPT.format(module)]
    return float(subprocess.check_output(command, env=environment))


def main() -> None:
    with tempfile.TemporaryDirectory() as bytecode:
        runs = [[seconds(name, bytecode) for name in ("numpy", "tigon")] for _ in range(RUNS)]
    numpy, tigon = map(min, zip(*runs, strict=True))
    verdict = "met" if tigon <= TARGET * numpy else "missed"
    print(f"numpy {numpy * 1e3:.1f} ms, tigon {tigon * 1e3:.1f} ms, the best of {RUNS}")
    print(f"{tigon / numpy:.2f}x NumPy's time; the target of {TARGET:g}x is {verdict}")


if __name__ == "__main__":
    main()
