"""Decides how each `batch` node runs: cut into gangs that threads share, or batched whole."""

from __future__ import annotations

from collections.abc import Sequence

from tigon.backends.native.emit.arrays import MAX_LANES
from tigon.backends.native.lower.kernels.bucket_sort import rough_order_p
from tigon.backends.native.member_order import steering_input
from tigon.backends.native.toolchain.target import Target
from tigon.core.dispatch import apply, apply_one
from tigon.core.dtypes import bool_
from tigon.core.primitive import Primitive, RaggedError
from tigon.core.tensor import Tensor
from tigon.core.types import TensorType
from tigon.graph import control
from tigon.graph.builder import Body, build
from tigon.graph.ir import Function, Node
from tigon.ops.base.shaping import expand_dims, squeeze, zeros_like
from tigon.transforms.batching.divergence import MemberProfile, profile_of
from tigon.transforms.batching.removal import (
    BatchRemover,
    remove_batches,
    run_gang,
)
from tigon.transforms.replay import Flags, chosen

_MIN_GANGS = 8  # Not the thread count, on which no result may depend.
_LARGE_MEMBER = 32  # A tensor of this many elements fills the vector unit by itself.
_DENSE_WIDTH = 128
_LONG_BODY = 150  # So many nodes have enough independent work, and too many live values.


def _infer_gangs(
    *args: TensorType,
    functions: control.Functions,
    mapped: Flags,
    summed: Flags,
    width: int,
    **options: object,
) -> Sequence[TensorType]:
    size = chosen(args, mapped)[0].shape[0]
    return [
        type.with_shape((None, *type.shape) if flag else (size, *type.shape[1:]))
        for type, flag in zip(functions[0].result_types, summed, strict=True)
    ]


# Like `batch`, but its function takes `width` rows at a time, then a mask of those that are real.
# A summed result comes as one partial sum for each chunk of gangs.
gangs_p = Primitive("gangs", infer=_infer_gangs)


def _width(node: Node, profile: MemberProfile, target: Target) -> int:
    size, types = chosen(node.inputs, node.attrs["mapped"])[0].type.shape[0], profile.types
    floats = [type for type in types if type.differentiable]
    lanes = target.vector_bytes // max([4, *[type.dtype.itemsize for type in floats or types]])
    largest = max((_LARGE_MEMBER if t.size is None else t.size for t in types), default=1)
    is_large = profile.inner_batch >= _LARGE_MEMBER or largest >= _LARGE_MEMBER
    if node.attrs.get("stackless") is not False:
        if size is not None and size < 4:
            return 1
        if is_large and (profile.inner_batch >= _LARGE_MEMBER or not profile.gains_by_reconverging):
            return 1
    if is_large:  # They are in memory in any case, and a matrix product wants a wide gang.
        largest = 1
    # Several registers' worth of members hide the latency of each other's instructions.
    width = lanes * (2 if profile.nodes > _LONG_BODY or is_large else 4)
    while width > lanes and (
        width * largest > MAX_LANES or (size is not None and width * _MIN_GANGS > size)
    ):
        width //= 2
    return width


def plan_gangs(function: Function, target: Target) -> Function:
    return _GangPlanner(target).function(function)


class _GangPlanner(BatchRemover):
    def __init__(self, target: Target) -> None:
        super().__init__()
        self._target = target

    def node(self, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if node.primitive is not control.batch_p:
            return super().node(node, inputs)
        (body,), profile = node.functions, profile_of(node)

        def whole() -> Sequence[Tensor]:
            return self.removed(node, inputs, remove_batches(body), self.function(body))

        if any(type.size is None for type in body.result_types):
            return whole()
        is_regular = not profile.diverges and profile.inner_batch < _LARGE_MEMBER
        if not is_regular or profile.shared_matrix <= MAX_LANES:
            width = _width(node, profile, self._target)
            if (steering := steering_input(node, profile, width)) is None:
                return self._in_gangs(node, inputs, width)
            return self._sorted_by(inputs[steering], node, inputs, width)
        # Dense members make matrix products, which threads share. Gangs keep the memory bounded.
        size = chosen(inputs, node.attrs["mapped"])[0]._shape[0]
        ways: list[Body] = [whole, lambda: self._in_gangs(node, inputs, _DENSE_WIDTH)]
        is_long = size >= _MIN_GANGS * _DENSE_WIDTH
        return ways[is_long]() if isinstance(is_long, bool) else control.cond(is_long, ways)

    def _sorted_by(
        self, keys: Tensor, node: Node, inputs: Sequence[Tensor], width: int
    ) -> Sequence[Tensor]:
        order = apply_one(rough_order_p, keys)
        pairs = zip(inputs, node.attrs["mapped"], strict=True)
        outputs = self._in_gangs(node, [x[order] if flag else x for x, flag in pairs], width)
        pairs = zip(outputs, node.attrs["summed"], strict=True)
        return [y if flag else zeros_like(y).at[order].set(y) for y, flag in pairs]

    def _in_gangs(self, node: Node, inputs: Sequence[Tensor], width: int) -> Sequence[Tensor]:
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
