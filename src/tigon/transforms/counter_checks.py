"""Drops the overflow checks of integers that count trips, which no loop lasts long enough to fail.

    steps = 0                                   steps = 0
    while n != 1:                               while n != 1:
        check(steps > 2**63 - 2)        =>          steps += 1
        steps += 1

In a batch each check costs a comparison of every lane, and keeps a branch from becoming a `where`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tigon.core.dtypes import int64
from tigon.core.tensor import Tensor
from tigon.graph.control import cond_p, while_p
from tigon.graph.ir import Function, Node, Value, all_nodes
from tigon.ops.base.checks import check_p
from tigon.ops.math.arithmetic import less
from tigon.transforms.ranges.loops import change_of
from tigon.transforms.replay import Rewriter
from tigon.transforms.simplify import simplify

_MAX_START, _MAX_STEP = 2**32, 4
_OUT_OF_REACH = 2**62  # It takes about 2**60 trips, or several years at one a cycle.


def without_counter_checks(function: Function) -> Function:
    """It takes simplified code, in which no two loops or branches share a function."""
    needless = {
        check
        for loop in all_nodes(function)
        if loop.primitive is while_p
        for counter in _counters(loop)
        for check in _checks_of(counter, loop.functions[0])
    }
    return simplify(_Remover(needless).function(function)) if needless else function


def _counters(loop: Node) -> Iterator[Value]:
    """The parameters of its body that start near zero, and move by small steps."""
    (body,) = loop.functions
    for position, param in enumerate(body.params[: len(loop.outputs)]):
        start = loop.inputs[1 + position].constant
        if start is None or start.shape or start.dtype != int64 or abs(int(start)) > _MAX_START:
            continue
        change = change_of(body, body.results[1 + position])
        if change and change.param == position and max(-change.least, change.most) <= _MAX_STEP:
            yield param


def _checks_of(counter: Value, function: Function) -> Iterator[Node]:
    for node in function.nodes:
        if node.primitive is cond_p:
            for branch in node.functions:
                for param, arg in zip(branch.params, node.inputs[1:], strict=True):
                    if arg is counter:
                        yield from _checks_of(param, branch)
        elif node.primitive is check_p and (test := node.inputs[0].made_by(less)) is not None:
            low, high = test.inputs
            is_above = high is counter and _is_beyond(low, 1)
            if is_above or (low is counter and _is_beyond(high, -1)):
                yield node


def _is_beyond(limit: Value, sign: int) -> bool:
    number = limit.constant
    return number is not None and not number.shape and sign * int(number) > _OUT_OF_REACH


class _Remover(Rewriter):
    def __init__(self, checks: set[Node]) -> None:
        super().__init__()
        self._checks = checks

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return () if node in self._checks else super().node(node, inputs)
