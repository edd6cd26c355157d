"""The passes that leave static shapes, loops and branches. They do not need JAX."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tigon.backends.passes import (
    REMOVE_BATCHES_AND_RECURSION,
    SIMPLIFY,
    VERIFY,
    Pass,
    Pipeline,
    expansion,
)
from tigon.core.types import Shape
from tigon.transforms.specialise import specialise


def pipeline_for(shapes: Sequence[Shape], optimistic: bool = False) -> Pipeline:
    """XLA compiles a function once for each set of its arguments' shapes."""
    specialise_shapes = Pass("specialise", partial(specialise, shapes=shapes))
    return Pipeline(
        f"xla for shapes {list(shapes)}",
        [
            specialise_shapes,
            expansion(optimistic),
            specialise_shapes,  # The rules of custom gradients bring run-time dimensions back.
            SIMPLIFY,
            REMOVE_BATCHES_AND_RECURSION,
            SIMPLIFY,
            VERIFY,
        ],
    )
