"""Decides how each `batch` node runs: cut into gangs that threads share, or batched whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tigon.backends.native import jit
from tigon.backends.native.arrays import MAX_LANES
from tigon.core.dispatch import apply
from tigon.core.dtypes import bool_
from tigon.core.primitive import Primitive, RaggedError
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import build
from tigon.graph.ir import Function, Node
from tigon.ops.products import dot_p
from tigon.ops.shaping import expand_dims, squeeze
from tigon.transforms.batching.removal import BatchRemover, remove_batches, run_gang
from tigon.transforms.dependence import member
from tigon.transforms.replay import Flags, chosen, replay

_MIN_GANGS = 8  # Not the thread count, on which no result may depend.
_LARGE_MEMBER = 32  # A tensor of this many elements fills the vector unit by itself.
_LONG_BODY = 150  # So many nodes have enough independent work, and too many live values.


def _infer_gangs(
    *args: TensorType,
    functions: control.Functions,
    mapped: Flags,
    summed: Flags,
    width: int,
) -> Sequence[TensorType]:
    size = chosen(args, mapped)[0].shape[0]
    return [
        type.with_shape((None, *type.shape) if flag else (size, *type.shape[1:]))
        for type, flag in zip(functions[0].result_types, summed, strict=True)
    ]


# Like `batch`, but its function takes `width` rows at a time, then a mask of those that are real.
# A summed result comes as one partial sum for each chunk of gangs.
gangs_p = Primitive("gangs", infer=_infer_gangs)


@dataclass
class _Profile:
    """What the members of a batch do that is their own."""

    types: set[TensorType] = field(default_factory=set)
    nodes: int = 0
    diverges: bool = False
    has_wide_batch: bool = False
    has_shared_matrix: bool = False
    visited: set[tuple[Function, tuple[bool, ...]]] = field(default_factory=set)

    def visit(self, function: Function, flags: Flags) -> None:
        if (key := (function, tuple(flags))) not in self.visited:
            self.visited.add(key)
            replay(function, flags, self._step)

    def _step(self, node: Node, inputs: list[bool]) -> Sequence[bool]:
        outputs = member.outputs(node, inputs)
        if not any(inputs) and not any(outputs):
            return outputs
        self.nodes += 1
        args: Flags = inputs[control.leading_inputs(node) :]
        if node.primitive is control.while_p:
            args = member.in_loop(node.functions[0], args)
            self.diverges |= inputs[0] or member.results(node.functions[0], args)[0]
        elif node.primitive is control.cond_p:
            self.diverges |= inputs[0]
        elif node.primitive is control.batch_p:
            size = chosen(node.inputs, node.attrs["mapped"])[0].type.shape[0]
            self.has_wide_batch |= size is None or size >= _LARGE_MEMBER
        elif node.primitive is dot_p:
            shared = [x.type.size for x, flag in zip(node.inputs, inputs, strict=True) if not flag]
            self.has_shared_matrix |= any(size is None or size > MAX_LANES for size in shared)
        for function in node.functions:
            self.visit(function, args)
        # Stacks are the only values with a run-time first dimension that are never copied.
        if not any(value.type.linear for value in (*node.inputs, *node.outputs)):
            self.types.update(value.type for value in chosen(node.outputs, outputs))
        return outputs

    def width(self, size: int | None) -> int:
        largest = max((_LARGE_MEMBER if t.size is None else t.size for t in self.types), default=1)
        if self.has_wide_batch or largest >= _LARGE_MEMBER or (size is not None and size < 4):
            return 1
        floats = [type for type in self.types if type.differentiable]
        itemsize = max([4, *[type.dtype.itemsize for type in floats or self.types]])
        lanes = jit.vector_bytes() // itemsize
        # Several registers' worth of members hide the latency of each other's instructions.
        width = lanes * (2 if self.nodes > _LONG_BODY else 4)
        while width > lanes and (
            width * largest > MAX_LANES or (size is not None and width * _MIN_GANGS > size)
        ):
            width //= 2
        return width


def plan_gangs(function: Function) -> Function:
    return _Planner().function(function)


class _Planner(BatchRemover):
    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        (body,), profile = node.functions, _Profile()
        profile.visit(body, node.attrs["mapped"])
        is_dense = profile.has_shared_matrix and not (profile.diverges or profile.has_wide_batch)
        if is_dense or any(type.size is None for type in body.result_types):
            return self.removed(node, inputs, remove_batches(body), self.function(body))
        width = profile.width(chosen(inputs, node.attrs["mapped"])[0].type.shape[0])
        try:
            gang = self._gang(node, width)
        except RaggedError:
            width, gang = 1, self._gang(node, 1)
        outputs = apply(gangs_p, inputs, {**node.attrs, "functions": (gang,), "width": width})
        pairs = zip(outputs, node.attrs["summed"], strict=True)
        return [output.sum(axis=0) if summed else output for output, summed in pairs]

    def _gang(self, node: Node, width: int) -> Function:
        (body,), mapped, summed = node.functions, node.attrs["mapped"], node.attrs["summed"]

        def together(*args: Tensor) -> Sequence[Tensor]:
            return run_gang(node, remove_batches(body), args[:-1], args[-1])

        def alone(*args: Tensor) -> Sequence[Tensor]:
            own = [squeeze(x, 0) if flag else x for x, flag in zip(args, mapped, strict=False)]
            pairs = zip(control.call(self.function(body), own), summed, strict=True)
            return [result if flag else expand_dims(result, 0) for result, flag in pairs]

        types = [
            type.with_shape((width, *type.shape)) if flag else type
            for type, flag in zip(body.param_types, mapped, strict=True)
        ]
        mask = TensorType(bool_, (width,))
        return build(f"{body.name}.gang", [*types, mask], alone if width == 1 else together)
