"""Writes IR functions and their control flow as TensorFlow's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tigon.backends.tensorflow.errors import Unsupported
from tigon.backends.tensorflow.graph_writer import Edge, FunctionRef, Graph, GraphBody
from tigon.backends.tensorflow.integers import held, held_as
from tigon.backends.tensorflow.lowerings import LOWERINGS, REASONS
from tigon.core.dtypes import int32
from tigon.graph import control
from tigon.graph.ir import Function, Node

Fallback: TypeAlias = Callable[[GraphBody, Node, Sequence[Edge], str], Sequence[Edge]]
"""Stands in for a node that has no lowering, for the reason given. Edges have their own dtypes."""


class FunctionEmitter:
    """Adds functions that have been through the pipeline to a graph."""

    counts_trips = False
    """Whether a loop first carries its trips and their limit, as TensorFlow's gradient expects."""

    def __init__(self, graph: Graph, fallback: Fallback) -> None:
        self._graph, self._fallback = graph, fallback
        self._callees: dict[Function, FunctionRef] = {}

    def call(
        self, function: Function, args: Sequence[Edge], scope: GraphBody | None = None
    ) -> list[Edge]:
        """By default at the top level, on edges that have their own dtypes."""
        results = (scope or self._graph.scope).call(self._callee(function), list(map(held, args)))
        return [y.cast(type.dtype) for y, type in zip(results, function.result_types, strict=True)]

    def _callee(self, function: Function) -> FunctionRef:
        if function not in self._callees:
            dtypes = [held_as(type.dtype) for type in function.param_types]
            self._callees[function] = self._graph.function(
                dtypes, lambda scope, *args: self._inline(scope, function, args)
            )
        return self._callees[function]

    def _inline(self, scope: GraphBody, function: Function, args: Sequence[Edge]) -> list[Edge]:
        env = dict(zip(function.params, args, strict=True))
        for node in function.nodes:
            scope.origin = node
            outputs = self._node(scope, node, [env[value] for value in node.inputs])
            env.update(zip(node.outputs, outputs, strict=True))
        return [env[result] for result in function.results]

    def _node(self, scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> Sequence[Edge]:
        """Emit one node: as control flow, by its lowering, or else by the fallback."""
        if node.primitive is control.call_p:
            return scope.call(self._callee(node.functions[0]), inputs)
        if node.primitive is control.cond_p:
            return scope.branch(inputs[0], list(map(self._callee, node.functions)), inputs[1:])
        if node.primitive is control.while_p:
            return self._while(scope, node, inputs)
        name = node.primitive.name
        try:
            if node.primitive.foreign or name in REASONS:
                raise Unsupported("it is Python code" if node.primitive.foreign else REASONS[name])
            result = LOWERINGS[name](scope, node, *inputs)
        except Unsupported as reason:
            own = [x.cast(value.type.dtype) for x, value in zip(inputs, node.inputs, strict=True)]
            return list(map(held, self._fallback(scope, node, own, str(reason))))
        return node.primitive.results(result)

    def _while(self, scope: GraphBody, node: Node, inputs: Sequence[Edge]) -> Sequence[Edge]:
        """TensorFlow's loop carries everything: whether to go on, what changes, and the rest."""
        counters = [scope.constant(n, int32) for n in (0, -1)] if self.counts_trips else []
        inputs, first, count = [*counters, *inputs], len(counters) + 1, len(node.outputs)
        dtypes = [x.dtype for x in inputs]

        def trip(inner: GraphBody, *params: Edge) -> list[Edge]:
            counted, args = [params[0] + 1, params[1]] if counters else [], params[first:]
            return [*counted, *self._inline(inner, node.functions[0], args), *args[count:]]

        return scope.run(
            "While",
            inputs,
            dtypes,
            T=dtypes,
            cond=self._graph.function(dtypes, lambda inner, *params: [params[first - 1]]),
            body=self._graph.function(dtypes, trip),
            output_shapes=[*[()] * len(counters), *[value.type.shape for value in node.inputs]],
            parallel_iterations=1,
            _lower_using_switch_merge=True,
        )[first : first + count]
