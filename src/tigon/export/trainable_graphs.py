"""Graphs that TensorFlow can differentiate rightly, for a SavedModel that may be trained further.

The passes before TensorFlow drop `stop_gradient` and custom gradients, since they change no value.
So each is first followed by a marker, which those passes treat as an ordinary op:

    y = stop_gradient(x)    ->    y = stopped(stop_gradient(x))    ->    y = StopGradient(x)

A custom gradient is written as TensorFlow writes its own: an `IdentityN` of the values and what
they depend on, whose gradient is a registered function. Inside a batch or a recursion, and where
its rule cannot be exported, differentiating through it raises.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tigon.backends.tensorflow.elementwise import part
from tigon.backends.tensorflow.emitter import FunctionEmitter
from tigon.backends.tensorflow.graph_writer import Edge, Graph, GraphBody
from tigon.backends.tensorflow.pipeline import SAVED_MODEL_PIPELINE
from tigon.core.dispatch import apply
from tigon.core.dtypes import DType
from tigon.core.errors import StagingError
from tigon.core.primitive import PRIMITIVES, Derivatives, Op, Primitive
from tigon.core.tensor import Tensor
from tigon.export.saved_model import export_fallback
from tigon.graph.control import batch_p
from tigon.graph.ir import Function, Node
from tigon.ops.base.conversion import astype
from tigon.ops.base.custom_gradient import custom_p
from tigon.ops.base.elementwise import ANY, Elementwise, assigned_p, stop_gradient_p, where
from tigon.ops.base.structural_zeros import STRUCTURAL_ZERO
from tigon.ops.math.arithmetic import isfinite
from tigon.staging.api.custom_rules import TracedRule
from tigon.transforms.replay import Rewriter, chosen, reapply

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


class _WithRule(Primitive):
    """`(*values, *sources, *captured)` gives the values, and to Tigon has their derivative.

    Its `rule` takes their cotangents and what is captured, and gives those of the sources.
    """

    registered = False

    def passes_derivative(self, index: int) -> bool:
        return True

    def jvp(self, op: Op, tangents: Derivatives) -> Derivatives:
        return tangents[: len(op.outputs)]

    def vjp(self, op: Op, cotangents: Derivatives, wanted: Sequence[bool]) -> Derivatives:
        return [*cotangents, *[None] * (len(wanted) - len(cotangents))]


_with_rule_p = _WithRule(
    "with_rule",
    infer=lambda *types, count, rule: types[:count],
    numpy=lambda *arrays, count, rule: arrays[:count],
    multiple_results=True,
)


def _exportable(rule: Any) -> Function | None:
    """The rule as it is written to a graph, if it can be."""
    if not isinstance(rule, TracedRule):
        return None
    try:
        function = prepared(rule.function)
        TrainableEmitter(Graph(), [])._callee(function)
    except StagingError:
        return None
    return function


class _Marking(Rewriter):
    def __init__(self, keeps_rules: bool) -> None:
        super().__init__()
        self._keeps_rules = keeps_rules
        self._without_rules = _Marking(keeps_rules=False) if keeps_rules else self

    def _with_rule(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor] | None:
        rule, count = node.attrs["rule"], len(node.outputs)
        if not self._keeps_rules or (function := _exportable(rule)) is None:
            return None
        dependencies = inputs[count:]
        sources = chosen(dependencies[: len(rule.given)], rule.given)
        uncovered = dependencies[len(rule.given) :][: rule.uncovered]
        captured = dependencies[len(rule.given) + rule.uncovered :]
        operands = [*reapply(node, inputs), *sources, *captured]
        values = apply(_with_rule_p, operands, {"count": count, "rule": function})
        return [_prevented(y, uncovered) if y.type.differentiable else y for y in values]

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        # The passes rewrite these for a batch's axis, which a rule would not know of.
        is_batched = node.primitive is batch_p or any(f.is_recursive() for f in node.functions)
        if is_batched and self._keeps_rules:
            return self._without_rules.node(node, inputs)
        if node.primitive is custom_p and (values := self._with_rule(node, inputs)) is not None:
            return values

        def marked(y: Tensor) -> Tensor:
            if node.primitive is stop_gradient_p:
                return _stopped_p(y)
            if node.primitive is assigned_p:  # The new value, with the derivative of the old one.
                return _stopped_p(y) + _zero_following(inputs[1])
            if node.primitive is custom_p or node.primitive.name in _WRITTEN_WITH_BITS:
                return _prevented(y, inputs)
            return y

        return [marked(y) if y.type.differentiable else y for y in super().node(node, inputs)]


def prepared(function: Function) -> Function:
    """With markers, and through the pipeline."""
    return SAVED_MODEL_PIPELINE.run(_Marking(keeps_rules=True).function(function))


class WrittenGradient(NamedTuple):
    """A registered gradient. It takes a cotangent for each of `operands`, then what it captures."""

    function: str
    operands: Sequence[DType]
    value_count: int
    """How many of the operands are the values, for which it gives nothing."""
    owner: str
    captured: Sequence[str]
    """The names of tensors of the `owner`, which is the function that has the `IdentityN`."""


def _is_live(x: Edge) -> Edge:
    real = part(x, "Real") if x.dtype.kind == "c" else x
    return real.ne(0) | (1 / real > 0)


def _marked(live: Edge, x: Edge, absorbs: bool) -> Edge:
    if x.dtype.kind == "c":
        real, imaginary = (_marked(live, part(x, name), absorbs) for name in ("Real", "Imag"))
        return real.then("Complex", imaginary, result=x.dtype, Tout=x.dtype)
    zero, is_zero = x - x.then("StopGradient"), x.eq(0)  # Where it is chosen, that is +0.0.
    otherwise = STRUCTURAL_ZERO if absorbs else is_zero.select(STRUCTURAL_ZERO, x)
    return live.select(is_zero.select(zero, x), otherwise)


# The back end writes these on the bits of floats. A saved gradient must have a gradient itself.
_WITHOUT_BITS: dict[str, Callable[..., Edge]] = {
    "is_live": _is_live,
    "mark_live": partial(_marked, absorbs=True),
    "restore_live": partial(_marked, absorbs=False),
    "chain": lambda a, b: _marked(_is_live(a), a * b, absorbs=True),
}


class TrainableEmitter(FunctionEmitter):
    counts_trips = True

    def __init__(self, graph: Graph, gradients: list[WrittenGradient]) -> None:
        super().__init__(graph, export_fallback)
        self._gradients = gradients

    def _with_rule(self, scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> Sequence[Edge]:
        """In a function of its own, so that all which the rule captures are parameters of that."""
        count, rule = node.attrs["count"], node.attrs["rule"]
        dtypes, end = [x.dtype for x in inputs], count + len(rule.result_types)
        gradient = self._graph.function(
            dtypes, lambda inner, *x: self._inline(inner, rule, [*x[:count], *x[end:]])
        )
        name, captured = f"CustomGradient-{gradient.name}", list[str]()

        def identity(inner: GraphBody, *params: Edge) -> list[Edge]:
            captured.extend(f"{param.name}:0" for param in params[end:])
            attrs = {"T": dtypes[:end], "_gradient_op_type": name}
            marked = inner.node("IdentityN", params[:end], attrs)
            return [inner.edge(marked, "output", dtypes[n], n) for n in range(count)]

        owner = self._graph.function(dtypes, identity)
        registered = self._graph.message.library.registered_gradients
        registered.add(gradient_func=gradient.name, registered_op_type=name)
        self._gradients.append(
            WrittenGradient(gradient.name, dtypes[:end], count, owner.name, captured)
        )
        values = [x.then("StopGradient") for x in inputs[:count]]
        return scope.call(owner, [*values, *inputs[count:]])

    def _node(self, scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> Sequence[Edge]:
        if node.primitive is _with_rule_p:
            return self._with_rule(scope, node, inputs)
        if node.primitive.name in _WITHOUT_BITS:
            return [_WITHOUT_BITS[node.primitive.name](*inputs)]
        for marker, op in _OPS.items():
            if node.primitive is marker:
                return [inputs[0].then(op)]
        return super()._node(scope, node, inputs)
