"""Running the user's command with the probe inside it, and leaving no process behind."""

import json
import os
import shutil
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

from tigon.refactor import UsageError
from tigon.verify import probe
from tigon.verify.processes import run_to_the_end
from tigon.verify.records import TrialRun, read_run

# Python imports this as it starts. It then hands over to any `sitecustomize` that it hides.
_STARTER = f"""\
import os, sys

_here = os.path.dirname(os.path.abspath(__file__))
if sys.version_info >= (3, 10) and os.environ.get("{probe.PLAN_VARIABLE}"):
    import {probe.PACKAGE}

    {probe.PACKAGE}.start(os.environ["{probe.PLAN_VARIABLE}"])
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = _ours
"""


@dataclass(frozen=True)
class Plan:
    """What a run is to do. Functions are named by their numbers."""

    sources: Mapping[Path, tuple[bytes, bytes]]  # the original, and what stands in for it
    changed: Collection[int]
    tentative: Collection[int]  # watched only when they get tensors
    unvetted: Collection[int]  # whose callees are to be listed


class Runner:
    """The first run is the reference that the later ones measure themselves against."""

    def __init__(self, command: Sequence[str], root: Path, folder: Path) -> None:
        self._command, self._root, self._folder = list(command), root, folder
        self._home = folder / "python"
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(probe.__file__).parent, self._home / probe.PACKAGE, ignore=ignored)
        (self._home / "sitecustomize.py").write_text(_STARTER)
        self.count = 0

    def run(self, plan: Plan, timeout: float | None) -> TrialRun:
        self.count += 1
        folder = self._folder / str(self.count)
        folder.mkdir()
        paths = filter(None, [str(self._home), os.environ.get("PYTHONPATH")])
        environment = {
            "PYTHONHASHSEED": "0",
            **os.environ,
            "PYTHONPATH": os.pathsep.join(paths),
            probe.PLAN_VARIABLE: str(self._write_plan(plan, folder)),
        }
        start = time.perf_counter()
        status = _execute(self._command, environment, folder, timeout)
        return read_run(folder, status, time.perf_counter() - start, frozenset(plan.changed))

    def _write_plan(self, plan: Plan, folder: Path) -> Path:
        files = {}
        for index, (path, versions) in enumerate(plan.sources.items()):
            copies = [folder / f"{index}.original", folder / f"{index}.changed"]
            for copy, raw in zip(copies, versions, strict=True):
                copy.write_bytes(raw)
            files[os.path.realpath(path)] = list(map(str, copies))
        content = {
            "root": os.path.realpath(self._root),
            "folder": str(folder),
            "reference": None if self.count == 1 else str(self._folder / "1"),
            "files": files,
            "changed": list(plan.changed),
            "tentative": list(plan.tentative),
            "unvetted": list(plan.unvetted),
        }
        (folder / "plan").write_text(json.dumps(content), encoding="utf-8")
        return folder / "plan"


def _execute(
    command: list[str], environment: dict[str, str], folder: Path, timeout: float | None
) -> int | None:
    """The exit status, or None if the time ran out."""
    with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
        try:
            return run_to_the_end(
                command, timeout, env=environment, stdin=DEVNULL, stdout=stdout, stderr=stderr
            )
        except OSError as error:
            raise UsageError(f"cannot run `{command[0]}`: {error.strerror}") from None
