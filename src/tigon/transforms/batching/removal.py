"""Replaces a `batch` node: with all members at once if they can share arrays, else one by one."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.core.primitive import RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.checks import raise_if
from tigon.ops.conversion import asarray
from tigon.ops.creation import zeros
from tigon.ops.elementwise import where
from tigon.ops.shaping import broadcast_to, conform, moveaxis
from tigon.transforms.batching.stackless import Gang, Lanes
from tigon.transforms.replay import Rewriter, chosen


def remove_batches(function: Function) -> Function:
    return BatchRemover().function(function)


class BatchRemover(Rewriter):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        body = self.function(node.functions[0])  # Inner batches go first.
        return self.removed(node, inputs, body, body)

    @staticmethod
    def removed(
        node: Node, inputs: Sequence[Tensor], batchable: Function, single: Function
    ) -> Sequence[Tensor]:
        """`batchable` is the body without `batch` nodes; `single` is run member by member."""
        types, name = [x.type for x in inputs], single.name
        try:
            whole = build(name, types, lambda *args: run_gang(node, batchable, args, None))
        except RaggedError:
            whole = build(name, types, lambda *args: _one_by_one(node, single, args))
        size = _size(node, inputs)
        if isinstance(size, int):
            return control.call(whole, inputs) if size else _no_members(node)
        branches = [lambda: _no_members(node), lambda: control.call(whole, inputs)]
        return control.cond(size > 0, branches)


def _size(node: Node, inputs: Sequence[Tensor]) -> Dim:
    size: Dim = chosen(inputs, node.attrs["mapped"])[0].shape[0]
    return size


def run_gang(
    node: Node, body: Function, inputs: Sequence[Tensor], mask: Tensor | None
) -> list[Tensor]:
    """What the batch node gives for these inputs, whose rows outside `mask` are padding."""
    gang = Gang(_size(node, inputs), mask)
    args = [
        Lanes(moveaxis(x, 0, -1) if mapped else x, mapped)
        for x, mapped in zip(inputs, node.attrs["mapped"], strict=True)
    ]
    results = gang.as_flagged(gang.run(body, args), [True] * len(node.outputs))
    return [
        (y if mask is None else where(mask, y, 0)).sum(axis=-1) if summed else moveaxis(y, -1, 0)
        for y, summed in zip(results, node.attrs["summed"], strict=True)
    ]


def _no_members(node: Node) -> list[Tensor]:
    """Without a member to ask, a run-time dimension counts as zero."""
    types = [output.type for output in node.outputs]
    return [conform(zeros([dim or 0 for dim in t.shape], t.dtype), t.shape) for t in types]


def _one_by_one(node: Node, body: Function, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    size, summed = _size(node, inputs), node.attrs["summed"]

    def member(index: Tensor) -> Sequence[Tensor]:
        pairs = zip(inputs, node.attrs["mapped"], strict=True)
        return control.call(body, [x[index] if mapped else x for x, mapped in pairs])

    def trip(index: Tensor, *outputs: Tensor) -> Sequence[Tensor]:
        updated = []
        for output, result, flag in zip(outputs, member(index), summed, strict=True):
            for expected, got in zip(output.shape[::-1], result.shape[::-1], strict=False):
                error = ValueError("batch: the shape of a result differs between members")
                raise_if(expected != got, error)
            updated.append(output + result if flag else output.at[index].set(result))
        return [index + 1 < size, index + 1, *updated]

    # The first member's results tell the run-time dimensions.
    first = zip(member(asarray(0)), summed, strict=True)
    initial = [y if flag else broadcast_to(y, (size, *y.shape)) for y, flag in first]
    return control.while_loop(asarray(size > 1), trip, [asarray(1), *initial])[1:]
