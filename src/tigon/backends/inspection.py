"""How a back end runs the batches of a function."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tigon.backends import compile_function
from tigon.backends.blame import has_batch
from tigon.core.dtypes import Array
from tigon.core.errors import StagingError
from tigon.graph.ir import Function
from tigon.transforms.batching.program_counter import Program, format_program
from tigon.transforms.batching.removal import flatten, programs_made, remove_batches
from tigon.transforms.batching.utilisation import Utilisation, with_probes
from tigon.transforms.replay import transforming
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


def _on_the_cpu(function: Function, backend: str) -> tuple[Function, str]:
    """A function, and a back end that needs no extra, that batch as `backend` would."""
    if backend in ("native", "numpy"):
        return function, backend
    return flatten(simplify(expand_gradients(function))), "numpy"


def measure_utilisation(function: Function, backend: str, args: Sequence[Array]) -> Utilisation:
    with transforming:
        probed, report = with_probes(function)
        run = compile_function(*_on_the_cpu(probed, backend))
    run(args)
    return report()


def list_machines(function: Function, backend: str) -> list[str]:
    """The blocks and storage of each program-counter machine that the back end makes."""
    programs: list[Program] = []
    if backend in ("native", "numpy") and not has_batch(function):
        return []
    token = programs_made.set(programs)
    try:
        # What cannot be compiled says so when it is called, and can still be explained.
        with transforming, suppress(StagingError):
            if backend == "native":
                from tigon.backends.native.pipeline import optimise  # It loads LLVM.

                optimise(function)
            else:
                remove_batches(simplify(expand_gradients(_on_the_cpu(function, backend)[0])))
    finally:
        programs_made.reset(token)
    return list(map(format_program, programs))
