"""The passes that leave what a TensorFlow graph can hold. They do not need TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.passes import (
    EXPAND_GRADIENTS,
    REMOVE_BATCHES_AND_RECURSION,
    SHAPE_EMPTY_BATCHES,
    SIMPLIFY,
    VERIFY,
    Pass,
    Pipeline,
)
from tigon.core.tensor import Tensor
from tigon.graph import control
from tigon.graph.ir import Function, Node
from tigon.ops.array.indexing import along
from tigon.ops.base.conversion import asarray
from tigon.ops.math.cumulative import recurrence_p
from tigon.transforms.replay import Rewriter


def expand_recurrences(function: Function) -> Function:
    """Write each `recurrence` as a loop, `y[i] += factors[i] * y[i - 1]`, from `y = terms`."""
    return _RecurrenceAsLoop().function(function)


class _RecurrenceAsLoop(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not recurrence_p:
            return super().node(node, inputs)
        (factors, terms), axis = inputs, node.attrs["axis"]
        length = terms._shape[axis]

        def trip(index: Tensor, result: Tensor) -> Sequence[Tensor]:
            carried = factors[along(axis, index)] * result[along(axis, index - 1)]
            return [index + 1 < length, index + 1, result.at[along(axis, index)].add(carried)]

        return control.while_loop(asarray(length > 1), trip, [asarray(1), terms])[1:]


_PASSES = [
    EXPAND_GRADIENTS,
    SIMPLIFY,
    REMOVE_BATCHES_AND_RECURSION,
    Pass("expand_recurrences", expand_recurrences),
    SIMPLIFY,
    VERIFY,
]
PIPELINE = Pipeline("tensorflow", [SHAPE_EMPTY_BATCHES, *_PASSES])
# Shaping an empty batch calls into Python, which a SavedModel cannot do.
SAVED_MODEL_PIPELINE = Pipeline("saved_model", _PASSES)
