"""From a traced function to a module of LLVM IR: the passes in order, and the entry point."""

from __future__ import annotations

from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.lower.matrix.prepacking import PackingHoister
from tigon.backends.native.toolchain.target import Target
from tigon.graph.ir import Function
from tigon.transforms.batching.empty_batches import with_shapes_when_empty
from tigon.transforms.reverse import expand_gradients
from tigon.transforms.simplify import simplify


def optimise(function: Function, target: Target) -> Function:
    """The function in the form that `generate` takes."""
    return PackingHoister(target).run(
        simplify(plan_gangs(simplify(expand_gradients(function)), target))
    )
