"""The passes that take a traced function to the form from which code is generated."""

from __future__ import annotations

from functools import partial

from tigon.backends.native.chunks import plan_chunks
from tigon.backends.native.gangs import plan_gangs
from tigon.backends.native.loop_planning.planner import plan_loops
from tigon.backends.native.loop_planning.vectorising import vectorise_loops
from tigon.backends.native.lower.expansion.expander import expand_ops
from tigon.backends.native.lower.fusion.planner import fuse
from tigon.backends.native.lower.matrix.prepacking import PackingHoister
from tigon.backends.native.paired_products import pair_products
from tigon.backends.native.rewriting import rewrite_bodies
from tigon.backends.native.toolchain.target import Target
from tigon.backends.passes import (
    SHAPE_EMPTY_BATCHES,
    SIMPLIFY,
    VERIFY,
    Pass,
    Pipeline,
    expansion,
)
from tigon.transforms.batch_merging import merge_batches
from tigon.transforms.ranges.folding import fold_sizes
from tigon.transforms.winning_rows import skip_losing_rows


def pipeline_for(target: Target, optimistic: bool = False) -> Pipeline:
    """The target decides the width of gangs, and which matrices are packed before a loop."""
    passes = [
        SHAPE_EMPTY_BATCHES,
        expansion(optimistic),
        SIMPLIFY,
        Pass("fold_sizes", fold_sizes),
        Pass("merge_batches", merge_batches),
        Pass("vectorise_loops", vectorise_loops),
        Pass("plan_gangs", partial(plan_gangs, target=target)),
        Pass("pair_products", partial(pair_products, target=target)),
        Pass("expand_ops", expand_ops),
        SIMPLIFY,
        Pass("skip_losing_rows", skip_losing_rows),
        Pass("hoist", lambda function: PackingHoister(target).run(function)),
        Pass("plan_chunks", plan_chunks),
        VERIFY,  # Here, since the verifier does not look inside a group.
        Pass("plan_loops", plan_loops),
        Pass("fuse", partial(rewrite_bodies, rewrite=fuse)),
    ]
    return Pipeline("native", passes)
