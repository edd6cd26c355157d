"""Graphs that TensorFlow can differentiate rightly, for a SavedModel that may be trained further.

The passes before TensorFlow drop `stop_gradient` and custom gradients, since they change no value.
So each is first followed by a marker, which those passes treat as an ordinary op:

    y = stop_gradient(x)    ->    y = stopped(stop_gradient(x))    ->    y = StopGradient(x)

A file cannot hold a custom gradient, so differentiating through one of those must raise.
"""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.tensorflow.emitter import FunctionEmitter
from tigon.backends.tensorflow.graph_writer import Edge, GraphBody
from tigon.core.primitive import PRIMITIVES
from tigon.core.tensor import Tensor
from tigon.graph.ir import Function, Node
from tigon.ops.base.conversion import astype
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.elementwise import ANY, Elementwise, assigned_p, stop_gradient_p, where
from tigon.ops.math.arithmetic import isfinite
from tigon.transforms.replay import Rewriter

# Neither has a derivative, so a gradient that the saved function itself takes is unchanged.
_stopped_p = Elementwise("stopped", ANY, numpy=lambda x: x)
_prevented_p = Elementwise("prevented", ANY, numpy=lambda x: x)
del PRIMITIVES["stopped"], PRIMITIVES["prevented"]  # No file of Tigon's may hold them.
_OPS = {_stopped_p: "StopGradient", _prevented_p: "PreventGradient"}
# These are written with the bits of floats, through which TensorFlow finds no gradient.
_WRITTEN_WITH_BITS = ("erfinv", "zeta")


def _zero_following(x: Tensor) -> Tensor:
    """Zeros, with the derivative of `x`."""
    finite = where(isfinite(x), x, 0)
    return finite - _stopped_p(finite)


def _prevented(y: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`y`, tied to each source by a path that raises, though its own path may be cut."""
    for x in sources:
        if x.type.differentiable:
            y = y + astype(_prevented_p(_zero_following(x).sum().real), y.dtype)
    return y


class _Marking(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        def marked(y: Tensor) -> Tensor:
            if node.primitive is stop_gradient_p:
                return _stopped_p(y)
            if node.primitive is assigned_p:  # The new value, with the derivative of the old one.
                return _stopped_p(y) + _zero_following(inputs[1])
            if node.primitive is custom_p or node.primitive.name in _WRITTEN_WITH_BITS:
                return _prevented(y, inputs)
            return y

        return [marked(y) if y.type.differentiable else y for y in super().node(node, inputs)]


def with_markers(function: Function) -> Function:
    return _Marking().function(function)


class TrainableEmitter(FunctionEmitter):
    counts_trips = True

    def _node(self, scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> Sequence[Edge]:
        for marker, op in _OPS.items():
            if node.primitive is marker:
                return [inputs[0].then(op)]
        return super()._node(scope, node, inputs)
