"""The strongest peers on batches.

Dr.Jit, Numba and nutpie are Python's. C and ISPC are *limits*: they show what the machine can do,
and run only where their compilers are installed.
"""

import importlib
import os
import shutil
from collections.abc import Callable
from functools import partial
from importlib import util
from typing import Any

DRJIT_WIDTHS = (8, 16, 32)  # Lanes. Each is a peer, since a process can have only one.
TUNED_IN_ISPC = {"mandelbrot", "kepler", "kepler_grad", "ode", "primes", "collatz", "heavy_tail"}


def batch_peers(workload: str) -> dict[str, Callable[[Any], Callable[[], Any]]]:
    """Entries for the `PEERS` of a workload that has a program in each file here."""
    entries = {f"drjit_{n}": ("with_drjit", n) for n in DRJIT_WIDTHS}
    entries |= {"c": ("limits", "c"), "ispc": ("limits", "ispc")}
    if workload in TUNED_IN_ISPC:
        entries["ispc_tuned"] = "limits", "ispc_tuned"
    if workload != "kepler_grad":  # Numba has no derivatives.
        entries["numba_tuned"] = "with_numba", None
    return {peer: partial(_prepare, workload, *entry) for peer, entry in entries.items()}


def _prepare(workload: str, module: str, option: object, inputs: Any) -> Callable[[], Any]:
    arrays = inputs if isinstance(inputs, tuple) else (inputs,)
    return importlib.import_module(f"{__name__}.{module}").prepare(workload, arrays, option)


def what_is_missing(peer: str) -> str | None:
    """What a peer needs that pip cannot install, unless it is here."""
    group = peer.partition("_")[0]
    if group == "drjit" and not (util.find_spec("drjit") and os.environ.get("DRJIT_LIBLLVM_PATH")):
        return "Dr.Jit, and DRJIT_LIBLLVM_PATH to name LLVM's library (15 crashes; 20 works)"
    programs = {"c": ["gcc"], "ispc": ["gcc", "ispc"], "nutpie": ["g++"]}.get(group, [])
    return next((program for program in programs if shutil.which(program) is None), None)
