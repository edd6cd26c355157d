"""What the back ends make of a function: which ops are left, and how its batches run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tigon.backends import compile_function, interpreter
from tigon.backends.devices.local import is_compiled_here
from tigon.backends.interface import Arrays
from tigon.backends.optimism import is_optimistic
from tigon.backends.passes import Compilation, Pipeline, compilations
from tigon.backends.tensorflow import pipeline as tensorflow_pipeline
from tigon.backends.xla import pipeline as xla_pipeline
from tigon.core.types import Shape
from tigon.graph.ir import Function, Node, all_nodes, const_p
from tigon.transforms.batching.utilisation import Utilisation, with_probes
from tigon.transforms.replay import transforming


def pipeline_of(backend: str, shapes: Sequence[Shape], optimistic: bool = False) -> Pipeline:
    """The passes that this back end runs on a function whose arguments have these shapes."""
    if backend == "native":
        from tigon.backends.native.pipeline import pipeline_for  # It loads LLVM.
        from tigon.backends.native.toolchain.target import host_target

        return pipeline_for(host_target(), optimistic)
    if backend == "xla":
        return xla_pipeline.pipeline_for(shapes, optimistic)
    return (
        interpreter.pipeline_for(optimistic) if backend == "numpy" else tensorflow_pipeline.PIPELINE
    )


def describe_compiled(function: Function, backend: str) -> list[str]:
    """A listing of each thing that the function was compiled to, or else would be by `backend`."""
    made = compilations(function)
    listings = list(map(_listing, made))
    # Native code may come from the cache, so that back end keeps no IR, and its passes run again.
    if not made or (backend == "native" and is_compiled_here(function, backend)):
        listings.append(_preview(function, backend))
    return listings


def _preview(function: Function, backend: str) -> str:
    types = function.param_types
    if backend == "xla" and any(type.size is None for type in types):
        return "not compiled yet: XLA needs the shapes of a call"
    pipeline = pipeline_of(backend, [type.shape for type in types], is_optimistic(function))
    try:
        with transforming:
            return _listing(pipeline.preview(function))
    except Exception as error:  # The passes run users' rules. A call raises this in full.
        summary = str(error).partition("\n")[0]
        return f"cannot be compiled for {backend}: {type(error).__name__}: {summary}"


def _listing(compilation: Compilation) -> str:
    """The passes, a count of the ops that they left, and each program-counter machine."""
    pipeline, function, machines = compilation
    names = ", ".join(step.name for step in pipeline.passes)
    counts = Counter(_label(n) for n in all_nodes(function) if n.primitive is not const_p)
    ops = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
    summary = f"passes of {pipeline.name}: {names}\ncompiled ops: {ops or 'none'}"
    return "\n\n".join([summary, *[listing() for listing in machines]])


def _label(node: Node) -> str:
    """The name of its op, with the members of a fused node, or a mark on a parallel loop."""
    plan = node.notes.get("plan")
    detail = plan if plan and plan.is_parallel else node.attrs.get("group")
    return f"{node.primitive.name}({detail})" if detail else node.primitive.name


def measure_utilisation(function: Function, backend: str, args: Arrays) -> Utilisation:
    """Run the function with counters in its batches, which are batched as `backend` would."""
    with transforming:
        probed, report = with_probes(function)
        if backend not in ("native", "numpy"):
            # Their passes decide the counts, and NumPy can run the outcome without any extra.
            probed = pipeline_of(backend, [arg.shape for arg in args]).run(probed)
            backend = "numpy"
        run = compile_function(probed, backend)
    run(args)
    return report()
