"""Turns the large summed results of a batch into *pooled* totals, which all its members add to.

The gradient for a shared matrix is a sum of terms, gathered through branches, loops and calls. A
value on the way is *dissolved* if its only use is to be added into that sum. It is then never
computed: each term goes straight to the total, and no member needs a matrix of its own.

    def member(a, b):                           def member(a, b, total):
        g = outer(a, b) + outer(b, a)   =>          total = accumulate(total, outer(a, b))
        return g                                    return accumulate(total, outer(b, a))
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tigon.core.dispatch import apply, apply_one
from tigon.core.tensor import Tensor
from tigon.core.types import PooledType, TensorType
from tigon.graph import control
from tigon.graph.builder import derived_from, fill
from tigon.graph.ir import Function, Node, Value, reachable
from tigon.ops.array.gather_scatter import scatter_p
from tigon.ops.base.shaping import broadcast_p
from tigon.ops.math.arithmetic import add
from tigon.transforms.batching.member_sums import accumulate_p
from tigon.transforms.replay import Flags, chosen, reapply

_MAX_UNPOOLED_SIZE = 32  # It is cheaper to keep a small total for each member.

Sinks: TypeAlias = Mapping[int, int]
"""For some results or parameters, by position, the number of the total that they go to."""


def pool_totals(body: Function, summed: Flags) -> tuple[Function, list[bool]]:
    """A new body, and which of the results have been pooled.

    The new body lacks those results. It takes and gives their totals, after everything else.
    """
    pooled = [
        flag and type.differentiable and (type.size or 0) > _MAX_UNPOOLED_SIZE
        for flag, type in zip(summed, body.result_types, strict=True)
    ]
    positions = [n for n, flag in enumerate(pooled) if flag]
    if not positions:
        return body, pooled
    totals = [PooledType(t.dtype, t.shape, linear=True) for t in chosen(body.result_types, pooled)]
    sinks = {position: number for number, position in enumerate(positions)}
    if (key := ("pooled", *pooled)) not in body.derived:
        body.derived[key] = _Pooler(_SumAnalysis(body), totals).function(body, sinks, {})
    return body.derived[key], pooled


class _SumAnalysis:
    """Finds which parameters of a function dissolve into which of its results.

    It is an optimistic fixed point: all parameters of the result's type are assumed to, and those
    that turn out to have another use are dropped.
    """

    def __init__(self, entry: Function) -> None:
        self._uses = Counter(
            value
            for function in reachable([entry])
            for values in (function.results, *[node.inputs for node in function.nodes])
            for value in values
        )
        self._params: dict[tuple[Function, int], frozenset[int]] = {}

    def settle(self, function: Function, result: int) -> None:
        """Run the fixed point, for this result and all that have been asked about."""
        self._assumed(function, result)
        before = None
        while before != self._params:
            before = dict(self._params)
            for (each, position), assumed in before.items():
                dissolved = self.dissolved(each, position, assumed)
                self._params[each, position] = frozenset(
                    n for n in assumed if each.params[n] in dissolved
                )

    def _assumed(self, function: Function, result: int) -> frozenset[int]:
        type = function.result_types[result]
        alike = frozenset(n for n, param in enumerate(function.params) if param.type == type)
        return self._params.setdefault((function, result), alike)

    def addends(self, value: Value) -> list[int] | None:
        """If the value is a plain sum, the positions of the addends among its node's inputs."""
        node = value.producer
        assert node is not None
        if node.primitive is add:
            return [0, 1] if all(x.type == value.type for x in node.inputs) else None
        if node.primitive is scatter_p:
            return [0] if node.attrs["add"] else None
        if not node.functions or node.primitive is control.batch_p:
            return None
        position = node.outputs.index(value)
        if node.primitive is control.while_p:
            is_total = position in self._assumed(node.functions[0], 1 + position)
            return [1 + position] if is_total else None
        common = frozenset.intersection(*[self._assumed(f, position) for f in node.functions])
        return [control.leading_inputs(node) + n for n in sorted(common)]

    def dissolved(self, function: Function, result: int, params: frozenset[int]) -> set[Value]:
        """The values that dissolve into a result. Of the parameters, only `params` may."""
        found, queue = set(), [function.results[result]]
        for value in queue:
            if self._uses[value] != 1:
                continue
            if value.producer is None:
                if function.params.index(value) in params:
                    found.add(value)
            elif (addends := self.addends(value)) is not None:
                found.add(value)
                queue += [value.producer.inputs[position] for position in addends]
        return found


def _is_zero(value: Value) -> bool:
    while (node := value.made_by(broadcast_p)) is not None:
        value = node.inputs[0]
    return value.constant is not None and not value.constant.any()


class _Pooler:
    """Rebuilds functions so that the totals are threaded through them."""

    def __init__(self, sums: _SumAnalysis, totals: Sequence[TensorType]) -> None:
        self._sums, self._totals = sums, totals
        self._made: dict[object, Function] = {}

    def function(
        self, function: Function, results: Sinks, params: Sinks, split: int | None = None
    ) -> Function:
        """The function without these results and parameters, and with the totals instead.

        It takes the totals after `split` of its other parameters, or after all. It gives them last.
        """
        key = function, tuple(results.items()), tuple(params.items())
        if key in self._made:
            return self._made[key]
        own = [param for n, param in enumerate(function.params) if n not in params]
        split = len(own) if split is None else split
        types = [param.type for param in own]
        kept = [result for n, result in enumerate(function.results) if n not in results]
        self._made[key] = Function(
            function.name,
            [*types[:split], *self._totals, *types[split:]],
            [*[result.type for result in kept], *self._totals],
        )
        dissolved: dict[Value, int] = {}
        for position, total in results.items():
            self._sums.settle(function, position)
            given = frozenset(n for n, other in params.items() if other == total)
            dissolved |= dict.fromkeys(self._sums.dissolved(function, position, given), total)

        def body(*args: Tensor) -> Sequence[Tensor]:
            end = split + len(self._totals)
            env = dict(zip(own, [*args[:split], *args[end:]], strict=True))
            totals = list(args[split:end])
            for node in function.nodes:
                with derived_from(node):
                    self._node(node, dissolved, env, totals)
            for position, total in results.items():
                _add(function.results[position], total, env, totals)
            return [*[env[result] for result in kept], *totals]

        return fill(self._made[key], body)

    def _node(
        self,
        node: Node,
        dissolved: Mapping[Value, int],
        env: dict[Value, Tensor],
        totals: list[Tensor],
    ) -> None:
        """Emit one node. What it would add into a dissolved output goes to `totals` instead."""
        outputs = {n: dissolved[y] for n, y in enumerate(node.outputs) if y in dissolved}
        inputs = {
            position: total
            for n, total in outputs.items()
            for position in self._sums.addends(node.outputs[n]) or ()
        }
        for position, total in inputs.items():
            _add(node.inputs[position], total, env, totals)
        args = [env[x] for position, x in enumerate(node.inputs) if position not in inputs]
        if not outputs:
            env.update(zip(node.outputs, reapply(node, args), strict=True))
        elif node.primitive is scatter_p:
            where_to = {"axes": node.attrs["axes"], "rank": node.attrs["rank"]}
            totals[outputs[0]] = apply_one(accumulate_p, totals[outputs[0]], *args, **where_to)
        elif node.functions:
            kept = [y for y in node.outputs if y not in dissolved]
            leading, is_loop = control.leading_inputs(node), node.primitive is control.while_p
            split = len(kept) if is_loop else len(args) - leading
            results = {n + control.leading_results(node): total for n, total in outputs.items()}
            params = {n - leading: total for n, total in inputs.items()}
            functions = tuple(self.function(f, results, params, split) for f in node.functions)
            args[leading + split : leading + split] = totals
            given = apply(node.primitive, args, {"functions": functions})
            env.update(zip(kept, given, strict=False))
            totals[:] = given[len(kept) :]


def _add(value: Value, total: int, env: Mapping[Value, Tensor], totals: list[Tensor]) -> None:
    """Add a term to a total. A dissolved value is not in `env`: its terms are in there already."""
    if value in env and not _is_zero(value):
        totals[total] = apply_one(accumulate_p, totals[total], env[value])
