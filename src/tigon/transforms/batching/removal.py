"""Replaces a `batch` node: with all members at once if they can share arrays, else one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from tigon.core.errors import staging_error
from tigon.core.primitive import RaggedError
from tigon.core.tensor import Dim, Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.base.checks import raise_if
from tigon.ops.base.conversion import asarray
from tigon.ops.base.elementwise import where
from tigon.ops.base.shaping import broadcast_to, conform, moveaxis
from tigon.ops.base.structural_zeros import structural_zero, sum_derivative
from tigon.transforms.batching.divergence import profile_of, recurs
from tigon.transforms.batching.shared_totals import pool_totals, thread_totals
from tigon.transforms.batching.stackless import Gang, Lanes
from tigon.transforms.replay import Rewriter, chosen
from tigon.transforms.total_shapes import empty_totals, pooled_outputs

Listing: TypeAlias = Callable[[], str]
"""Formats a program-counter program on demand."""

_machines: ContextVar[list[Listing] | None] = ContextVar("tigon.machines", default=None)


@contextmanager
def collecting_machines() -> Iterator[list[Listing]]:
    """Gives a list, to which each program-counter program made in this block is added."""
    machines: list[Listing] = []
    token = _machines.set(machines)
    try:
        yield machines
    finally:
        _machines.reset(token)


def remove_batches(function: Function) -> Function:
    """An equivalent function in which no `batch` node can be reached."""
    return BatchRemover().function(function)


def remove_batches_and_recursion(function: Function) -> Function:
    """Remove batches and recursion too, for a back end that has only loops and branches."""
    return _RecursionRemover().function(BatchRemover(allows_recursion=False).function(function))


class BatchRemover(Rewriter):
    """The pass. Without `allows_recursion`, a recursive body goes on a program-counter machine."""

    def __init__(self, allows_recursion: bool = True) -> None:
        super().__init__()
        self._allows_recursion = allows_recursion

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        body = self.function(node.functions[0])  # Inner batches go first.
        if not self._allows_recursion and recurs([body]):
            if node.attrs.get("stackless"):
                raise staging_error(
                    "stackless batching leaves recursion as it is, and this back end has none",
                    cause="only the program-counter machine turns recursion into a loop",
                    fix="leave `stackless` out, or set it to False",
                    location=node.location,
                )
            node = replace(node, attrs={**node.attrs, "stackless": False})
        return self.removed(node, inputs, body, body)

    @staticmethod
    def removed(
        node: Node, inputs: Sequence[Tensor], batchable: Function, single: Function
    ) -> Sequence[Tensor]:
        """Emit the batch with all members at once, or in a loop if a dimension differs by member.

        `batchable` is the body for the first way, without `batch` nodes, and `single` for the
        second.
        """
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


class _RecursionRemover(Rewriter):
    """Runs each recursive call outside a batch on a program-counter machine of its own."""

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not control.call_p or not node.functions[0].is_recursive():
            return super().node(node, inputs)
        try:
            args = [Lanes(x, False) for x in inputs]
            return [y for y, _ in _on_machine(node.functions[0], None, args)]
        except RaggedError:
            raise staging_error(
                f"`{node.functions[0].name}` keeps a tensor of run-time size while it calls itself",
                cause="this back end has no recursion, and its stacks hold rows of one size",
                fix='give the tensor a fixed size, or use backend="native"',
                location=node.location,
            ) from None


def _on_machine(
    function: Function, gang: Gang | None, args: Sequence[Lanes], limited: bool = True
) -> Sequence[Lanes]:
    from tigon.transforms.batching import program_counter  # Most programs never need it.

    mapped = None if gang is None else [arg.batched for arg in args]
    program = program_counter.compile_program(function, mapped)
    if (machines := _machines.get()) is not None:
        machines.append(partial(program_counter.format_program, program))
    return program_counter.run_machine(program, gang, args, limited)


def wants_program_counter(node: Node) -> bool:
    """The user's choice, or else whether members gain by regrouping across depths."""
    if (stackless := node.attrs.get("stackless")) is not None:
        return not stackless
    profile = profile_of(node)
    return profile.recurs and profile.diverges and profile.gains_by_reconverging


def _size(node: Node, inputs: Sequence[Tensor]) -> Dim:
    size: Dim = chosen(inputs, node.attrs["mapped"])[0]._shape[0]
    return size


def run_gang(
    node: Node,
    body: Function,
    inputs: Sequence[Tensor],
    mask: Tensor | None,
    totals: Sequence[Tensor] | None = None,
) -> list[Tensor]:
    """What the batch node gives for these inputs, whose rows outside `mask` are padding.

    Its pooled outputs go on from `totals`, if those are given.
    """
    gang = Gang(_size(node, inputs), mask)
    args = [
        Lanes(moveaxis(x, 0, -1) if mapped else x, mapped)
        for x, mapped in zip(inputs, node.attrs["mapped"], strict=True)
    ]
    body, pooled = pool_totals(node, body), pooled_outputs(node)
    args += [Lanes(x, False) for x in (empty_totals(node, inputs) if totals is None else totals)]
    if wants_program_counter(node):
        results = _on_machine(body, gang, args, node.attrs.get("max_stack_depth") is None)
    else:
        results = gang.run(body, args)
    own, sums = iter(results), iter(results[pooled.count(False) :])

    def output(is_summed: bool) -> Tensor:
        (y,) = gang.with_batch_axes([next(own)], [True])
        if not is_summed:
            return moveaxis(y, -1, 0)
        return sum_derivative(y if mask is None else where(mask, y, structural_zero(y.dtype)), -1)

    # The pooled totals come after the other results.
    pairs = zip(pooled, node.attrs["summed"], strict=True)
    return [next(sums).tensor if is_pooled else output(summed) for is_pooled, summed in pairs]


def _no_members(node: Node) -> list[Tensor]:
    return list(map(_empty, [output.type for output in node.outputs], node.attrs["summed"]))


def _empty(type: TensorType, summed: bool) -> Tensor:
    """An output to which no member has added. A run-time dimension counts as zero."""
    start = structural_zero(type.dtype) if summed else asarray(0, type.dtype)
    return conform(broadcast_to(start, [dim or 0 for dim in type.shape]), type.shape)


def run_member(
    node: Node, threaded: Function, args: Sequence[Tensor], totals: Sequence[Tensor]
) -> list[Tensor]:
    """One member's results, in which each pooled one is a total's next value.

    `threaded` is what `thread_totals` makes of the body.
    """
    results, pooled = control.call(threaded, [*args, *totals]), pooled_outputs(node)
    own, sums = iter(results), iter(results[pooled.count(False) :])
    return [next(sums if is_pooled else own) for is_pooled in pooled]


def _one_by_one(node: Node, body: Function, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    """The batch as a loop over its members, which checks that their results agree in shape."""
    size, summed, pooled = _size(node, inputs), node.attrs["summed"], pooled_outputs(node)
    threaded = thread_totals(node, body)

    def member(index: Tensor, totals: Sequence[Tensor]) -> Sequence[Tensor]:
        pairs = zip(inputs, node.attrs["mapped"], strict=True)
        return run_member(
            node, threaded, [x[index] if mapped else x for x, mapped in pairs], totals
        )

    def trip(index: Tensor, *outputs: Tensor) -> Sequence[Tensor]:
        updated = list(member(index, chosen(outputs, pooled)))
        for n, (output, result) in enumerate(zip(outputs, updated, strict=True)):
            if pooled[n]:
                continue
            for expected, got in zip(output._shape[::-1], result._shape[::-1], strict=False):
                raise_if(expected != got, ValueError(control.UNEQUAL_RESULTS))
            updated[n] = output + result if summed[n] else output.at[index].set(result)
        return [index + 1 < size, index + 1, *updated]

    # The first member's results tell the run-time dimensions.
    first = zip(member(asarray(0), empty_totals(node, inputs)), summed, strict=True)
    initial = [y if flag else broadcast_to(y, (size, *y._shape)) for y, flag in first]
    return control.while_loop(asarray(size > 1), trip, [asarray(1), *initial])[1:]
