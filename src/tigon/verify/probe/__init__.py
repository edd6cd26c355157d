"""What runs inside the user's program: it swaps sources, sets seeds and records calls.

That program may use another Python, without Tigon. So this package is copied to a temporary
folder, under another name. It imports only the standard library and itself, takes NumPy and the
frameworks from `sys.modules`, and keeps to Python 3.10. It measures, and never judges.
"""

import builtins
import json
import random
from pathlib import Path

from . import imports, patches
from .calls import Recorder

PACKAGE = "_tigon_probe"
PLAN_VARIABLE = "TIGON_VERIFY_PLAN"
DECORATOR = "__tigon_watch__"


def start(plan_file: str) -> None:
    """Called by `sitecustomize` in each Python process of the command."""
    plan = json.loads(Path(plan_file).read_text(encoding="utf-8"))
    Path(plan["folder"], "started").touch()
    recorder = Recorder(plan)
    setattr(builtins, DECORATOR, recorder.decorator())
    imports.replace_sources(plan["root"], plan["files"])
    random.seed(patches.SEED)
    imports.after_import(patches.hooks(recorder))
