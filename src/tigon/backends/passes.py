"""Passes, and the named lists of them that take a traced function to what a back end runs.

    PIPELINE = Pipeline("numpy", [EXPAND_GRADIENTS, SIMPLIFY, REMOVE_BATCHES, SIMPLIFY, VERIFY])
    runnable = PIPELINE.run(function)

`TIGON_PASSES` lists what to do after every pass: `dump` the IR, `time` the pass, or `verify` it.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tigon.backends.optimism import stack_budget
from tigon.graph.ir import Function, Library, all_nodes
from tigon.graph.printer import format_library
from tigon.graph.verifier import VerificationError, verify
from tigon.transforms.batching.empty_batches import with_shapes_when_empty
from tigon.transforms.batching.removal import (
    Listing,
    collecting_machines,
    remove_batches,
    remove_batches_and_recursion,
)
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify

_VARIABLE = "TIGON_PASSES"
_OPTIONS = ("dump", "time", "verify")
_COMPILATIONS = "compilations"  # A key of `Function.derived`.


class Pass(NamedTuple):
    """One step of a pipeline. `run` gives an equivalent function, and leaves its own as it is."""

    name: str
    run: Callable[[Function], Function]


class Pipeline(NamedTuple):
    """The passes of one back end, in order."""

    name: str
    passes: Sequence[Pass]

    def run(self, function: Function) -> Function:
        """The function after all the passes."""
        options = _chosen_options()
        if "dump" in options:
            _dump(f"{self.name}: {function.name} before the passes", function)
        for step in self.passes:
            function = self._observe(step, function, options) if options else step.run(function)
        return function

    def compile(self, function: Function) -> Compilation:
        """Run the passes, and keep the outcome on the function, where `explain()` finds it."""
        compilation = self.preview(function)
        function.derived.setdefault(_COMPILATIONS, {})[self.name] = compilation
        return compilation

    def preview(self, function: Function) -> Compilation:
        """What `compile` gives, but nothing is kept."""
        with collecting_machines() as machines:
            return Compilation(self, self.run(function), machines)

    def _observe(self, step: Pass, function: Function, options: set[str]) -> Function:
        """Run one pass, and then do what `TIGON_PASSES` asks for."""
        start = time.thread_time()
        result = step.run(function)
        milliseconds = 1000 * (time.thread_time() - start)
        title = f"{self.name}: {function.name} after {step.name}"
        if "time" in options:
            count = sum(1 for _ in all_nodes(result))
            print(f"{milliseconds:9.2f} ms {count:7} nodes  {title}", file=sys.stderr)
        if "dump" in options and step is not VERIFY:
            _dump(title, result)
        if "verify" in options:
            try:
                verify(Library(result))
            except VerificationError as error:
                raise VerificationError(f"{title}: {error}") from error
        return result


class Compilation(NamedTuple):
    """What a pipeline made of a function."""

    pipeline: Pipeline
    function: Function
    machines: Sequence[Listing]
    """The program-counter programs that the passes made on the way."""


def compilations(function: Function) -> list[Compilation]:
    """What `Pipeline.compile` has made of this function so far."""
    return list(function.derived.get(_COMPILATIONS, {}).values())


def _chosen_options() -> set[str]:
    text = os.environ.get(_VARIABLE, "")
    options = set(text.replace(",", " ").split())
    if not options.issubset(_OPTIONS):
        raise ValueError(f"{_VARIABLE} must list some of {', '.join(_OPTIONS)}, got {text!r}")
    return options


def _dump(title: str, function: Function) -> None:
    print(f"# {title}\n{format_library(Library(function))}\n", file=sys.stderr)


def _verified(function: Function) -> Function:
    verify(Library(function))
    return function


def expansion(optimistic: bool) -> Pass:
    """The pass that expands gradients. `optimism.py` says what an optimistic one leaves out."""
    if not optimistic:
        return EXPAND_GRADIENTS
    return Pass("expand_gradients", lambda f: expand_gradients(f, None, limit=stack_budget()))


# The passes that back ends share.
SHAPE_EMPTY_BATCHES = Pass("shape_empty_batches", with_shapes_when_empty)
EXPAND_GRADIENTS = Pass("expand_gradients", lambda f: expand_gradients(f, stack_budget()))
EXPAND_WITHOUT_CHECKPOINTS = Pass("expand_gradients", lambda f: expand_gradients(f, None))
SIMPLIFY = Pass("simplify", simplify)
REMOVE_BATCHES = Pass("remove_batches", remove_batches)
REMOVE_BATCHES_AND_RECURSION = Pass("remove_batches_and_recursion", remove_batches_and_recursion)
VERIFY = Pass("verify", _verified)
